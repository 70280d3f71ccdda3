import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from skrbf import KNNClassifier, KNNRegressor
from skrbf.neighbors import _choose_k

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 5))
values = X[:, 0] + RNG.normal(size=300)
y = values.clip(-1, 1).round().astype(int) + 1


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev"])
def test_automatic_k_leaves_out_each_row_with_its_copies(metric):
    model = KNNClassifier("auto", metric=metric, max_neighbors=12).fit(X, y)
    expected = [KNNClassifier(k, metric=metric).fit(X, y).score(None, y) for k in range(1, 13)]
    assert_allclose(model.loo_scores_, expected)
    assert model.n_neighbors_ == np.argmax(expected) + 1 > 1
    repeated = KNNClassifier("auto", metric=metric).fit(X.repeat(3, axis=0), y.repeat(3))
    assert_allclose(repeated.loo_scores_[2::3], expected[:10])


def test_automatic_k_scores_the_same_sample_in_any_order():
    rng = np.random.default_rng(0)
    X, y, order = (rng.normal(size=(8000, 3)), rng.integers(2, size=8000), rng.permutation(8000))
    one, other = (KNNClassifier("auto").fit(X, y), KNNClassifier("auto").fit(X[order], y[order]))
    assert_allclose(one.loo_scores_, other.loo_scores_)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize(
    ("kind", "target", "scoring", "method", "score"),
    [
        (KNNClassifier, y, "balanced_accuracy", "predict", metrics.balanced_accuracy_score),
        (
            KNNClassifier,
            y > 1,
            "roc_auc",
            "predict_proba",
            lambda t, p: metrics.roc_auc_score(t, p[:, 1]),
        ),
        (
            KNNClassifier,
            y + 7,
            "neg_log_loss",
            "predict_proba",
            lambda t, p: -metrics.log_loss(t, p),
        ),
        (KNNRegressor, values, None, "predict", metrics.r2_score),
        (
            KNNRegressor,
            X[:, :2],
            "neg_mean_absolute_error",
            "predict",
            lambda t, p: -abs(t - p).mean(),
        ),
    ],
)
def test_scores_are_those_of_the_left_out_predictions(
    weights, kind, target, scoring, method, score
):
    model = kind("auto", weights=weights, scoring=scoring, max_neighbors=6).fit(X, target)
    left_out = [getattr(kind(k, weights=weights).fit(X, target), method)(None) for k in range(1, 7)]
    expected = [score(target, each) for each in left_out]
    assert_allclose(model.loo_scores_, expected)
    assert model.n_neighbors_ == np.argmax(expected) + 1


def test_probabilities_that_do_not_fit_at_once(monkeypatch):
    model = KNNClassifier("auto", scoring="neg_log_loss", max_neighbors=7)
    expected = model.fit(X, y).loo_scores_
    monkeypatch.setattr(_choose_k, "KEPT_ITEMS", 3 * 3 * 300)
    assert_allclose(model.fit(X, y).loo_scores_, expected)


def test_accuracy_gives_up_on_a_rare_class_and_other_scores_do_not():
    is_rare = values > 2.2
    by_accuracy = KNNClassifier("auto").fit(X, is_rare)
    by_recall = KNNClassifier("auto", scoring="recall").fit(X, is_rare)
    assert by_recall.predict(None)[is_rare].mean() > by_accuracy.predict(None)[is_rare].mean()


def test_every_row_of_a_rare_class_is_scored(monkeypatch):
    monkeypatch.setattr(_choose_k, "_MAX_SCORED", 60)
    is_rare = values > 2.2
    model = KNNClassifier("auto", scoring="recall", max_neighbors=1).fit(X, is_rare)
    assert_allclose(model.loo_scores_, model.predict(None)[is_rare].mean())


def test_a_scorer_that_takes_no_weights(monkeypatch):
    monkeypatch.setattr(_choose_k, "_MAX_SCORED", 60)
    model = KNNClassifier("auto", scoring=lambda model, X, y: model.score(X, y)).fit(X, y)
    assert_allclose(model.loo_scores_, KNNClassifier("auto").fit(X, y).loo_scores_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chebyshev"])
@pytest.mark.parametrize(("kind", "target"), [(KNNClassifier, y), (KNNRegressor, values)])
def test_near_duplicates_choose_about_the_k_of_exact_ones(metric, kind, target):
    rows, target = X.repeat(3, axis=0), target.repeat(3)
    exact = kind("auto", metric=metric).fit(rows, target)
    noisy = kind("auto", metric=metric).fit(rows + 1e-8 * RNG.normal(size=rows.shape), target)
    assert_allclose(noisy.loo_scores_, exact.loo_scores_, atol=0.02)
    assert noisy.n_neighbors_ > 3


def test_multiples_are_duplicates_under_the_cosine():
    rows = np.vstack([X * 2.0**power for power in range(15)])
    assert KNNClassifier("auto", metric="cosine").fit(rows, np.tile(y, 15)).loo_scores_[0] < 0.7


def test_copies_in_other_batches_are_left_out_too():
    stream = KNNClassifier("auto").fit(X, y).partial_fit(X[:50], y[:50])
    whole = KNNClassifier("auto").fit(np.vstack([X, X[:50]]), np.r_[y, y[:50]])
    assert_allclose(stream.loo_scores_, whole.loo_scores_)


def test_an_unknown_score():
    with pytest.raises(ValueError, match="scoring"):
        KNNClassifier("auto", scoring="beauty").fit(X, y)
