from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skrbf import KNNClassifier, NearestNeighbors
from skrbf._core.block import as_table
from skrbf._core.threads import SERIAL
from skrbf._kernels.table import SQUARES
from skrbf.neighbors import _engines, _index
from skrbf.neighbors._engines import ByteScan, ShortScan, cells
from tests import oracles
from tests.oracles import KINDS, SEEDS, STORAGES, awkward_rows

METRICS = ["euclidean", "sqeuclidean", "manhattan", "cosine"]


def engine(model):
    return model._model.index.segments[0].engine


def two_cells(X, train, ids, workers):
    sides = cells.split(X, train, ids)
    return cells.CellEngine(
        X, train, [(side, ShortScan(X, train, side, workers)) for side in sides]
    )


def fitted_on(build, X, metric):
    """Return a search on a given engine, whether or not that suits the data and the CPU."""

    def build_engine(X, kind, ids, algorithm, workers):
        return build(X, _engines.as_points(as_table(X), kind, workers), ids, workers)

    with mock.patch.object(_index, "build_engine", build_engine):
        return NearestNeighbors(metric=metric).fit(X)


def on_every_engine(X, metric):
    for store in STORAGES.values():
        for algorithm in ("brute", "kd_tree"):
            yield NearestNeighbors(metric=metric, algorithm=algorithm).fit(store(X)), store
    yield fitted_on(two_cells, X, metric), np.asarray
    if metric != "manhattan":
        yield fitted_on(ByteScan, X, metric), np.asarray


@pytest.mark.parametrize("metric", METRICS)
@given(KINDS, st.integers(1, 900), st.integers(1, 40), st.integers(1, 40) | st.just(300), SEEDS)
def test_every_engine_finds_the_same_exact_neighbours(metric, kind, n_rows, width, k, seed):
    rows = awkward_rows(kind, n_rows + 37, width, seed)
    X, Q, k = rows[:n_rows], rows[n_rows - 1 :].copy(), min(k, n_rows)
    Q[-3:] *= [[4], [2**10], [2**20]]
    expected = oracles.distances(Q, X, metric)
    models = list(on_every_engine(X, metric))
    distances, indices = models[0][0].kneighbors(Q, k)
    close = {"rtol": 1e-13, "atol": 1e-14 * (metric == "cosine")}
    assert_allclose(distances, np.sort(expected)[:, :k], **close)
    assert_allclose(distances, np.take_along_axis(expected, indices, 1), **close)
    if kind == "ties" and metric != "cosine":
        assert_array_equal(indices, expected.argsort(kind="stable")[:, :k])

    # A row at exactly the radius is within it.
    all_distances, all_indices = models[0][0].kneighbors(Q, n_rows)
    is_within = all_distances <= distances[:, -1:]
    for model, store in models:
        assert_array_equal(model.kneighbors(store(Q), k), (distances, indices))
        graph = model.radius_neighbors_graph(store(Q), distances[:, -1], "distance", True)
        assert_array_equal(np.diff(graph.indptr), is_within.sum(axis=1))
        assert_array_equal(graph.data, all_distances[is_within])
        by_row = np.lexsort((all_indices, all_distances))
        assert_array_equal(graph.indices, np.take_along_axis(all_indices, by_row, 1)[is_within])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@given(st.integers(1, 14), st.integers(1, 30), SEEDS)
def test_votes_share_tied_places(weights, algorithm, width, k, seed):
    rng = np.random.default_rng(seed)
    X, Q = rng.integers(2, size=(1500, width)), rng.integers(3, size=(40, width)) / 2
    y, row_weights = rng.integers(3, size=1500), rng.random(1500)
    model = KNNClassifier(k, weights=weights, algorithm=algorithm).fit(X, y, row_weights)
    distances = oracles.distances(Q, X, "euclidean")
    expected = oracles.vote_shares(distances, y, k, row_weights, weights == "distance")
    assert_allclose(model.predict_proba(Q), expected, atol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("shift", [0, oracles.T])
def test_projection_never_loses_a_neighbour(metric, shift):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9050, 12)) @ rng.normal(size=(12, 200))
    X += 0.05 * rng.normal(size=X.shape) + shift * (metric != "cosine")
    X[[5, 9040], 3] = 1e30
    model = fitted_on(ShortScan, X[:9000], metric)
    assert engine(model).projection is not None
    expected = np.sort(oracles.distances(X[8990:], X[:9000], metric))[:, :5]
    assert_allclose(model.kneighbors(X[8990:])[0], expected, rtol=1e-12, atol=1e-14)


