import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import KNeighborsClassifier

from skrbf import KNNClassifier
from tests import oracles
from tests.oracles import SEEDS, T

RNG = np.random.default_rng(0)
X, Q = RNG.normal(size=(300, 5)), RNG.normal(size=(40, 5))
y = (X[:, 0] + RNG.normal(size=300)).clip(-1, 1).round().astype(int) + 1


def column(*values):
    return np.array(values, float)[:, None]


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"p": 1},
        {"p": 3, "leaf_size": 5},
        {"p": np.inf},
        {"metric": "sqeuclidean"},
        {"metric": "cosine"},
        {"metric": "chebyshev", "algorithm": "ball_tree"},
        {"metric_params": {"w": np.arange(1.0, 6)}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.eye(5) + 0.5}},
        {"metric": "precomputed"},
    ],
    ids=str,
)
def test_equals_scikit_learn_without_ties(params, weights):
    train, test = X, Q
    if params.get("metric") == "precomputed":
        train, test = pairwise_distances(X), pairwise_distances(Q, X)
    ours = KNNClassifier(weights=weights, **params).fit(train, y)
    theirs = KNeighborsClassifier(weights=weights, **copy.deepcopy(params)).fit(train, y)
    for queries in (test, None):
        assert_allclose(ours.kneighbors(queries, 7), theirs.kneighbors(queries, 7))
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
        for mode in ("connectivity", "distance"):
            graphs = [m.kneighbors_graph(queries, mode=mode).toarray() for m in (ours, theirs)]
            assert_allclose(*graphs)


def test_a_callable_metric():
    model = KNNClassifier(metric=lambda a, b: np.abs(a - b).sum()).fit(X, y)
    assert_array_equal(model.predict(Q), KNNClassifier(p=1).fit(X, y).predict(Q))


def test_several_outputs():
    Y = np.column_stack([y, X[:, 1] > 0])
    ours = KNNClassifier(weights="distance").fit(X, Y)
    theirs = KNeighborsClassifier(weights="distance").fit(X, Y)
    assert_array_equal(ours.predict(Q), theirs.predict(Q))
    for pair in zip(ours.predict_proba(Q), theirs.predict_proba(Q), strict=True):
        assert_allclose(*pair)


def test_large_offsets_keep_exact_distances():
    model = KNNClassifier(3).fit(T + column(0, 3, 10), [0, 1, 0])
    assert_array_equal(model.kneighbors([[T + 4]]), [[[1, 4, 6]], [[1, 0, 2]]])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_a_training_row_is_at_distance_zero(metric):
    model = KNNClassifier(weights="distance", metric=metric).fit(X, y)
    assert not model.kneighbors(X)[0][:, 0].any()
    assert_array_equal(model.predict_proba(X), np.eye(3)[y])


@pytest.mark.parametrize(
    ("rows", "labels", "k", "shares"),
    [([-1, 1], "ab", 1, [0.5, 0.5]), ([2] * 10, "aaabbbbbbb", 3, [0.3, 0.7])],
)
def test_tied_rows_share_the_places_left(rows, labels, k, shares):
    model = KNNClassifier(k).fit(column(*rows), list(labels))
    assert_allclose(model.predict_proba([[0]]), [shares], rtol=1e-15)


def test_a_tied_vote_goes_to_the_nearest_member():
    model = KNNClassifier(2).fit(column(0, 3), ["b", "a"])
    a, b = model.predict_proba([[1]])[0]
    assert model.predict([[1]]) == ["b"]
    assert 0 < b - a < 1e-15


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@given(st.integers(2, 20), SEEDS)
def test_integer_data_in_any_order_under_any_engine(metric, width, seed):
    rng = np.random.default_rng(seed)
    X, Q = rng.integers(3, size=(2000, width)), rng.integers(3, size=(200, width))
    y, rows, columns = (rng.integers(3, size=2000), rng.permutation(2000), rng.permutation(width))
    one = KNNClassifier(metric=metric, algorithm="brute").fit(X, y)
    other = KNNClassifier(metric=metric, algorithm="kd_tree").fit(X[rows][:, columns], y[rows])
    assert_array_equal(one.predict_proba(Q), other.predict_proba(Q[:, columns]))


