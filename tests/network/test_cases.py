"""Ordinary data that is awkward for a network, each kind with its right result."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from sklearn.model_selection import train_test_split

from skrbf import RBFNetClassifier, RBFNetRegressor
from tests.oracles import T


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def halves(load):
    return train_test_split(*load(return_X_y=True), test_size=0.4, random_state=0)


def accuracy(X, y, Q, truth):
    return RBFNetClassifier().fit(X, y).score(Q, truth)


def test_one_positive_in_a_thousand(rng):
    X = rng.normal(size=(80_000, 6))
    y = rng.random(80_000) < expit(2 * X[:, 0] + X[:, 1] - 9)
    net, linear = (
        roc_auc_score(y[20_000:], model.fit(X[:20_000], y[:20_000]).decision_function(X[20_000:]))
        for model in (RBFNetClassifier(), LogisticRegression())
    )
    assert net > linear - 0.02


def test_low_risks_have_no_floor(rng):
    X, Q = rng.normal(size=(2, 4000, 3))
    y = rng.random(4000) < expit(2.5 * X[:, 0] - 7.5)
    assert RBFNetClassifier().fit(X, y).predict_proba(Q[Q[:, 0] < 0])[:, 1].mean() < 0.001


def test_a_tiny_class_far_from_the_rest(rng):
    X, Q = rng.normal(size=(3000, 4)), rng.normal(size=(300, 4))
    y = np.append(np.full(6, 2), X[6:, 1] > 0)
    X[:6, 0] += 8
    Q[:, 0] += 8
    assert np.mean(RBFNetClassifier().fit(X, y).predict(Q) == 2) > 0.95


@pytest.mark.parametrize("kind", ["float32", "readings"])
def test_near_duplicates_do_not_flatter_the_fit(kind, rng):
    X, Q, y, truth = halves(datasets.load_diabetes)
    if kind == "float32":
        repeated = np.vstack([X, X.astype(np.float32)])
    else:
        repeated = np.tile(X, (3, 1)) + 0.01 * X.std(axis=0) * rng.normal(size=(3 * len(X), 10))
    ys = np.resize(y, len(repeated))
    alone, together = RBFNetRegressor().fit(X, y), RBFNetRegressor().fit(repeated, ys)
    assert together.score(Q, truth) > alone.score(Q, truth) - 0.05
    assert together.predict(Q, True)[1].mean() > 0.8 * alone.predict(Q, True)[1].mean()
    alone, together = (
        log_loss(truth > 140, RBFNetClassifier().fit(rows, labels > 140).predict_proba(Q))
        for rows, labels in ((X, y), (repeated, ys))
    )
    assert together < alone + 0.05


def test_constant_columns_are_ignored():
    X, Q, y, _ = halves(datasets.load_iris)
    rounded = np.append(0.1 + 0.2, np.full(len(X) - 1, 0.3))
    model = RBFNetClassifier().fit(np.column_stack([X, rounded, np.full(len(X), T)]), y)

    def shares(*constants):
        return model.predict_proba(np.column_stack([Q, np.tile(constants, (len(Q), 1))]))

    assert_array_equal(shares(np.float32(0.3), T + 86_400), shares(0.3, T))
    assert_array_equal(model.feature_importances_[4:], 0)


def test_columns_of_wildly_different_scales():
    X, Q, y, _ = halves(datasets.load_breast_cancer)
    scales, shifts = np.logspace(8, -9, 30), np.eye(30)[0] * 1.7e15
    plain = RBFNetClassifier().fit(X, y).predict(Q)
    scaled = RBFNetClassifier().fit(X * scales + shifts, y).predict(Q * scales + shifts)
    assert np.mean(plain == scaled) >= 0.97


def test_sentinels_all_over_a_table(rng):
    X, Q, y, truth = halves(datasets.load_digits)
    spoiled, queries = (np.where(rng.random(A.shape) < 0.005, -999, A) for A in (X, Q))
    assert accuracy(spoiled, y, queries, truth) > accuracy(X, y, Q, truth) - 0.02


@pytest.mark.parametrize("share", [0.02, 0.2])
@pytest.mark.parametrize("marker", [-9999, np.nan])
def test_a_column_with_many_sentinels_keeps_its_resolution(share, marker, rng):
    X, Q = rng.normal(size=(2, 800, 3))
    y = np.sin(3 * X[:, 0])
    X[rng.random(800) < share, 0] = marker
    assert RBFNetRegressor().fit(X, y).score(Q, np.sin(3 * Q[:, 0])) > 0.95


def test_log_normal_columns(rng):
    Z = rng.normal(size=(4000, 5))
    y, X = Z.sum(axis=1) > 0, np.exp(3 * Z)
    plain, skewed = (accuracy(A[:1000], y[:1000], A[1000:], y[1000:]) for A in (Z, X))
    assert skewed > plain - 0.02


def test_one_mistyped_target():
    X, y = datasets.make_friedman1(1400, noise=1, random_state=0)
    y[7] *= 100
    assert RBFNetRegressor().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.8


def test_skewed_targets_keep_their_mean(rng):
    X = rng.normal(size=(2000, 3))
    y = np.exp(X[:, 0] / 2 + rng.normal(size=2000))
    assert RBFNetRegressor().fit(X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.02)


def test_one_clean_target_beside_many_noisy_ones(rng):
    X, Q = rng.normal(size=(2, 500, 4))

    def clean(X):
        return np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]

    Y = np.column_stack([clean(X), 0.2 * X[:, :1] + rng.normal(size=(500, 30))])
    model = RBFNetRegressor().fit(X, Y)
    assert r2_score(clean(Q), model.predict(Q)[:, 0]) > 0.95
    assert_array_equal(RBFNetRegressor(alpha=model.alpha_).fit(X, Y).predict(Q), model.predict(Q))


def test_a_category_of_many_levels(rng):
    levels, x = rng.integers(200, size=6000), rng.normal(size=6000)
    y = rng.normal(size=200)[levels] + x + 0.3 * rng.normal(size=6000)
    X = pd.DataFrame({"shop": [f"shop {level}" for level in levels], "x": x})
    assert RBFNetRegressor().fit(X[:4000], y[:4000]).score(X[4000:], y[4000:]) > 0.945


@pytest.mark.parametrize("make", [RBFNetClassifier, RBFNetRegressor])
def test_selectors_find_the_columns_that_matter(make, rng):
    X = rng.normal(size=(300, 10))
    y = X[:, 8] + X[:, 9] > 0
    for selector in (SelectFromModel(make()), RFE(make(), n_features_to_select=2, step=4)):
        assert_array_equal(selector.fit(X, y).get_support(indices=True), [8, 9])


def test_hashed_columns_take_little_memory(rng):
    y = np.arange(1200) % 2
    words = np.hstack([rng.integers(2**20, size=(1200, 40)), rng.integers(30, size=(1200, 10))])
    words[:, 40:] += 30 * y[:, None]
    X = sparse.csr_array((np.ones(60_000), words.ravel(), np.arange(1201) * 50), (1200, 2**20))
    tracemalloc.start()
    model = RBFNetClassifier().fit(X[:1000], y[:1000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**30
    assert model.score(X[1000:], y[1000:]) > 0.95
    assert model.centers_.shape == (1000, 2**20)
    assert model.feature_importances_[:60].sum() > 0.3


def test_too_many_classes_are_refused(rng):
    with pytest.raises(ValueError, match="10,000 classes are too many"):
        RBFNetClassifier().fit(rng.normal(size=(50_000, 3)), np.arange(50_000) % 10_000)


@pytest.mark.parametrize("make", [RBFNetClassifier, RBFNetRegressor])
@pytest.mark.parametrize("n_centers", ["auto", 12])
def test_a_refit_with_the_chosen_ridge_is_the_same_model(make, n_centers):
    X, y = datasets.load_wine(return_X_y=True)
    model = make(n_centers).fit(X, y)
    again, stiffer = (make(n_centers, alpha=f * model.alpha_).fit(X, y) for f in (1, 1000))
    method = "predict_proba" if make is RBFNetClassifier else "predict"
    assert_allclose(getattr(again, method)(X), getattr(model, method)(X))
    assert not np.allclose(getattr(stiffer, method)(X), getattr(model, method)(X))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (
            {"n_centers": 50, "clusterer": KMeans(4, random_state=0)},
            "n_centers=50, but the clusterer",
        ),
        ({"n_centers": 3, "centers": np.eye(4)}, "n_centers=3, but centers gave 4"),
        ({"centers": np.eye(4), "clusterer": KMeans(4)}, "only one"),
        ({"centers": np.eye(3)}, "centers must be written like"),
        ({"n_centers": 3, "width": [1, 2]}, "width has 2 values"),
        ({"alpha": [1, 2, 3]}, "alpha has 3 values"),
    ],
)
def test_parameters_that_contradict_each_other(params, message):
    with pytest.raises(ValueError, match=message):
        RBFNetClassifier(**params).fit(*datasets.load_iris(return_X_y=True))


def test_intervals_follow_the_noise_and_widen_far_away(rng):
    X = rng.uniform(-2, 2, size=(6000, 2))
    noise = np.where(X[:, 0] > 0, 0.5, 0.1)
    y = X[:, 0] + np.sin(2 * X[:, 1]) + noise * rng.normal(size=6000)
    model = RBFNetRegressor().fit(X[:1500], y[:1500])
    mean, std = model.predict(X[1500:], return_std=True)
    assert 0.87 < np.mean(np.abs(y[1500:] - mean) <= 1.645 * std) < 0.93
    assert std[X[1500:, 0] > 0.5].mean() > 2 * std[X[1500:, 0] < -0.5].mean()
    assert model.predict([[1e4, 1e4]], return_std=True)[1] >= 0.99 * y[:1500].std()


def test_intervals_follow_a_column_that_changes_only_the_noise(rng):
    X = rng.uniform(size=(6000, 2))
    is_noisy = X[:, 1] > 0.5
    y = 5 * X[:, 0] + rng.normal(size=6000) * np.where(is_noisy, 1, 0.1)
    mean, std = RBFNetRegressor().fit(X[:2000], y[:2000]).predict(X[2000:], return_std=True)
    is_inside = np.abs(y[2000:] - mean) <= 1.645 * std
    assert_allclose(np.bincount(is_noisy[2000:], is_inside) / 2000, 0.9, atol=0.05)


def test_among_many_columns_a_strong_one_does_not_hide_a_weak_one(rng):
    X = rng.normal(size=(1500, 250))
    y = 10 * X[:, 0] + X[:, 1]
    model = RBFNetRegressor().fit(X[:1000], y[:1000])
    assert np.std(model.predict(X[1000:]) - y[1000:]) < 0.7
    assert model.metric_.shape == (250, 250)
    assert_allclose(np.diag(model.transform(model.centers_)), 1, atol=1e-5)


@pytest.mark.parametrize("n_values", [1, 2, 4, 12])
def test_intervals_cover_single_observations_of_recurring_rows(n_values, rng):
    X = rng.integers(n_values, size=(6000, 3))
    y = np.sin(X).sum(axis=1) + 20 * rng.normal(size=6000)
    mean, std = RBFNetRegressor().fit(X[:3000], y[:3000]).predict(X[3000:], return_std=True)
    assert 0.84 < np.mean(np.abs(y[3000:] - mean) <= 1.645 * std) < 0.95