def groups(spreads_apart):
    rng = np.random.default_rng(0)
    return rng.normal(size=(6000, 20)) + spreads_apart * rng.normal(size=(3, 20)).repeat(2000, 0)


def n_wasted(model, Q):
    """Return the number of rows that each query measures in vain."""
    queries = _engines.as_points(as_table(Q), SQUARES, SERIAL)
    request = _engines.request_for(queries, np.arange(len(Q)), _engines.empty_lists(len(Q), 5))
    return engine(model).count_waste(request) / len(Q)


@pytest.mark.parametrize("screen", [ShortScan, ByteScan])
@pytest.mark.parametrize("change", [lambda Q: 1000 * Q, lambda Q: Q - 9999 * (np.arange(50) == 7)])
def test_far_queries_are_screened_too(screen, change):
    rows = np.random.default_rng(0).normal(size=(5020, 50))
    assert n_wasted(fitted_on(screen, rows[20:], "euclidean"), change(rows[:20])) < 20


def test_bytes_put_off_doubtful_rows():
    rows = np.random.default_rng(0).normal(size=(5020, 300))
    assert n_wasted(fitted_on(ByteScan, rows[20:], "euclidean"), rows[:20]) < 20  # else 35


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_far_apart_groups_stay_exact(metric):
    X = groups(1e5)
    Q = np.vstack([X[::200] + 0.5, X[:10] / 2 + X[-10:] / 2])
    expected = oracles.distances(Q, X, metric).argsort()[:, :5]
    assert_array_equal(NearestNeighbors(metric=metric).fit(X).kneighbors(Q)[1], expected)


@pytest.mark.parametrize(
    ("X", "name"),
    [
        (awkward_rows("normal", 20_000, 3, 0), "TreeEngine"),
        (
            awkward_rows("normal", 5000, 40, 0),
            "ByteScan" if _engines.HAS_BYTE_PRODUCTS else "ShortScan",
        ),
        (awkward_rows("normal", 20_000, 6, 0), "TreeEngine"),
        (awkward_rows("normal", 7000, 10, 0), "ShortScan"),
        (groups(100), "ShortScan"),
        (groups(1e5), "CellEngine"),
        (sparse.csr_array(awkward_rows("normal", 100, 3, 0)), "PostingsEngine"),
    ],
)
def test_the_engine_suits_the_data(X, name):
    model = KNNClassifier().fit(X, np.arange(X.shape[0]) % 2)
    assert type(engine(model)).__name__ == name


@pytest.mark.parametrize("order", ["random", "sorted", "exponential", "mostly 0"])
def test_a_deep_tree_visited_in_its_own_order(order):
    X = awkward_rows("normal", 80_000, 2, 0)
    if order == "sorted":
        X = np.sort(X, axis=0)
    elif order == "exponential":
        X = np.exp(20 * X)
    elif order == "mostly 0":
        X[:, 0] = 1000 * (X[:, 0] > 1.6)
    y, Q = np.arange(len(X)) % 2, X[::16] * 1.01
    tree, scan = (KNNClassifier(algorithm=a).fit(X, y) for a in ("kd_tree", "brute"))
    assert_array_equal(tree.kneighbors(Q), scan.kneighbors(Q))


def test_the_graph_of_a_tree_in_slot_order():
    X = np.random.default_rng(0).normal(size=(5000, 3))
    tree, scan = (NearestNeighbors(algorithm=a).fit(X) for a in ("kd_tree", "brute"))
    assert_array_equal(tree.kneighbors(), scan.kneighbors())


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_short_sparse_rows_that_tie_by_the_hundred(metric):
    X = 1.0 * (np.random.default_rng(0).random((900, 300)) < 0.008)
    y, Q = np.arange(900) % 3, X[:40]
    scan, postings = (KNNClassifier(30, metric=metric).fit(A, y) for A in (X, sparse.csr_array(X)))
    assert_array_equal(postings.predict_proba(Q), scan.predict_proba(Q))
    expected = oracles.distances(Q, X, metric).round(12).argsort(kind="stable")[:, :30]
    assert_array_equal(postings.kneighbors(Q)[1], expected)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("density", [0.004, 0.2])
def test_short_and_long_sparse_rows_have_the_dense_distances(metric, density):
    X = sparse.random_array((300, 1003), density=density, rng=0, format="csr")
    found, expected = (
        NearestNeighbors(metric=metric).fit(A[20:]).kneighbors(A[:20]) for A in (X, X.toarray())
    )
    assert_array_equal(found, expected)
