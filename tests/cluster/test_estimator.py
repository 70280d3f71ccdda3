import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning

from skrbf import HierKMeans
from skrbf._core.block import Block
from skrbf._core.threads import SERIAL
from skrbf.cluster._lloyd import Lloyd
from skrbf.cluster._refine import transfer_rows
from skrbf.metrics import clustering_accuracy
from tests.cluster.data import column, grid_of_blobs
from tests.oracles import SEEDS, T

IRIS, DIGITS = load_iris(), load_digits().data
LINKAGES = ["single", "complete", "centroid", "average", "ward"]
SIZES = [150, 3000, 60_000]  # the exact hierarchy, summaries, and a sample


def test_large_offsets():
    X = T + column(0, 1, 10, 11)
    model = HierKMeans(2).fit(X)
    assert clustering_accuracy([0, 0, 1, 1], model.labels_) == 1
    assert (model.inertia_, model.score(X)) == (1, -1)


def test_weights():
    model = HierKMeans(1).fit(column(0, 4), sample_weight=[3, 1])
    assert (model.cluster_centers_.item(), model.inertia_) == (1, 12)


@pytest.mark.parametrize("init", ["hierarchical", "random", "k-means++", column(0, 1, 2, 3)])
@pytest.mark.parametrize("repeats", [1, 20_000])
def test_fewer_distinct_rows_than_clusters(init, repeats):
    X = column(5, 5, 5, 9, 9).repeat(repeats, axis=0)
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        model = HierKMeans(4, init=init).fit(X)
    assert set(model.cluster_centers_.ravel()) == {5, 9}
    assert clustering_accuracy(X.ravel().astype(int), model.labels_) == 1


@pytest.mark.parametrize("n_rows", [*SIZES, 1_000_000])
def test_float32_coordinates(n_rows):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n_rows, 2)) * 1e-3 + [48.85, 2.35]).astype(np.float32)
    model = HierKMeans(10).fit(X)
    assert_array_equal(model.labels_, model.predict(X))
    assert_array_equal(model.labels_, model.transform(X).argmin(axis=1))
    expected = ((X.astype(float) - model.cluster_centers_[model.labels_]) ** 2).sum()
    assert model.inertia_ == pytest.approx(expected, rel=1e-12)
    assert model.inertia_curve_[-1] == model.inertia_
    assert len(model.inertia_curve_) == model.n_iter_
    assert (np.diff(model.inertia_curve_) <= 0).all()


@pytest.mark.parametrize("n_rows", SIZES)
@pytest.mark.parametrize("weight", [1e-6, 1, 1e12])
@pytest.mark.parametrize("far", [1e9, -1e30])
def test_an_outlier_costs_the_other_rows_nothing(n_rows, weight, far):
    X = grid_of_blobs(n_rows, side=3)[0]
    weights, spoiled = np.append(np.ones(n_rows), weight), np.vstack([X, [far, 0]])
    clean = HierKMeans(9).fit(X)
    assert HierKMeans(10).fit(spoiled, None, weights).inertia_ == pytest.approx(
        clean.inertia_, 1e-4
    )
    clean = HierKMeans(9, init=X[:9]).fit(X)
    model = HierKMeans(10, init=[*X[:9], [far / 3, 0]]).fit(spoiled, None, weights)
    assert_array_equal(model.cluster_centers_[:9], clean.cluster_centers_)


def test_a_sentinel_that_changes_cluster_leaves_no_trace():
    X, weights = column(0.1, 0.2, 0.4, 2e60, 3e60), [1, 1, 1, 0.3, 0.7]
    model = HierKMeans(2, init=column(0, 9e60)).fit(X, None, weights)
    assert model.cluster_centers_[0, 0] == pytest.approx(0.7 / 3, rel=1e-15)


def test_a_heavy_row_is_never_left_out_of_the_sample():
    X = np.random.default_rng(0).normal(size=(200_000, 2))
    weights = np.append(np.full(4, 1e9), np.ones(len(X) - 4))
    assert HierKMeans(4).fit(X, None, weights).transform(X[:4]).min(axis=1).max() < 1e-3


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("n_rows", SIZES)
def test_every_linkage_gives_k_clusters_and_a_dendrogram(linkage, n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 3))
    model = HierKMeans(7, linkage=linkage).fit(X)
    assert len(set(model.labels_)) == len(np.unique(model.init_centers_, axis=0)) == 7
    n_leaves = len(hierarchy.dendrogram(model.linkage_matrix_, no_plot=True)["leaves"])
    assert model.linkage_matrix_[-1, 3] == n_leaves == model.leaf_labels_.max() + 1


@pytest.mark.parametrize("linkage", ["single", "complete", "average", "ward"])
def test_seeds_are_the_means_of_scipys_cut(linkage):
    X = np.random.default_rng(0).normal(size=(400, 3))
    model = HierKMeans(6, linkage=linkage, max_leaves=None).fit(X)
    labels = hierarchy.fcluster(hierarchy.linkage(X, linkage), 6, "maxclust")
    means = [X[labels == label].mean(axis=0) for label in range(1, 7)]
    assert_allclose(np.sort(model.init_centers_, axis=0), np.sort(means, axis=0))
    ours = hierarchy.fcluster(model.linkage_matrix_, 6, "maxclust")[model.leaf_labels_]
    assert clustering_accuracy(labels, ours) == 1


def test_an_exact_hierarchy_that_cannot_fit_is_refused():
    X = np.random.default_rng(0).normal(size=(50_000, 2))
    with pytest.raises(ValueError, match="Set max_leaves"):
        HierKMeans(linkage="average", max_leaves=None).fit(X)
    with pytest.raises(ValueError, match=r"GiB\. Lower max_clusters\.$"):
        HierKMeans("auto", linkage="average", max_clusters=5000).fit(X)


