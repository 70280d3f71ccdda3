import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsRegressor

from skrbf import KNNRegressor
from tests import oracles

RNG = np.random.default_rng(0)
X, Q = RNG.normal(size=(300, 4)), RNG.normal(size=(40, 4))
Y = X[:, :2] + RNG.normal(size=(300, 2))


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chebyshev"])
@pytest.mark.parametrize("y", [Y, Y[:, 0], Y[:, :1]], ids=["two", "flat", "column"])
def test_equals_scikit_learn_without_ties(weights, metric, y):
    ours = KNNRegressor(weights=weights, metric=metric).fit(X, y)
    theirs = KNeighborsRegressor(weights=weights, metric=metric).fit(X, y)
    for queries in (Q, None):
        assert_allclose(ours.predict(queries), theirs.predict(queries), strict=True)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_tied_rows_share_the_places_left(weights):
    rows, queries, row_weights = X.round(), (2 * Q).round() / 2, RNG.random(300)
    model = KNNRegressor(weights=weights).fit(rows, Y, row_weights)
    distances = oracles.distances(queries, rows, "euclidean")
    shares = oracles.vote_shares(distances, np.arange(300), 5, row_weights, weights == "distance")
    assert_allclose(model.predict(queries), shares @ Y)


def test_a_row_is_left_out_without_its_duplicates():
    model = KNNRegressor(2).fit([[0], [0], [0], [5]], [1e30, 2, 4, 8])
    assert_allclose(model.predict(None), [3, 5e29, 5e29, 1e30 / 3])


def test_a_stream_equals_one_fit():
    stream = KNNRegressor(window=200)
    for batch in np.array_split(np.arange(300), 11):
        stream.partial_fit(X[batch].round(), Y[batch])
    whole = KNNRegressor().fit(X[100:].round(), Y[100:])
    for model in (stream, pickle.loads(pickle.dumps(stream))):
        assert_allclose(model.predict(Q), whole.predict(Q))
    with pytest.raises(ValueError, match="1 outputs, but it had 2"):
        stream.partial_fit(X, Y[:, 0])


def test_forgetting_fades_old_targets():
    model = KNNRegressor(2, forgetting_factor=0.25).fit([[0]], [0]).partial_fit([[1]], [10])
    assert_allclose(model.predict([[0]]), [8])


def test_editing_the_targets_after_fit_changes_nothing():
    y = Y.copy()
    model = KNNRegressor().fit(X, y)
    y[:] = 0
    assert_array_equal(model.predict(Q), KNNRegressor().fit(X, Y).predict(Q))
