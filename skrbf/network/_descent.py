"""Move centres, widths and output weights together: plain descent, or L-BFGS."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from .._core.block import Array, Block
from .._core.pairwise import Pairwise
from .._core.threads import Workers
from .._kernels.pairwise import DISTANCE, SQUARED_DISTANCE
from ._units import Units, chunks, softmax

# Takes outputs and targets. Returns each row's loss, and its derivative by the outputs.
RowLoss = Callable[[Array, Array], tuple[Array, Array]]

_CHUNK_ITEMS = 2**17
_CENTER_PULL = 10.0  # the price of moving a centre by a typical distance, in rows' losses
_COEF_UNIT = 10.0  # weights move this much farther than centres, so L-BFGS sees them scaled
_START_SHARES = 1, 0.3, 0.1, 0.03, 0
_PATIENCE = 10
_HELD_OUT_SHARE = 0.2


def half_squared_error(outputs: Array, targets: Array) -> tuple[Array, Array]:
    errors = outputs - targets
    return (errors * errors) @ np.full(errors.shape[1], 0.5), errors


@dataclass
class LogLoss:
    log_priors: Array

    def __call__(self, outputs: Array, targets: Array) -> tuple[Array, Array]:
        shares = softmax(outputs + self.log_priors)
        return -np.einsum("ij,ij->i", targets, np.log(shares + 1e-300)), shares - targets


class Gradient(NamedTuple):
    loss: float
    centers: Array
    log_widths: Array
    coef: Array


def loss_and_gradient(rows: Block, units: Units, coef: Array, row_loss: RowLoss) -> Gradient:
    """Return the rows' weighted total loss, and its gradient."""
    is_gaussian, rates = units.basis == "gaussian", units.rates
    exponent_of = Pairwise(units.centers, SQUARED_DISTANCE if is_gaussian else DISTANCE, rates)
    totals: Any = None
    for part in chunks(rows.table.n_rows, len(coef), _CHUNK_ITEMS):
        chunk = rows if part.stop >= rows.table.n_rows and not part.start else rows.take(part)
        exponents = exponent_of(chunk.table)
        # The floors keep subnormals and infinities out of the products.
        np.maximum(exponents, -1e300 if units.normalize else -100.0, out=exponents)
        hidden = softmax(exponents) if units.normalize else np.exp(exponents)
        losses, by_output = row_loss(hidden @ coef, chunk.targets)
        by_output *= chunk.weights[:, None]
        by_exponent = by_output @ coef.T
        if units.normalize:
            by_exponent -= np.einsum("ij,ij->i", by_exponent, hidden)[:, None]
        by_exponent *= hidden
        ones = np.ones(len(hidden))  # products add up short rows faster than `sum` does
        by_log_width = -(1 + is_gaussian) * (ones @ (by_exponent * exponents))
        pulls = by_exponent
        if not is_gaussian:  # the cusp at a centre has no gradient
            pulls /= np.where(exponents < -1e-9, -exponents, np.inf)
        by_center = pulls.T @ chunk.X - (ones @ pulls)[:, None] * units.centers
        by_center *= (-2 * rates if is_gaussian else rates**2)[:, None]
        terms = losses @ chunk.weights, by_center, by_log_width, hidden.T @ by_output
        totals = terms if totals is None else [a + b for a, b in zip(totals, terms, strict=True)]
    return Gradient(*totals)


def gradient_descent(
    rows: Block,
    units: Units,
    coef: Array,
    step: float,
    max_iter: int,
    goal: float,
    workers: Workers,
) -> tuple[Units, Array, list[float]]:
    """Take the report's full-batch steps on half the mean squared error.

    A step that would raise the error is halved, for good. The curve holds the SSE.
    """
    rows = rows._replace(weights=rows.weights / rows.weights.sum())
    here, curve = loss_and_gradient(rows, units, coef, half_squared_error), []
    with np.errstate(all="ignore"):
        for _ in workers.progress(range(max_iter), "Descending"):
            while step > 0 and 2 * here.loss > goal:
                moved = units._replace(
                    centers=units.centers - step * here.centers,
                    widths=units.widths - step * here.log_widths / units.widths,
                )
                moved_coef = coef - step * here.coef
                there = loss_and_gradient(rows, moved, moved_coef, half_squared_error)
                if there.loss <= here.loss and moved.widths.min() > 0:
                    units, coef, here = moved, moved_coef, there
                    break
                step /= 2
            curve.append(2 * here.loss)
            if curve[-1] <= goal:
                break
    return units, coef, curve


class Refinement(NamedTuple):
    """What L-BFGS minimises, and when it stops."""

    row_loss: RowLoss
    decay: float  # the price of squared output weights
    radius: float  # the typical distance between rows
    max_iter: int
    goal: float
    early_stopping: bool


def lbfgs(
    rows: Block, units: Units, coef: Array, plan: Refinement, workers: Workers
) -> tuple[Units, Array, list[float]]:
    """Minimise the loss, with units held near their start. The curve holds mean losses."""
    n_held = int(_HELD_OUT_SHARE * rows.table.n_rows) if plan.early_stopping else 0
    held_out, rows = rows.take(slice(n_held)), rows.take(slice(n_held, None))
    total, is_squared = rows.weights.sum(), plan.row_loss is half_squared_error
    ends = np.cumsum([units.centers.size, len(coef)])
    prices = np.repeat(
        [_CENTER_PULL, 1, plan.decay * _COEF_UNIT**2], [ends[0], len(coef), coef.size]
    )
    curve: list[float] = []
    best, best_loss, n_best, latest = None, np.inf, 0, 0.0

    def unpack(point: Array) -> tuple[Units, Array]:
        shifts, log_ratios, weights = np.split(point, ends)
        moved = units._replace(
            centers=units.centers + plan.radius * shifts.reshape(units.centers.shape),
            widths=units.widths * np.exp(log_ratios.clip(-30, 30)),
        )
        return moved, _COEF_UNIT * weights.reshape(coef.shape)

    def objective(point: Array) -> tuple[float, Array]:
        nonlocal latest
        loss, *parts = loss_and_gradient(rows, *unpack(point), plan.row_loss)
        latest = (1 + is_squared) * loss / total
        slope = np.concatenate(
            [plan.radius * parts[0].ravel(), parts[1], _COEF_UNIT * parts[2].ravel()]
        )
        if is_squared:  # the Gaussian likelihood, at the noise level of the current fit
            loss, slope = total / 2 * np.log(latest + 1e-6), slope / (latest + 1e-6)
        return (loss + prices @ point**2 / 2) / total, (slope + prices * point) / total

    bar = iter(workers.progress(range(plan.max_iter), "Refining"))

    def watch(point: Array) -> None:
        nonlocal best, best_loss, n_best
        next(bar, None)
        curve.append(latest)
        loss = (
            loss_and_gradient(held_out, *unpack(point), plan.row_loss).loss
            if n_held
            else -len(curve)
        )
        if loss < best_loss:
            best, best_loss, n_best = point, loss, len(curve)
        if latest <= plan.goal or len(curve) - n_best >= _PATIENCE:
            raise StopIteration

    start = np.concatenate([np.zeros(ends[1]), coef.ravel() / _COEF_UNIT])
    # Overlapping units can have huge least-squares weights, which take long to shrink.
    start = min((share * start for share in _START_SHARES), key=lambda point: objective(point)[0])
    options = {"maxiter": plan.max_iter}
    minimize(objective, start, jac=True, method="L-BFGS-B", callback=watch, options=options)
    return *unpack(start if best is None else best), curve[:n_best] or [latest]