def test_the_reports_recipe_on_iris():
    model = HierKMeans(3, linkage="single", refine=False, tol=0).fit(IRIS.data)
    assert clustering_accuracy(IRIS.target, model.labels_) >= 0.8836


@pytest.mark.parametrize("n_rows", [3000, 60_000])
def test_finds_every_blob(n_rows):
    X, y = grid_of_blobs(n_rows, side=7)
    assert clustering_accuracy(y, HierKMeans(49).fit_predict(X)) > 0.999


def test_refinement_lowers_inertia_to_that_of_ten_restarts():
    plain, refined = (HierKMeans(40, refine=refine).fit(DIGITS) for refine in (False, True))
    assert refined.inertia_ < plain.inertia_
    assert refined.inertia_ < KMeans(40, n_init=10, random_state=0).fit(DIGITS).inertia_


def test_given_centres_get_scikit_learns_lloyd():
    X = np.random.default_rng(0).normal(size=(2000, 6))
    params = {"init": X[:12], "n_init": 1, "tol": 0, "algorithm": "elkan", "copy_x": False}
    ours, theirs = HierKMeans(12, **params).fit(X), KMeans(12, **params).fit(X.copy())
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.transform(X), theirs.transform(X))


@pytest.mark.parametrize("init", ["random", "k-means++", lambda X, k, random_state: X[:k]])
def test_other_starts(init):
    def fit(n_init):
        return HierKMeans(10, init=init, n_init=n_init, random_state=0).fit(DIGITS)

    assert_array_equal(fit(1).labels_, fit(1).labels_)
    assert len(np.unique(fit(1).init_centers_, axis=0)) == 10
    assert fit(8).inertia_ <= fit(1).inertia_


def test_an_empty_cluster_restarts_on_the_farthest_row():
    model = HierKMeans(3, init=column(0, 100, 200)).fit(column(0, 1, 2, 9, 20))
    assert sorted(model.cluster_centers_.ravel()) == [1, 9, 20]


@pytest.mark.parametrize("n_rows", SIZES)
@settings(max_examples=4)
@given(seed=SEEDS)
def test_invariance(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n_rows, 5)) * 32).round() * (rng.random((n_rows, 5)) < 0.9)
    counts, order = rng.integers(4, size=n_rows), rng.permutation(n_rows)
    expected = HierKMeans(12).fit(X, sample_weight=counts)
    for model in (
        HierKMeans(12).fit(X[order].repeat(counts[order], axis=0)),
        HierKMeans(12, n_jobs=1).fit(X, sample_weight=counts),
        HierKMeans(12, n_jobs=3).fit(X, sample_weight=counts),
        HierKMeans(12).fit(sparse.csr_array(X), sample_weight=counts),
    ):
        assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    assert_array_equal(HierKMeans(12).fit(X + T, sample_weight=counts).labels_, expected.labels_)


def test_iterations_are_counted_as_in_scikit_learn():
    params = {"init": IRIS.data[[0, 50, 100]], "n_init": 1, "tol": 0}
    model = HierKMeans(3, **params).fit(IRIS.data)
    assert model.n_iter_ == len(model.inertia_curve_) == KMeans(3, **params).fit(IRIS.data).n_iter_
    assert HierKMeans(2, init=column(0, 5)).fit(column(0, 5, 5)).n_iter_ == 1
    assert HierKMeans(3, max_iter=2, **params).fit(IRIS.data).n_iter_ == 2


def test_a_callable_start_gets_the_rows_as_given():
    def init(X, k, **keywords):
        assert isinstance(keywords["random_state"], np.random.RandomState)
        assert_array_equal(X, IRIS.data)
        return X[[0, 50, 149]]

    model = HierKMeans(3, init=init).fit(IRIS.data)
    assert_array_equal(model.init_centers_, IRIS.data[[0, 50, 149]])


def test_weights_are_the_third_argument_of_every_fit():
    X, weights = column(0, 4), [3, 1]
    assert_array_equal(HierKMeans(1).fit_transform(X, None, weights), [[1], [3]])
    labels = HierKMeans(2).fit_predict(column(0, 1, 10), None, [1, 1, 0])
    assert labels[0] != labels[1] == labels[2]


def test_a_row_moves_if_the_means_would_follow_it():
    X = column(0, 2, 3.4, 3.5, 3.6)  # Lloyd keeps {0, 2}, as 2 is nearer to 1 than to 3.5
    stuck = HierKMeans(2, init=column(1, 3.5)).fit(X)
    block = Block.of(np.array(X, float))
    run = transfer_rows(block, Lloyd.on(block, stuck.cluster_centers_, SERIAL), 10, 0, SERIAL)
    assert stuck.inertia_ == pytest.approx(2.02)
    assert run.finish()[1] == pytest.approx(4 * np.var([2, 3.4, 3.5, 3.6]))


@pytest.mark.parametrize("chunk_rows", [None, 700])
def test_each_leaf_is_the_mean_of_its_rows(chunk_rows, monkeypatch):
    if chunk_rows:
        monkeypatch.setattr("skrbf._core.source._BLOCK_ROWS", chunk_rows)
    X = grid_of_blobs(3000)[0]
    model = HierKMeans(25).fit(X)
    leaves = [X[model.leaf_labels_ == leaf] for leaf in range(len(model.linkage_matrix_) + 1)]
    assert_allclose([rows.mean(axis=0) for rows in leaves], model._model.summary_means)
