"""Least-squares output weights, and their leave-one-out outputs in closed form.

Large products go through SciPy's BLAS, like the factorisations: NumPy has a thread pool
of its own, and the two slow each other down when they alternate.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from .._core.block import Array, Block, as_table
from .._core.source import Source
from .._core.threads import Workers
from ._units import HiddenLayer, Units, chunks

_CHUNK_ITEMS = 2**23
_RANK_CUTOFF = 1e-11  # of the pseudo-inverse: smaller singular values are noise
_KERNEL_JITTER = 1e-13
_GRAM_JITTER = 1e-11  # far above the sums' rounding, which would otherwise steer wide units


def dot(a: Array, b: Array) -> Array:
    """Return ``a @ b`` in C order, copying neither if it is contiguous in any order."""
    left, flip_left = (b.T, False) if b.flags.c_contiguous else (b, True)
    right, flip_right = (a.T, False) if a.flags.c_contiguous else (a, True)
    return blas.dgemm(1.0, left, right, trans_a=flip_left, trans_b=flip_right).T


def _cholesky(matrix: Array, jitter: float) -> Array:
    """Factor a Fortran-ordered symmetric matrix in place. Only the lower triangle is valid.

    Rounding can make it indefinite; the untouched upper triangle allows another try.
    """
    diagonal = matrix.diagonal().copy()
    for growth in (1, 1e3, 1e6, 1e9):
        np.fill_diagonal(matrix, diagonal * (1 + growth * jitter) + 1e-100)
        factor, info = lapack.dpotrf(matrix, lower=True, overwrite_a=True, clean=False)
        if not info:
            return factor
        matrix = _mirror(matrix.T).T
    raise ValueError("The output weights cannot be solved for. Raise alpha.")


def _mirror(matrix: Array) -> Array:
    """Copy the lower triangle over the upper one."""
    for row in range(len(matrix) - 1):
        matrix[row, row + 1 :] = matrix[row + 1 :, row]
    return matrix


def kernel_ridge(
    rows: Block, units: Units, alpha: float, n_scored: int, workers: Workers
) -> tuple[Array, Array]:
    """Solve for one unit at each row. Also return the last rows' leave-one-out outputs."""
    kernel = HiddenLayer(units)(rows.table, workers).T
    np.fill_diagonal(kernel, 1 + alpha / rows.weights.clip(1e-100))
    factor = _cholesky(kernel, _KERNEL_JITTER)
    coef = lapack.dpotrs(factor, rows.targets, lower=True)[0]
    # The trailing block of the inverse depends only on the trailing block of the factor.
    last = slice(-n_scored, None)
    inverse = lapack.dtrtri(factor[last, last], lower=True, overwrite_c=True)[0]
    squares = np.square(inverse, out=inverse)
    precisions = blas.dtrmv(squares, np.ones(len(squares)), lower=True, trans=1)
    return coef, rows.targets[last] - coef[last] / precisions[:, None]


class Problem(NamedTuple):
    """Weighted least squares over a source. `prepare` maps its blocks to the units' space."""

    source: Source
    prepare: Any
    n_outputs: int

    @classmethod
    def on(cls, rows: Block) -> "Problem":
        return cls(Source.of(rows), None, rows.targets.shape[1])


def _weighted_chunks(
    block: Block, prepare: Any, units: Units, workers: Workers
) -> Iterator[tuple[Array, Array]]:
    layer, row_size = HiddenLayer(units), max(len(units.centers), 64)
    parts = list(chunks(block.table.n_rows, row_size, _CHUNK_ITEMS))
    for part in workers.progress(parts, "Solving" * (len(parts) > 1)):
        rows = block.take(part)
        rows = prepare(rows) if prepare else rows
        activations, roots = layer(rows.table, workers), np.sqrt(rows.weights)[:, None]
        activations *= roots
        yield activations, rows.targets * roots


def _normal_equations(
    block: Block, prepare: Any, units: Units, n_outputs: int, workers: Workers
) -> Array:
    """Return the Gram matrix's lower triangle, with the right-hand sides beside it."""
    n_units = len(units.centers)
    system = np.zeros((n_units, n_units + n_outputs), order="F")
    gram = system[:, :n_units]
    for activations, targets in _weighted_chunks(block, prepare, units, workers):
        blas.dsyrk(1.0, activations.T, beta=1.0, c=gram, lower=True, overwrite_c=True)
        system[:, n_units:] += dot(activations.T, targets)
    return system


def ridge(
    problem: Problem, units: Units, alpha: float, scored: Block, workers: Workers
) -> tuple[Array, Array]:
    """Solve for any units. Also return the leave-one-out outputs of the `scored` rows.

    Units that form a kernel are penalised by its norm, as in `kernel_ridge`. Others are
    penalised by their squared weights.
    """
    source, prepare, n_outputs = problem
    system = source.reduce(_normal_equations, np.add, prepare, units, n_outputs, workers)
    layer, n_units = HiddenLayer(units), len(units.centers)
    gram = _mirror(np.array(system[:, :n_units], order="F", copy=None))
    if units.is_kernel:
        for part in chunks(n_units, n_units, _CHUNK_ITEMS):
            gram.T[part] += alpha * layer(as_table(units.centers[part]), workers)
    else:
        gram[np.diag_indices(n_units)] += alpha
    factor = _cholesky(gram, _GRAM_JITTER)
    coef = lapack.dpotrs(factor, system[:, n_units:], lower=True)[0]
    activations = layer(scored.table, workers)
    residuals = scored.targets - dot(activations, coef)
    whitened = blas.dtrsm(1.0, factor, activations.T, lower=True, overwrite_b=True)
    leverages = scored.weights * np.einsum("ij,ij->j", whitened, whitened)
    return coef, scored.targets - residuals / (1 - leverages).clip(1e-9)[:, None]


def _stack_factors(upper: Array, lower: Array) -> Array:
    return linalg.qr(np.vstack([upper, lower]), mode="r")[0][: upper.shape[1]]


def _triangular_factor(
    block: Block, prepare: Any, units: Units, n_outputs: int, workers: Workers
) -> Array:
    factor = np.empty((0, len(units.centers) + n_outputs))
    for pair in _weighted_chunks(block, prepare, units, workers):
        factor = _stack_factors(factor, np.hstack(pair))
    return factor


def pseudo_inverse(problem: Problem, units: Units, workers: Workers) -> Array:
    """Return ``pinv(Phi) Y``, by QR: a Gram matrix would square the condition number."""
    source, prepare, n_outputs = problem
    factor = source.reduce(_triangular_factor, _stack_factors, prepare, units, n_outputs, workers)
    return linalg.lstsq(factor[:, :-n_outputs], factor[:, -n_outputs:], _RANK_CUTOFF)[0]
