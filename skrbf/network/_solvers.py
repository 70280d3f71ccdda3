"""Output weights by penalised least squares, and what they would predict for rows left out.

Every solver minimises ``sum((outputs - targets)^2 / noise)`` plus a penalty on the weights. For
units that form a kernel the penalty is its norm, which makes the outputs the mean of a Gaussian
process with that kernel. For other units it is the sum of squared weights.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import linalg

from .._core.block import Array, Matrix
from .._core.chunks import CACHE_ITEMS, KEPT_ITEMS, TEMPORARY_ITEMS, row_chunks
from .._core.linalg import (
    add_gram,
    cholesky,
    inverse_diagonal,
    invert_factor,
    map_with_blas,
    multiply,
    solve,
)
from .._core.threads import Workers
from ._units import Units

_RANK_CUTOFF = 1e-11  # of the pseudo-inverse: smaller singular values are noise
_GRAM_JITTER = 1e-11  # far above the sums' rounding, which would otherwise steer wide units
_KERNEL_JITTER = 1e-8  # between shared centres; keeps what they leave unexplained positive
_FLOAT32_ERROR = 2e-6  # several times the rounding error of an entry of a region's kernel
_FLOAT32_FLOOR = 1e-12  # keeps subnormals, which are slow, out of its products


class Problem(NamedTuple):
    targets: Array  # (n_rows, n_outputs)
    noise: Array  # (n_rows,) the ridge divided by the row's weight


class HeldOut(NamedTuple):
    """What the last rows would be given, each if it alone were left out."""

    outputs: Array  # (n_last, n_outputs)
    variances: Array  # (n_last,) the process's doubt about those, between 0 and 1


class Solution(NamedTuple):
    coef: Array  # (n_units, n_outputs)
    hold_out: Callable[[int], HeldOut]  # from a number of last rows


class Solver(Protocol):
    def solve(self, problems: list[Problem]) -> list[Solution]:
        """Solve several problems on the same rows."""


def precision_for(noise: Array, block_rows: int) -> type:
    """Return float32, which is twice as fast, if its rounding is lost in the rows' noise.

    Among k rows of a block, the errors move an eigenvalue by the root of k times their size.
    """
    least = np.sort(noise)[:block_rows]
    is_lost = least > _FLOAT32_ERROR * np.sqrt(np.arange(len(least)) + 1)
    return np.float32 if is_lost.all() else np.float64


def rounded(values: Array, dtype: type) -> Array:
    if dtype is np.float64:
        return values
    return np.add(values, _FLOAT32_FLOOR, dtype=dtype)


def _hold_out_of_kernel(
    factor: Array, coef: Array, problem: Problem, n_last: int, workers: Workers
) -> HeldOut:
    last, precisions = slice(len(coef) - n_last, None), inverse_diagonal(factor, n_last, workers)
    return HeldOut(
        outputs=problem.targets[last] - coef[last] / precisions[:, None],
        variances=(1 / precisions - problem.noise[last]).clip(0, 1),
    )


def solve_kernel(kernel: Array, problem: Problem, workers: Workers) -> Solution:
    factor = cholesky(kernel, problem.noise, workers)
    coef = solve(factor, problem.targets)
    return Solution(
        coef, lambda n_last: _hold_out_of_kernel(factor, coef, problem, n_last, workers)
    )


class KernelSolver:
    """For one unit at each row, in the rows' order: time n^3."""

    def __init__(self, units: Units, workers: Workers) -> None:
        self.kernel, self.workers = units.radial.among_centers(workers), workers

    def solve(self, problems: list[Problem]) -> list[Solution]:
        return [solve_kernel(self.kernel, problem, self.workers) for problem in problems]


