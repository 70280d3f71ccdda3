import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from skrbf import HierKMeans
from skrbf._core.threads import SERIAL
from skrbf.cluster._cells import build_in_cells
from skrbf.cluster._linkage import LINKAGES, cut_labels
from skrbf.cluster._records import Groups
from skrbf.metrics import clustering_accuracy
from tests.oracles import T

NOISE = np.random.default_rng(0).normal(size=(4000, 40))


@pytest.fixture(scope="module")
def on_noise():
    return HierKMeans(300).fit(NOISE)


def test_labels_and_inertia_are_exact(on_noise):
    distances = on_noise.transform(NOISE)
    assert_array_equal(on_noise.labels_, distances.argmin(axis=1))
    assert on_noise.inertia_ == pytest.approx((distances.min(axis=1) ** 2).sum(), rel=1e-12)
    assert len(set(on_noise.labels_)) == 300


def test_moving_single_rows_ends_far_below_lloyd(on_noise):
    assert on_noise.inertia_ < 0.96 * KMeans(300, random_state=0).fit(NOISE).inertia_
    assert on_noise.inertia_ < 0.99 * HierKMeans(300, refine=False).fit(NOISE).inertia_


def test_the_hierarchys_cut_gives_the_labels(on_noise):
    merges = on_noise.linkage_matrix_.copy()
    assert hierarchy.is_valid_linkage(merges)
    cut = hierarchy.fcluster(merges, 300, "maxclust")
    assert clustering_accuracy(on_noise.labels_, cut[on_noise.leaf_labels_]) == 1


def test_no_tolerance_ends_at_the_means():
    model = HierKMeans(200, tol=0).fit(NOISE[:2000])
    means = [NOISE[:2000][model.labels_ == label].mean(axis=0) for label in range(200)]
    assert_allclose(model.cluster_centers_, means, atol=1e-12)


@pytest.mark.parametrize(("width", "k"), [(16, 700), (128, 300), (300, 800)])
def test_finds_every_blob(width, k):
    X, y = make_blobs(20 * k, width, centers=k, random_state=0)
    assert clustering_accuracy(y, HierKMeans(k).fit_predict(X)) == 1


def test_heavy_tails_get_their_centres():
    X = np.random.default_rng(0).lognormal(0, 2, (40_000, 4))
    assert HierKMeans(200).fit(X).inertia_ < KMeans(200, random_state=0).fit(X).inertia_


@pytest.mark.parametrize(("far", "weight"), [(1e9, 1), (-1e30, 1e-6), (30, 1e12)])
def test_an_outlier_costs_the_other_rows_nothing(on_noise, far, weight):
    X, weights = np.vstack([NOISE, np.full(40, far)]), np.append(np.ones(len(NOISE)), weight)
    assert HierKMeans(301).fit(X, None, weights).inertia_ < 1.005 * on_noise.inertia_


@pytest.mark.parametrize(("width", "k"), [(3, 150), (40, 300)])
@pytest.mark.parametrize("distance", [1e4, 1e7, 1e12])
def test_groups_too_far_apart_for_quantized_rows(width, k, distance):
    X, groups = NOISE[:, :width], (np.arange(len(NOISE)) % 3)[:, None]
    near, far = (HierKMeans(k).fit(X + apart * groups).inertia_ for apart in (20, distance))
    assert far < 1.008 * near


def test_invariance():
    rng = np.random.default_rng(0)
    X = (NOISE * 32).round() * (rng.random(NOISE.shape) < 0.9)
    counts, order = rng.integers(4, size=len(X)), rng.permutation(len(X))
    expected = HierKMeans(300).fit(X, sample_weight=counts)
    for model in (
        HierKMeans(300).fit(X[order].repeat(counts[order], axis=0)),
        HierKMeans(300, n_jobs=1).fit(X.astype(np.float32), sample_weight=counts),
        HierKMeans(300, n_jobs=3).fit(sparse.csr_array(X), sample_weight=counts),
    ):
        assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    for same in (X + T, X * 2.0**498):
        assert_array_equal(HierKMeans(300).fit_predict(same, None, counts), expected.labels_)


def test_rows_beyond_the_sample_get_a_step():
    X = np.random.default_rng(0).normal(size=(200_000, 2))
    model = HierKMeans(130).fit(X)
    assert_array_equal(model.labels_, model.predict(X))
    assert model.n_iter_ == 1


@pytest.mark.parametrize("n_distinct", [1, 3, 199])
def test_fewer_distinct_rows_than_clusters(n_distinct):
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        assert HierKMeans(200).fit(NOISE[:n_distinct].repeat(200, axis=0)).inertia_ < 1e-20


@pytest.mark.parametrize("linkage", LINKAGES)
def test_a_hierarchy_in_cells_finds_clear_clusters(linkage):
    X, y = make_blobs(1500, 256, centers=150, random_state=0)
    merges = build_in_cells(Groups(means=X, weights=np.ones(len(X))), 150, linkage, SERIAL)
    assert hierarchy.is_valid_linkage(merges)
    assert hierarchy.is_monotonic(merges)
    assert merges[-1, 3] == len(X)
    assert clustering_accuracy(y, cut_labels(merges, 150)) == 1
