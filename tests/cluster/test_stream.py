import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import fcluster

from skrbf import HierKMeans
from skrbf.metrics import clustering_accuracy
from tests.cluster.data import column, grid_of_blobs, topics


def was_updated(model, batch):
    """Feed a batch, and tell whether the centres went on from where they were."""
    before = model.cluster_centers_
    return np.array_equal(model.partial_fit(batch).init_centers_, before)


def test_a_sorted_stream_gives_late_clusters_their_own_centres():
    X, y = grid_of_blobs(20_000)
    model = HierKMeans(25)
    for label in range(25):
        model.partial_fit(X[y == label])
    assert -model.score(X) < 1.01 * HierKMeans(25).fit(X).inertia_
    assert len(model._model.summary_means) <= 256


@pytest.mark.parametrize("init", ["hierarchical", "k-means++"])
def test_a_stream_continues_a_fit_and_keeps_its_numbers(init):
    X = grid_of_blobs(4000, side=2)[0]
    model = HierKMeans(4, init=init, n_init=5, random_state=0).fit(X[:2000])
    before = model.cluster_centers_
    model.partial_fit(X[2000:])
    assert_allclose(model.cluster_centers_, before, atol=0.2)
    assert_array_equal(model.labels_, model.predict(X[2000:]))


def test_forgetting_follows_a_drift():
    model = HierKMeans(1, forgetting_factor=0.25).fit(column(0)).partial_fit(column(5))
    assert model.cluster_centers_.item() == 4


def test_usual_batches_are_updates_until_the_weight_has_grown_fourfold():
    X = grid_of_blobs(8000, side=3)[0]
    model = HierKMeans(9).fit(X[:1200])
    updates = [was_updated(model, X[start : start + 1000]) for start in range(1200, 5200, 1000)]
    assert updates == [True, True, True, False]
    assert was_updated(model, X[:1000])
    assert_array_equal(model.labels_, model.predict(X[:1000]))
    assert model.leaf_labels_.max() <= len(model.linkage_matrix_)
    assert -model.score(X) < 1.002 * HierKMeans(9).fit(X).inertia_


@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_an_update_has_the_hierarchy_of_its_own_summaries(linkage):
    X = grid_of_blobs(5000, side=3)[0]
    model = HierKMeans(9, linkage=linkage).fit(X[:4000])
    before = model.linkage_matrix_
    assert was_updated(model, X[4000:])
    merges = pickle.loads(pickle.dumps(model)).linkage_matrix_
    assert_array_equal(model.set_params(linkage="single").linkage_matrix_, merges)
    assert 0 < abs(merges[-1, 2] / before[-1, 2] - 1) < 0.2
    cut = fcluster(merges.copy(), 9, "maxclust")
    assert clustering_accuracy(model.labels_, cut[model.leaf_labels_]) > 0.99


def test_a_few_rows_of_a_new_cluster_are_not_absorbed():
    X = grid_of_blobs(4000, side=2)[0]
    model = HierKMeans(5).fit(X)
    assert not was_updated(model, np.vstack([X[:490], X[:10] / 8 + 100]))
    assert model.transform([[100, 100]]).min() < 2


def test_another_number_of_clusters_takes_effect_at_once():
    X = grid_of_blobs(4000, side=2)[0]
    assert HierKMeans(4).fit(X).set_params(n_clusters=6).partial_fit(X[:500]).n_clusters_ == 6


def test_a_stream_of_many_clusters():
    X = grid_of_blobs(12_000, side=12)[0]
    model = HierKMeans(144)
    for batch in np.split(X, 6):
        model.partial_fit(batch)
    assert -model.score(X) < 1.02 * HierKMeans(144).fit(X).inertia_


def test_a_stream_of_text():
    X, y = topics(3000)
    model = HierKMeans(6)
    for start in range(0, 3000, 500):
        model.partial_fit(X[start : start + 500])
    assert clustering_accuracy(y, model.predict(X)) > 0.99


@pytest.mark.parametrize(("side", "expected"), [(1, 1), (3, 9)])
def test_a_stream_chooses_its_number_of_clusters(side, expected):
    model = HierKMeans("auto")
    for batch in np.split(grid_of_blobs(6000, side)[0], 4):
        model.partial_fit(batch)
    assert model.n_clusters_ == expected


@pytest.mark.parametrize(("width", "n_summaries"), [(8, 256), (512, 96)])
def test_wide_streams_keep_fewer_summaries(width, n_summaries):
    X = np.random.default_rng(0).normal(size=(1000, width))
    assert len(HierKMeans(12).partial_fit(X).linkage_matrix_) + 1 == n_summaries
