import pickle
import warnings

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE, Isomap
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from skrbf import KNNClassifier, KNNTransformer, NearestNeighbors
from skrbf.neighbors import _kernel_search, _lookup
from tests import oracles

RNG = np.random.default_rng(0)
X, Q = RNG.normal(size=(200, 3)), RNG.normal(size=(30, 3))


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "cosine", "chebyshev"])
@pytest.mark.parametrize("queries", [Q, None], ids=["queries", "None"])
def test_equals_scikit_learn(metric, queries):
    ours = NearestNeighbors(radius=0.7, metric=metric).fit(X)
    theirs = neighbors.NearestNeighbors(radius=0.7, metric=metric).fit(X)
    assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries), atol=1e-14)
    results = [model.radius_neighbors(queries, sort_results=True) for model in (ours, theirs)]
    for actual, expected in zip(*results, strict=True):
        assert actual.shape == expected.shape
        assert_allclose(np.concatenate(actual), np.concatenate(expected), atol=1e-14)
    unsorted = ours.radius_neighbors(queries, return_distance=False)
    assert_equal(list(unsorted), list(map(np.sort, results[1][1])))
    for mode in ("connectivity", "distance"):
        graphs = [model.radius_neighbors_graph(queries, mode=mode) for model in (ours, theirs)]
        assert_allclose(*(graph.toarray() for graph in graphs), atol=1e-14)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("radius", [0, 1, np.sqrt(2), np.sqrt(3), np.inf])
def test_radius_search_among_duplicates_in_a_short_log(store, radius, monkeypatch):
    monkeypatch.setattr(_kernel_search, "_LOG_SIZE", 50)
    rows = X.round()
    expected = oracles.distances(rows, rows, "euclidean") <= radius
    model = NearestNeighbors(radius=radius).fit(store(rows))
    assert_array_equal(model.radius_neighbors_graph(rows).toarray(), expected)
    assert_array_equal(
        model.radius_neighbors_graph().toarray(), expected & ~np.eye(200, dtype=bool)
    )


@pytest.mark.parametrize("scale", [2.0**498, 2.0**-498])
def test_radius_search_at_extreme_scales(scale):
    expected = NearestNeighbors().fit(X).radius_neighbors_graph(Q, 1, "distance")
    actual = NearestNeighbors().fit(X * scale).radius_neighbors_graph(Q * scale, scale, "distance")
    assert_array_equal(actual.toarray(), expected.toarray() * scale)


def test_a_result_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(_lookup, "_BYTES_PER_PAIR", 2**20)  # beyond any address space
    with pytest.raises(MemoryError, match=r"about 1e\+10 pairs"):
        NearestNeighbors().fit(np.zeros((100_000, 1))).radius_neighbors()


@pytest.mark.parametrize("radius", [-1, np.nan, [1, 2]])
def test_a_bad_radius(radius):
    with pytest.raises(ValueError, match="radius must be"):
        NearestNeighbors().fit(X).radius_neighbors(Q, radius)


def test_equal_sparse_queries_are_searched_once():
    rows = sparse.csr_array(X * (X > 1))
    model = NearestNeighbors().fit(rows)
    assert _lookup.distinct_queries(model._model.index, rows, model._workers)[0].shape[0] < 100
    assert_array_equal(model.kneighbors(rows), NearestNeighbors().fit(X * (X > 1)).kneighbors(rows))


@pytest.mark.parametrize(
    "holder",
    [
        neighbors.KDTree,
        neighbors.BallTree,
        neighbors.NearestNeighbors().fit,
        NearestNeighbors().fit,
    ],
)
def test_fit_on_another_search(holder):
    expected = NearestNeighbors().fit(X).kneighbors(Q)
    assert_array_equal(NearestNeighbors().fit(holder(X)).kneighbors(Q), expected)
    assert_array_equal(KNNClassifier().fit(holder(X), X[:, 0] > 0).kneighbors(Q), expected)


def test_a_tree_for_another_metric():
    tree = neighbors.KDTree(X, metric="manhattan")
    assert_allclose(NearestNeighbors(p=1).fit(tree).kneighbors(Q), tree.query(Q, 5))
    with pytest.raises(ValueError, match="another metric"):
        NearestNeighbors().fit(tree)


def test_no_default_number_of_neighbours():
    model = KNNClassifier(None).fit(X, X[:, 0] > 0)
    assert model.kneighbors(Q, 2)[1].shape == (30, 2)
    with pytest.raises(TypeError, match="n_neighbors"):
        model.predict(Q)


def test_p_in_the_metric_params_wins_with_a_warning():
    with pytest.warns(SyntaxWarning, match="metric_params"):
        model = NearestNeighbors(p=2, metric_params={"p": 1}).fit(X)
    assert model.effective_metric_ == "manhattan"


def test_jaccard_on_booleans_does_not_warn():
    with warnings.catch_warnings(action="error"):
        distances = (
            NearestNeighbors(metric="jaccard", algorithm="brute").fit(X > 0).kneighbors(X > 0)[0]
        )
    assert not distances.any()


@pytest.mark.parametrize(
    ("interface", "kind"), [("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)]
)
def test_graphs_follow_the_sparse_interface(interface, kind):
    model = NearestNeighbors().fit(X)
    with sklearn.config_context(sparse_interface=interface):
        assert type(model.kneighbors_graph()) is type(model.radius_neighbors_graph()) is kind


@pytest.mark.parametrize(
    "model", [NearestNeighbors(), KNNTransformer(metric="chebyshev")], ids=repr
)
def test_pickling(model):
    loaded = pickle.loads(pickle.dumps(model.fit(X)))
    assert_array_equal(loaded.kneighbors(Q), model.kneighbors(Q))


@pytest.mark.parametrize(
    "sampler",
    [
        lambda imblearn, k: imblearn.over_sampling.SMOTE(k_neighbors=k, random_state=0),
        lambda imblearn, k: imblearn.under_sampling.EditedNearestNeighbours(n_neighbors=k),
    ],
)
def test_inside_imbalanced_learn(sampler):
    imblearn = pytest.importorskip("imblearn")  # .ci/run adds it to the oldest scikit-learn
    y = X[:, 0] + RNG.normal(size=200) > 1
    ours, theirs = sampler(imblearn, NearestNeighbors(n_neighbors=6)), sampler(imblearn, 5)
    assert_equal(ours.fit_resample(X, y), theirs.fit_resample(X, y))


@pytest.mark.parametrize(
    ("step", "method"),
    [
        (DBSCAN(0.6, metric="precomputed"), "fit_predict"),
        (Isomap(n_neighbors=10, metric="precomputed", eigen_solver="dense"), "fit_transform"),
        (
            TSNE(metric="precomputed", init="random", perplexity=4, max_iter=250, random_state=0),
            "fit_transform",
        ),
    ],
)
@threadpool_limits.wrap(1)  # TSNE's threads wait for each other on a busy machine
def test_the_transformer_feeds_a_pipeline(step, method):
    rows = (X[:60] * 2**10).round() / 2**10  # so that both libraries' distances are exact
    ours, theirs = (
        getattr(make_pipeline(graph(n_neighbors=15), step), method)(rows)
        for graph in (KNNTransformer, neighbors.KNeighborsTransformer)
    )
    assert_allclose(ours, theirs)
