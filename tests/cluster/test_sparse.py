import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.cluster import KMeans

from skrbf import HierKMeans
from skrbf.metrics import clustering_accuracy
from tests.cluster.data import topics
from tests.oracles import T

X, Y = topics(2000)


@pytest.mark.parametrize("params", [{}, {"refine": False}, {"tol": 0}, {"linkage": "average"}])
def test_finds_the_topics(params):
    model = HierKMeans(6, **params).fit(X)
    assert clustering_accuracy(Y, model.labels_) > 0.99
    assert_array_equal(model.labels_, model.predict(X.toarray()))
    errors = X.toarray() - model.cluster_centers_[model.labels_]
    assert model.inertia_ == pytest.approx((errors**2).sum(), rel=1e-10)
    cut = hierarchy.fcluster(model.linkage_matrix_.copy(), 6, "maxclust")
    assert clustering_accuracy(model.labels_, cut[model.leaf_labels_]) > 0.9


def test_many_small_clusters_end_below_lloyd():
    assert HierKMeans(150).fit(X).inertia_ < 0.99 * KMeans(150, random_state=0).fit(X).inertia_


def test_unused_columns_change_nothing():
    wide = sparse.hstack([X, sparse.csr_array((X.shape[0], 200_000))], "csr")
    assert clustering_accuracy(Y, HierKMeans(6).fit_predict(wide)) > 0.99


def test_order_and_weights():
    rng = np.random.default_rng(0)
    counts = rng.integers(3, size=X.shape[0])
    repeated = X[rng.permutation(np.arange(X.shape[0]).repeat(counts))]
    weighted = HierKMeans(9).fit(X, sample_weight=counts)
    assert_array_equal(weighted.cluster_centers_, HierKMeans(9).fit(repeated).cluster_centers_)


def test_a_huge_offset_or_outlier_costs_no_precision():
    X, Y = topics(300, n_terms=1100)
    offset = sparse.hstack([X, np.full((X.shape[0], 1), T)], "csr")
    assert clustering_accuracy(Y, HierKMeans(6).fit_predict(offset)) > 0.99
    outlier = sparse.vstack([X, X[[0]] * 1e30], "csr")
    assert clustering_accuracy(Y, HierKMeans(7).fit_predict(outlier)[:-1]) > 0.99


def test_as_many_clusters_as_rows():
    assert_allclose(HierKMeans(5).fit(X[:5]).inertia_, 0, atol=1e-12)
