"""Each rule of thumb in the networks, on data where switching it off costs something."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_classification
from sklearn.metrics import log_loss, mean_squared_error

from skrbf import RBFNetClassifier, RBFNetRegressor
from skrbf.datasets import load_balance_scale

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(3000, 5)), RNG.normal(size=3000)
COUNTS = np.where(RNG.random((3000, 1)) < 0.9, 0, RNG.integers(1, 40, size=(3000, 1)))
SPIKED = np.column_stack([COUNTS, X[:, 1:]])
CODES = RNG.integers(80, size=3000)
CODED, TARIFFS = np.column_stack([CODES, X[:, 1:]]), 3.0 * (RNG.random(80) < 0.3)
TILTED = X.sum(axis=1)


def regression(X, y, n_rows=1000, **params):
    return lambda: mean_squared_error(
        y[n_rows:], RBFNetRegressor(**params).fit(X[:n_rows], y[:n_rows]).predict(X[n_rows:])
    )


def classification(X, y, n_rows, **params):
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[:n_rows], order[n_rows:]
    return lambda: log_loss(
        y[test], RBFNetClassifier(**params).fit(X[train], y[train]).predict_proba(X[test])
    )


STEEP = 6 * (X[:, 0] + X[:, 1]) - 9 > RNG.logistic(size=3000)
CASES = {
    "_steps._EVIDENCE": (np.inf, regression(SPIKED, 3.0 * (COUNTS[:, 0] > 20) + X[:, 1], 2000)),
    "_steps._PAIR_EVIDENCE": (np.inf, regression(CODED, TARIFFS[CODES] + X[:, 1], 1500)),
    "_warps._OUTER_SLOPE": (
        1,
        regression(
            np.append(X[:, :1] % 1, X[:500, :1] % 1 + 3, 0),
            np.append(X[:, 0] % 1, np.ones(500)) ** 3,
            3000,
        ),
    ),
    "_warps._CLEARLY_BETTER": (0, regression(np.exp(3 * X), TILTED, 300)),
    "_geometry._MIXING_RATE": (0, regression(X, np.sin(TILTED), 600)),
    "_geometry._WEIGHT_PRIOR": (
        0,
        classification(*make_classification(900, 60, n_informative=40, random_state=0), 150),
    ),
    "_likelihoods._CLOSER": (1e4, classification(*load_digits(return_X_y=True), 600)),
    "_tasks._REWEIGHTINGS": (0, classification(X, STEEP, 1000)),
    "_sizing._MAX_MOVES": (
        0,
        regression(X, np.sin(2 * X[:, :2]).sum(axis=1), n_centers=20, solver=None),
    ),
    "_train._REFINED_UNITS": (
        0,
        classification(*load_balance_scale(return_X_y=True), 400, n_centers=6),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_switching_it_off_raises_the_loss(name, monkeypatch):
    off, loss = CASES[name]
    usual = loss()
    monkeypatch.setattr(f"skrbf.network.{name}", off)
    assert loss() > 1.02 * usual
