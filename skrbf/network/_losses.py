"""How good held-out outputs are, and how a classifier's outputs become logits."""

import numpy as np

from .._core.block import Array, Block

_NEWTON_STEPS = 30


def squared_loss(outputs: Array, rows: Block) -> float:
    """Return the squared error summed over outputs and averaged over rows: the SSE."""
    return float(((outputs - rows.targets) ** 2).sum(axis=1) @ rows.weights / rows.weights.sum())


def fit_temperature(
    outputs: Array, rows: Block, offsets: Array | float = 0.0, n_observed: float = 0
) -> tuple[float, float]:
    """Return the factor t for which ``softmax(t * outputs + offsets)`` has the least log
    loss, and that loss.
    """
    n_rows, n_classes = n_observed or len(outputs), outputs.shape[1]
    shares = rows.weights / rows.weights.sum()
    # Classes run down the first axis, where NumPy reduces fastest.
    outputs, offsets = outputs.T.copy(), np.transpose(offsets)
    targets = (n_rows * rows.targets.T + 1 / n_classes) / (n_rows + 1) * shares  # keeps t finite
    goal, factor = (outputs * targets).sum(), 3.0
    for _ in range(_NEWTON_STEPS):
        logits = factor * outputs + offsets
        logits -= logits.max(axis=0)
        odds = np.exp(logits)
        totals = odds.sum(axis=0)
        odds *= outputs / totals
        means = odds.sum(axis=0)
        curvature = (shares * ((odds * outputs).sum(axis=0) - means**2)).sum()
        step = ((shares * means).sum() - goal) / (curvature + 1e-12)
        if abs(step) < 0.01 * factor:
            break
        factor = min(max(factor - step, factor / 2), 3 * factor)
    return float(factor), float(-(targets * (logits - np.log(totals))).sum())


def calibrated_log_loss(outputs: Array, rows: Block) -> float:
    return fit_temperature(outputs, rows)[1]


def logit_weights(
    coef: Array, outputs: Array, rows: Block, log_priors: Array, optimism: float, n_observed: float
) -> Array:
    """Return the weights of ``t * f + (1 - sum(f)) * log_priors``, less its constant.

    The outputs f add up to about 1 near the data and to 0 far from it, so there the priors
    take over. `outputs` are those of `rows`, held out where that is possible.
    """
    offsets = (1 - outputs.sum(axis=1, keepdims=True)) * log_priors
    factor = fit_temperature(outputs, rows, offsets, n_observed)[0] / optimism
    return factor * coef - coef.sum(axis=1, keepdims=True) * log_priors
