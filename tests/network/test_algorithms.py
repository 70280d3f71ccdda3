import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from skrbf._core.block import Block
from skrbf._core.threads import SERIAL
from skrbf.network._descent import LogLoss, half_squared_error, loss_and_gradient
from skrbf.network._solve import Problem, kernel_ridge, ridge
from skrbf.network._units import HiddenLayer, Units

RNG = np.random.default_rng(0)
ROWS = Block.of(
    RNG.normal(size=(40, 3)), RNG.random(40) + 0.5, targets=np.eye(2)[RNG.integers(2, size=40)]
)


@pytest.mark.parametrize("basis", ["gaussian", "exponential"])
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("row_loss", [half_squared_error, LogLoss(np.log([0.3, 0.7]))])
def test_gradients_match_finite_differences(basis, normalize, row_loss):
    def evaluate(point):
        centers, log_widths, coef = np.split(point, [15, 20])
        units = Units(centers.reshape(5, 3), np.exp(log_widths), basis, normalize)
        return loss_and_gradient(ROWS, units, coef.reshape(5, 2), row_loss)

    point = np.random.default_rng(1).normal(size=30) / 2
    slope = np.concatenate([part.ravel() for part in evaluate(point)[1:]])
    assert_allclose(slope, approx_fprime(point, lambda p: evaluate(p).loss), atol=1e-5)


@pytest.mark.parametrize("widths", [None, np.ones(6), np.linspace(1, 2, 6)])
def test_leave_one_out_equals_refitting(widths):
    def solve(rows, scored):
        if widths is None:
            units = Units(rows.X, np.ones(len(rows.X)), "exponential")
            return units, *kernel_ridge(rows, units, 0.3, len(scored.X), SERIAL)
        units = Units(ROWS.X[:6], widths, "gaussian")
        return units, *ridge(Problem.on(rows), units, 0.3, scored, SERIAL)

    outputs = solve(ROWS, ROWS.take(slice(30, None)))[2]
    for row, output in enumerate(outputs, start=30):
        units, coef, _ = solve(ROWS.take(np.arange(40) != row), ROWS.take([0]))
        assert_allclose(HiddenLayer(units)(ROWS.take([row]).table) @ coef, [output])