class RidgeSolver:
    """For any m units: time n m^2."""

    dtype: type = np.float64  # of the features

    def __init__(self, points: Matrix, units: Units, workers: Workers) -> None:
        self.points, self.units, self.workers = points, units, workers
        self.n_rows, self.n_units = points.shape[0], len(units.widths)

    def _compute(self, rows: Array | slice) -> Array:
        return self.units(self.points[rows])

    def _in_parallel(
        self, start: int, stop: int, fill: Callable[[slice], Array], width: int, dtype: Any = float
    ) -> Array:
        """Return the `width` columns that `fill` gives for the rows from `start` to `stop`."""
        result = np.empty((stop - start, width), dtype)

        def task(part: slice) -> None:
            result[part] = fill(slice(start + part.start, start + part.stop))

        map_with_blas(self.workers, task, row_chunks(stop - start, self.n_units, CACHE_ITEMS // 2))
        return result

    @functools.cached_property
    def _kept(self) -> Array | None:
        n_doubles = self.n_rows * self.n_units * np.dtype(self.dtype).itemsize // 8
        if n_doubles > KEPT_ITEMS:
            return None
        return self._in_parallel(0, self.n_rows, self._compute, self.n_units, self.dtype)

    def features(self, rows: Array | slice) -> Array:
        """Return the design matrix's rows. Do not write to them."""
        return self._compute(rows) if self._kept is None else self._kept[rows]

    def _penalty(self) -> Array:
        if self.units.is_kernel:
            return self.units.radial.among_centers(self.workers)
        return np.eye(self.n_units)

    def solve(self, problems: list[Problem]) -> list[Solution]:
        _ = self._kept  # before any thread asks for it
        return [self._solve(problem) for problem in problems]

    def _solve(self, problem: Problem) -> Solution:
        # Scaled to a largest weight of 1, since the ridge may be as small as 1e-300.
        ridge = problem.noise.min()
        roots = np.sqrt(ridge / problem.noise)[:, None]
        targets, roots = rounded(problem.targets * roots, self.dtype), rounded(roots, self.dtype)
        gram: Array = np.zeros((self.n_units, self.n_units), self.dtype)
        sums = np.zeros((self.n_units, targets.shape[1]))
        for part in row_chunks(self.n_rows, self.n_units, TEMPORARY_ITEMS):
            weighted = self._in_parallel(
                part.start,
                part.stop,
                lambda rows: self.features(rows) * roots[rows],
                self.n_units,
                self.dtype,
            )
            add_gram(gram, weighted, self.workers)
            sums += weighted.T @ targets[part]
        gram = gram + ridge * self._penalty()
        factor = cholesky(gram, _GRAM_JITTER * gram.diagonal(), self.workers)
        coef = solve(factor, sums)

        def hold_out(n_last: int) -> HeldOut:
            inverse, rounded_coef = (
                rounded(invert_factor(factor), self.dtype),
                rounded(coef, self.dtype),
            )

            def fit_and_doubt(rows: slice) -> Array:
                features = self.features(rows)
                whitened = multiply(features.copy(), inverse)
                doubts = np.einsum("ij,ij->i", whitened, whitened)
                return np.column_stack([features @ rounded_coef, doubts])

            first = self.n_rows - n_last
            both = self._in_parallel(first, self.n_rows, fit_and_doubt, coef.shape[1] + 1)
            outputs, variances, targets = both[:, :-1], ridge * both[:, -1], problem.targets[first:]
            freedoms = (1 - variances / problem.noise[first:]).clip(1e-9)
            return HeldOut(
                outputs=targets - (targets - outputs) / freedoms[:, None],
                variances=(variances / freedoms).clip(0, 1),
            )

        return Solution(coef, hold_out)


class PseudoInverseSolver(RidgeSolver):
    """``pinv(Phi) Y``, by QR: a Gram matrix would square the condition number.

    The noise only weighs the rows, and no row is held out.
    """

    def _solve(self, problem: Problem) -> Solution:
        roots, width = problem.noise[:, None] ** -0.5, self.n_units + problem.targets.shape[1]
        factor = np.empty((0, width))
        for part in row_chunks(self.n_rows, width, max(TEMPORARY_ITEMS, 2 * width**2)):
            rows = np.hstack([self.features(part), problem.targets[part]]) * roots[part]
            factor = linalg.qr(np.vstack([factor, rows]), mode="r")[0][:width]
        coef = linalg.lstsq(factor[:, : self.n_units], factor[:, self.n_units :], _RANK_CUTOFF)[0]

        def outputs(n_last: int) -> HeldOut:
            features = self.features(slice(self.n_rows - n_last, None))
            return HeldOut(outputs=features @ coef, variances=np.zeros(n_last))

        return Solution(coef, outputs)


class LowRankSolver(RidgeSolver):
    """Approximates a unit at every row by m of them (Snelson and Ghahramani, 2006).

    The features are whitened, so that their products give the part of the kernel that these units
    explain. The rest counts as more noise. The weights belong to the whitened features.
    """

    def __init__(self, points: Matrix, units: Units, dtype: type, workers: Workers) -> None:
        super().__init__(points, units, workers)
        self.factor = cholesky(units.radial.among_centers(workers), _KERNEL_JITTER, workers)
        self.dtype, self.whitening = dtype, invert_factor(self.factor)
        _ = self._kept
        self.unexplained = self._in_parallel(0, self.n_rows, self._unexplained, 1)[:, 0]

    def _compute(self, rows: Array | slice) -> Array:
        return rounded(multiply(super()._compute(rows), self.whitening), self.dtype)

    def _unexplained(self, rows: slice) -> Array:
        features = self.features(rows)
        return (1 - np.einsum("ij,ij->i", features, features)).clip(0)[:, None]

    def _penalty(self) -> Array:
        return np.eye(self.n_units)

    def _solve(self, problem: Problem) -> Solution:
        solution = super()._solve(problem._replace(noise=problem.noise + self.unexplained))

        def hold_out(n_last: int) -> HeldOut:
            held = solution.hold_out(n_last)
            return held._replace(
                variances=held.variances + self.unexplained[self.n_rows - n_last :]
            )

        return solution._replace(hold_out=hold_out)