def test_copies_are_searched_once():
    model = KNNClassifier().fit(np.tile(X[:4], (25_000, 1)), np.tile([0, 1, 1, 0], 25_000))
    assert np.count_nonzero(model._model.index.duplicates.counts) == 4
    assert_array_equal(model.kneighbors(X[1:2])[1], [[1, 5, 9, 13, 17]])
    assert_array_equal(model.kneighbors(n_neighbors=2)[1][[0, 4]], [[4, 8], [0, 8]])


@pytest.mark.parametrize("weight", [1 / 300, 1000])
def test_equal_vote_weights_change_nothing(weight):
    weighted = KNNClassifier().fit(X.round(), y, vote_weight=np.full(300, weight))
    plain = KNNClassifier().fit(X.round(), y)
    assert_array_equal(weighted.predict_proba(Q), plain.predict_proba(Q))


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev"])
def test_rows_without_a_vote_are_no_neighbours(metric):
    weighted = KNNClassifier(metric=metric).fit(X, y, vote_weight=np.arange(300) >= 100)
    plain = KNNClassifier(metric=metric).fit(X[100:], y[100:])
    assert_array_equal(weighted.predict_proba(Q), plain.predict_proba(Q))
    assert_array_equal(weighted.kneighbors(Q)[1], plain.kneighbors(Q)[1] + 100)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 2: 0.5}])
def test_class_weight_multiplies_votes(class_weight):
    factors = 1 / np.bincount(y) if class_weight == "balanced" else np.array([3, 1, 0.5])
    model = KNNClassifier(class_weight=class_weight).fit(X, y)
    expected = oracles.vote_shares(oracles.distances(Q, X), y, 5, factors[y], False)
    assert_allclose(model.predict_proba(Q), expected)


def test_a_neighbour_at_nan_distance_has_no_vote():
    model = KNNClassifier(2, weights="distance", metric="nan_euclidean")
    model.fit([[1, np.nan], [np.nan, 1]], [0, 1])
    assert_array_equal(model.predict_proba([[2, np.nan], [np.nan] * 2]), [[1, 0], [0.5, 0.5]])


def test_too_many_neighbours():
    with pytest.raises(ValueError, match="n_neighbors = 7, n_samples_fit = 4"):
        KNNClassifier(7).fit(X[:4], y[:4]).predict(Q)


@pytest.mark.parametrize("window", [None, 130])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@given(st.lists(st.integers(6, 299), unique=True, max_size=25))
def test_a_stream_equals_one_fit(window, store, cuts):
    order = np.argsort(-y, kind="stable")  # so that classes arrive late
    rows, labels, weights = X[order].round(), y[order], np.arange(300) % 3 + 1
    stream = KNNClassifier(window=window)
    for batch in np.split(np.arange(300), sorted(cuts)):
        stream.partial_fit(store(rows[batch]), labels[batch], vote_weight=weights[batch])
    kept = slice(-(window or 300), None)
    whole = KNNClassifier().fit(rows[kept], labels[kept], weights[kept])
    for model in (stream, pickle.loads(pickle.dumps(stream))):
        assert_array_equal(model.kneighbors(Q), whole.kneighbors(Q))
        assert_array_equal(model.classes_, whole.classes_)
        assert_allclose(model.predict_proba(Q), whole.predict_proba(Q))


def test_a_small_batch_leaves_the_big_index_alone():
    model = KNNClassifier().fit(X, y)
    before = model._model.index.segments[0].engine
    assert model.partial_fit(Q, y[:40])._model.index.segments[0].engine is before


