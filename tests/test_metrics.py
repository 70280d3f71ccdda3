from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skrbf.metrics import (
    clustering_accuracy,
    clustering_accuracy_scorer,
    neg_sse_scorer,
    raw_outputs,
    sum_squared_error,
)

X, y = load_iris(return_X_y=True)


class Network(LogisticRegression):
    def predict_outputs(self, X):
        return 2 * self.predict_proba(X) - 0.5


def search(estimator):
    return GridSearchCV(estimator, {}, cv=2, scoring=neg_sse_scorer)


@pytest.mark.parametrize("seed", range(5))
def test_clustering_accuracy_is_that_of_the_best_matching(seed):
    truth, labels = np.random.default_rng(seed).integers(4, size=(2, 30))
    best = max(np.mean(np.take(p, labels) == truth) for p in permutations(range(4)))
    assert clustering_accuracy(truth, labels) == pytest.approx(best)


def test_unmatched_clusters_and_classes_are_errors():
    assert clustering_accuracy(list("aabb"), [0, 1, 2, 3]) == 0.5
    assert clustering_accuracy(list("aabc"), [7, 7, 7, 7]) == 0.5


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_sse_follows_labels(dtype):
    truth, outputs = pd.Series(["a", "b"], dtype=dtype), [[1.5, 0], [0, 1]]
    assert sum_squared_error(truth, outputs) == 0.125
    assert sum_squared_error(truth, outputs, labels=["b", "a"]) == 2.625
    assert sum_squared_error(truth, outputs, labels=["a", "c"]) == 1.125


@pytest.mark.parametrize(
    ("truth", "outputs", "labels", "message"),
    [
        ([0, 0], np.eye(2), None, "2 columns"),
        ([0, 1], np.eye(2), [0, 0], "distinct"),
        ([0, 1], np.eye(2), ["a", "b"], "No class"),
        ([0, 1, 1], np.eye(2), None, "inconsistent"),
        ([0, np.nan], np.eye(2), None, "y_true contains NaN"),
        ([0], [[np.nan]], None, "outputs contains NaN"),
    ],
)
def test_sse_rejects_bad_input(truth, outputs, labels, message):
    with pytest.raises(ValueError, match=message):
        sum_squared_error(truth, outputs, labels=labels)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), Network()),
        make_pipeline(StandardScaler(), "passthrough", make_pipeline(Network())),
        make_pipeline(StandardScaler(), FunctionTransformer(), search(Network())),
        search(make_pipeline(StandardScaler(), search(Network()))),
    ],
)
def test_raw_outputs_are_found_in_nested_estimators(model):
    scaled = StandardScaler().fit_transform(X)
    expected = Network().fit(scaled, y).predict_outputs(scaled)
    assert_allclose(raw_outputs(model.fit(X, y), X), expected)
    error = np.square(expected - np.eye(3)[y]).sum(axis=1)
    assert neg_sse_scorer(model, X[:50], y[:50]) == pytest.approx(-error[:50].mean())


def test_raw_outputs_fall_back_to_probabilities():
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    assert_allclose(raw_outputs(model, X), model.predict_proba(X))


def test_clustering_scorer_finds_the_number_of_classes():
    grid = GridSearchCV(
        KMeans(n_init=3, random_state=0),
        {"n_clusters": [2, 3, 8]},
        scoring=clustering_accuracy_scorer,
        cv=KFold(2, shuffle=True, random_state=0),
    )
    assert grid.fit(X, y).best_params_ == {"n_clusters": 3}
