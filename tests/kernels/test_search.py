import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skrbf import KNNClassifier
from tests import oracles
from tests.oracles import KINDS, SEEDS, STORAGES, awkward_rows

METRICS = ["euclidean", "sqeuclidean", "manhattan", "cosine"]


def engine(model):
    return model._model.index.segments[0].engine


@pytest.mark.parametrize("metric", METRICS)
@given(KINDS, st.integers(1, 900), st.integers(1, 40), st.integers(1, 40), SEEDS)
def test_every_engine_finds_the_same_exact_neighbours(metric, kind, n_rows, width, k, seed):
    rows = awkward_rows(kind, n_rows + 37, width, seed)
    X, Q, k = rows[:n_rows], rows[n_rows - 1 :], min(k, n_rows)
    y = np.arange(n_rows) % 2
    expected = oracles.distances(Q, X, metric)
    results = [
        KNNClassifier(k, metric=metric, algorithm=algorithm).fit(store(X), y).kneighbors(store(Q))
        for algorithm in ("brute", "kd_tree")
        for store in STORAGES.values()
    ]
    distances, indices = results[0]
    close = {"rtol": 1e-13, "atol": 1e-14 * (metric == "cosine")}
    assert_allclose(distances, np.sort(expected)[:, :k], **close)
    assert_allclose(distances, np.take_along_axis(expected, indices, 1), **close)
    for other in results[1:]:
        assert_array_equal(other[0], distances)
        assert_array_equal(other[1], indices)
    if kind == "ties" and metric != "cosine":
        assert_array_equal(indices, expected.argsort(kind="stable")[:, :k])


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
    model = KNNClassifier(metric=metric).fit(X[:9000], np.arange(9000) % 2)
    assert engine(model).projection is not None
    expected = np.sort(oracles.distances(X[8990:], X[:9000], metric))[:, :5]
    assert_allclose(model.kneighbors(X[8990:])[0], expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    ("X", "name"),
    [
        (awkward_rows("normal", 20_000, 3, 0), "TreeEngine"),
        (awkward_rows("normal", 15_000, 14, 0), "TileEngine"),
        (sparse.csr_array(awkward_rows("normal", 100, 3, 0)), "PostingsEngine"),
    ],
)
def test_the_engine_suits_the_data(X, name):
    model = KNNClassifier().fit(X, np.arange(X.shape[0]) % 2)
    assert type(engine(model)).__name__ == name


@pytest.mark.parametrize("order", ["random", "sorted"])
def test_a_deep_tree_visited_in_its_own_order(order):
    X = awkward_rows("normal", 80_000, 2, 0)
    X = np.sort(X, axis=0) if order == "sorted" else X
    y, Q = np.arange(len(X)) % 2, X[::16] + 0.01
    tree, scan = (KNNClassifier(algorithm=a).fit(X, y) for a in ("kd_tree", "brute"))
    assert_array_equal(tree.kneighbors(Q), scan.kneighbors(Q))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_short_sparse_rows_that_tie_by_the_hundred(metric):
    X = 1.0 * (np.random.default_rng(0).random((900, 300)) < 0.008)
    y, Q = np.arange(900) % 3, X[:40]
    scan, postings = (KNNClassifier(30, metric=metric).fit(A, y) for A in (X, sparse.csr_array(X)))
    assert_array_equal(postings.predict_proba(Q), scan.predict_proba(Q))
    expected = oracles.distances(Q, X, metric).round(12).argsort(kind="stable")[:, :30]
    assert_array_equal(postings.kneighbors(Q)[1], expected)
