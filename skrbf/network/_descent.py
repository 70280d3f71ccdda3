"""Move centres, widths and output weights together: plain descent, or L-BFGS."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from .._core.block import Array, Block
from .._core.chunks import CACHE_ITEMS, row_chunks
from .._core.linalg import map_with_blas
from .._core.threads import SERIAL, Workers
from .._kernels.units import LOWEST_EXPONENT
from ._units import Radial, Units, softmax, typical_distance

# Takes outputs and targets. Returns each row's loss, and its derivative by the outputs.
RowLoss = Callable[[Array, Array], tuple[Array, Array]]

_CENTER_PULL = 50.0  # the price of moving a centre by a typical distance, in rows' losses
_COEF_SCALE = 10.0  # weights move this much farther than centres, so L-BFGS sees them scaled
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
    centers: Array  # (n_units, n_smooth)
    log_widths: Array  # (n_units,)
    coef: Array  # (n_units, n_outputs)


def loss_and_gradient(
    rows: Block, units: Units, coef: Array, row_loss: RowLoss, workers: Workers = SERIAL
) -> Gradient:
    """Return the rows' weighted total loss, and its gradient. Only smooth coordinates can move."""
    squares_to, (square_rates, root_rates) = Radial(units.centers, units.caps), units.rates
    n_smooth, has_root = squares_to.n_smooth, root_rates.any()

    def of_chunk(part: slice) -> Gradient:
        X, weights = rows.X[part], rows.weights[part]
        squares = squares_to(X)
        exponents = squares * square_rates
        by_square, by_log_width = square_rates, -2 * exponents  # the exponents' slopes
        if has_root:  # the cusp at a centre has no slope
            roots = np.sqrt(squares)
            by_square = by_square + root_rates / np.where(
                roots > 1e-9 * units.widths, 2 * roots, np.inf
            )
            roots *= root_rates
            exponents += roots
            by_log_width -= roots
        hidden = (
            softmax(exponents)
            if units.normalize
            else np.exp(np.maximum(exponents, LOWEST_EXPONENT))
        )
        losses, by_output = row_loss(hidden @ coef, rows.targets[part])
        by_output *= weights[:, None]
        by_exponent = by_output @ coef.T
        if units.normalize:
            by_exponent -= np.einsum("ij,ij->i", by_exponent, hidden)[:, None]
        by_exponent *= hidden
        pulls = by_exponent * by_square
        totals = np.ones(len(pulls)) @ pulls  # products add up short rows faster than `sum` does
        smooth = X if n_smooth == X.shape[1] else X[:, :n_smooth]
        by_center = 2 * (totals[:, None] * units.centers[:, :n_smooth] - pulls.T @ smooth)
        return Gradient(
            loss=float(losses @ weights),
            centers=by_center,
            log_widths=np.einsum("ij,ij->j", by_exponent, by_log_width),
            coef=hidden.T @ by_output,
        )

    parts = map_with_blas(
        workers, of_chunk, row_chunks(len(rows.weights), len(coef), CACHE_ITEMS // 8)
    )
    return parts[0] if len(parts) == 1 else Gradient._make(map(sum, zip(*parts, strict=True)))


def _moved(units: Units, shifts: Array, widths: Array) -> Units:
    centers = units.centers.copy()
    centers[:, : shifts.shape[1]] += shifts
    return units.replace(centers=centers, widths=widths)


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
    here, curve = loss_and_gradient(rows, units, coef, half_squared_error, workers), []
    with np.errstate(all="ignore"):
        for _ in workers.progress(range(max_iter), "Descending"):
            while step > 0 and 2 * here.loss > goal:
                widths = units.widths - step * here.log_widths / units.widths
                moved = _moved(units, -step * here.centers, widths)
                moved_coef = coef - step * here.coef
                there = loss_and_gradient(rows, moved, moved_coef, half_squared_error, workers)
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
    n_units, radius = len(coef), typical_distance(rows, units.caps)
    ends = np.cumsum([n_units * (units.centers.shape[1] - len(units.caps)), n_units])
    prices = np.repeat([_CENTER_PULL, 1, _COEF_SCALE**2], [ends[0], n_units, coef.size])
    curve: list[float] = []
    best, best_loss, n_best, latest = None, np.inf, 0, 0.0

    def unpack(point: Array) -> tuple[Units, Array]:
        shifts, log_ratios, changes = np.split(point, ends)
        widths = units.widths * np.exp(log_ratios.clip(-30, 30))
        moved = _moved(units, radius * shifts.reshape(n_units, -1), widths)
        return moved, coef + _COEF_SCALE * changes.reshape(coef.shape)

    def objective(point: Array) -> tuple[float, Array]:
        nonlocal latest
        gradient = loss_and_gradient(rows, *unpack(point), plan.row_loss, workers)
        loss = gradient.loss
        latest = (1 + is_squared) * loss / total
        slope = np.concatenate(
            [
                radius * gradient.centers.ravel(),
                gradient.log_widths,
                _COEF_SCALE * gradient.coef.ravel(),
            ]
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

    start = np.zeros(len(prices))
    options = {"maxiter": plan.max_iter}
    minimize(objective, start, jac=True, method="L-BFGS-B", callback=watch, options=options)
    return *unpack(start if best is None else best), curve[:n_best] or [latest]