def test_forgetting_fades_old_votes():
    model = KNNClassifier(2, forgetting_factor=0.25).fit(column(0), ["old"])
    model.partial_fit(column(1), ["new"])
    assert_allclose(model.predict_proba(column(0)), [[0.8, 0.2]])


def test_declared_classes():
    model = KNNClassifier(1).partial_fit(column(0), [2], classes=[1, 2, 3])
    assert_array_equal(model.predict_proba(column(0)), [[0, 1, 0]])
    with pytest.raises(ValueError, match=r"\[4\] are not in classes"):
        model.partial_fit(column(0), [4], classes=[1, 2, 3])


def test_class_weight_may_name_a_label_that_left_the_window():
    model = KNNClassifier(2, window=2, class_weight={"a": 9, "b": 3}).fit(column(0, 1), ["a", "b"])
    assert_allclose(model.partial_fit(column(2), ["c"]).predict_proba(column(0)), [[0.75, 0.25]])
    with pytest.raises(ValueError, match="class_weight names"):
        model.fit(column(0, 1), ["A", "b"])


def test_labels_leave_with_the_window_unless_declared():
    model = KNNClassifier(1, window=2).partial_fit(column(0, 1), ["a", "c"])
    assert model.partial_fit(column(2), ["b"]).classes_.tolist() == ["b", "c"]
    assert model.predict(column(0, 3)).tolist() == ["c", "b"]
    model = KNNClassifier(1, window=2).partial_fit(column(0, 1), ["a", "c"], classes=["a", "c"])
    assert model.partial_fit(column(2, 3), ["b", "d"]).classes_.tolist() == list("abcd")


@pytest.mark.parametrize("weights", [lambda d: [[3, 2, 1]], lambda d: 1.5 - d])
def test_callable_weights_may_broadcast_or_be_negative(weights):
    ours = KNNClassifier(3, weights=weights).fit(X, y)
    theirs = KNeighborsClassifier(3, weights=lambda d: weights(d) + 0 * d).fit(X, y)
    assert_allclose(ours.predict_proba(Q), theirs.predict_proba(Q))
    assert_array_equal(ours.predict(Q), ours.predict_proba(Q).argmax(axis=1))
    assert ours._model.index.segments[0].engine is not None


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_an_infinite_weight_decides_alone():
    model = KNNClassifier(weights=lambda d: 1 / d**2).fit(X, y)
    assert_array_equal(model.predict_proba(X), np.eye(3)[y])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (lambda d: d < 1, "zero weights"),
        (lambda d: d * np.nan, "NaN"),
        (lambda d: [1, 2], "returned shape"),
    ],
)
def test_unusable_callable_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        KNNClassifier(weights=weights).fit(X, y).predict(Q + 10)


def test_many_classes_on_few_distinct_rows():
    rng = np.random.default_rng(0)
    rows, labels = rng.integers(3, size=(3000, 2)), rng.permutation(3000) % 700
    model = KNNClassifier().fit(rows, labels)
    assert model._model.index.segments[0].n_entries == 9
    expected = oracles.vote_shares(oracles.distances(Q[:, :2], rows), labels, 5, 1, False)
    assert_allclose(model.predict_proba(Q[:, :2]), expected)
    assert_array_equal(model.predict(Q[:, :2]), model.predict_proba(Q[:, :2]).argmax(axis=1))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_a_row_is_left_out_without_its_duplicates(weights):
    rows, row_weights = X[:60, :2].round(), np.arange(60) % 4 + 1.0
    left_out = KNNClassifier(weights=weights).fit(rows, y[:60], row_weights).predict_proba(None)
    for row in range(0, 60, 5):
        others = KNNClassifier(weights=weights).fit(
            rows, y[:60], row_weights * (np.arange(60) != row)
        )
        assert_allclose(left_out[row], others.predict_proba(rows[[row]])[0], atol=1e-15)
