"""Dense linear algebra in blocks on our own threads, each block through single-threaded BLAS.

The blocks do not depend on the number of threads, so neither do the results. Matrices are
C-ordered, or slices of such, and all float64 or all float32. Of a symmetric or triangular one only
the lower triangle is read. Call these functions inside `serial_blas`.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from .block import Array
from .chunks import slices
from .limits import serial_blas
from .threads import Workers

BLOCK = 256  # large enough for BLAS to run at full speed, small enough to keep threads fed
_JITTERS = 1e-13, 1e-10, 1e-7, 1e-4  # relative; rounding can make a kernel matrix indefinite
_LAPACK_ROUTINES = "potrf", "potri", "trtri"
_PRECISIONS = {np.float64: ("d", ctypes.c_double), np.float32: ("s", ctypes.c_float)}


@functools.cache
def _routine(name: str) -> Any:
    # SciPy's Python wrappers would hold the GIL, and copy every slice.
    library = "lapack" if name[1:] in _LAPACK_ROUTINES else "blas"
    return ctypes.CFUNCTYPE(None)(
        get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    )


def _call(name: str, *arguments: Any) -> None:
    """Call a Fortran routine. It sees each matrix transposed, followed by its row stride."""
    (dtype,) = {each.dtype for each in arguments if isinstance(each, np.ndarray)}
    prefix, scalar = _PRECISIONS[dtype.type]
    pointers: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            assert argument.strides[1] == dtype.itemsize or argument.shape[1] < 2
            stride = max(argument.strides[0] // dtype.itemsize, argument.shape[1], 1)
            pointers += ctypes.c_void_p(argument.ctypes.data), ctypes.byref(ctypes.c_int(stride))
        elif isinstance(argument, int):
            pointers.append(ctypes.byref(ctypes.c_int(argument)))
        elif isinstance(argument, float):
            pointers.append(ctypes.byref(scalar(argument)))
        else:
            pointers.append(argument)
    _routine(prefix + name)(*pointers)


def _lapack(name: str, matrix: Array, *flags: bytes) -> None:
    status = ctypes.c_int()
    _call(name, b"U", *flags, len(matrix), matrix, ctypes.byref(status))
    if status.value:
        raise np.linalg.LinAlgError("The output weights cannot be solved for. Raise alpha.")


def map_with_blas[T](
    workers: Workers, task: Callable[[Any], T], items: Any, label: str = ""
) -> list[T]:
    """Like `Workers.map`, for tasks that call BLAS, whose limit may be per thread."""
    return workers.map(serial_blas()(task) if len(items) > 1 else task, items, label)


def subtract_outer(matrix: Array, rows: Array) -> None:
    """Subtract ``rows @ rows.T`` from the lower triangle of `matrix`."""
    _call("syrk", b"U", b"T", len(matrix), rows.shape[1], -1.0, rows, 1.0, matrix)


def add_gram(matrix: Array, rows: Array, workers: Workers) -> None:
    """Add ``rows.T @ rows`` to the lower triangle of `matrix`."""

    def add(band: slice) -> None:
        own, before, size = rows[:, band], rows[:, : band.start], band.stop - band.start
        _call("syrk", b"U", b"N", size, len(rows), 1.0, own, 1.0, matrix[band, band])
        _call("gemm", b"N", b"T", band.start, size, len(rows), 1.0, before, own, 1.0, matrix[band])

    map_with_blas(workers, add, slices(len(matrix), BLOCK // 2)[::-1])  # the longest first


def divide(rows: Array, factor: Array, *, transpose: bool = False) -> Array:
    """Replace each row v by ``inv(factor) @ v``, or with `transpose` by ``inv(factor.T) @ v``."""
    flag = b"N" if transpose else b"T"
    _call("trsm", b"L", b"U", flag, b"N", len(factor), len(rows), 1.0, factor, rows)
    return rows


def invert_factor(factor: Array) -> Array:
    """Return the inverse of a triangular matrix, for `multiply`."""
    inverse = np.tril(factor)
    _lapack("trtri", inverse, b"N")
    return inverse


def multiply(rows: Array, triangle: Array) -> Array:
    """Replace each row v by ``triangle @ v``. For many rows it is twice as fast as `divide`."""
    _call("trmm", b"L", b"U", b"T", b"N", len(triangle), len(rows), 1.0, triangle, rows)
    return rows


def _factor_in_place(matrix: Array, workers: Workers) -> None:
    bands = slices(len(matrix), BLOCK)
    for at, own in enumerate(bands):
        done, size = matrix[own, : own.start], own.stop - own.start

        def update(band: slice, own: slice = own, done: Array = done, size: int = size) -> None:
            block, left = matrix[band, own], matrix[band, : own.start]
            if band == own:
                subtract_outer(block, done)
                _lapack("potrf", block)
            else:
                _call("gemm", b"T", b"N", size, len(block), own.start, -1.0, done, left, 1.0, block)

        def finish(band: slice, own: slice = own) -> None:
            divide(matrix[band, own], matrix[own, own])

        map_with_blas(workers, update, bands[at:])
        map_with_blas(workers, finish, bands[at + 1 :])


def cholesky(matrix: Array, added: Array | float, workers: Workers) -> Array:
    """Return the lower Cholesky factor of `matrix`, with `added` on its diagonal."""
    factor, diagonal = np.empty(matrix.shape, matrix.dtype), matrix.diagonal() + added

    def copy(band: slice) -> None:
        factor[band, : band.stop] = matrix[band, : band.stop]

    for jitter in _JITTERS:
        workers.map(copy, slices(len(matrix), 2 * BLOCK))
        np.fill_diagonal(factor, diagonal * (1 + jitter) + 1e-100)
        try:
            _factor_in_place(factor, workers)
            break
        except np.linalg.LinAlgError:
            if jitter == _JITTERS[-1]:
                raise
    return factor


def solve(factor: Array, columns: Array) -> Array:
    """Return ``inv(factor @ factor.T) @ columns``."""
    rows = divide(np.array(columns.T, factor.dtype, order="C"), factor)
    return divide(rows, factor, transpose=True).T.astype(float, copy=False)


def invert(matrix: Array) -> Array:
    """Return the whole inverse of a small positive definite matrix, which is overwritten."""
    _lapack("potrf", matrix)
    _lapack("potri", matrix)
    return np.where(np.tri(len(matrix), dtype=bool), matrix, matrix.T)


def inverse_diagonal(factor: Array, n_last: int, workers: Workers) -> Array:
    """Return the last entries on the diagonal of ``inv(factor @ factor.T)``.

    They depend only on the factor's trailing block, so few of them are cheap.
    """
    trailing = factor[len(factor) - n_last :, len(factor) - n_last :]

    def entries(band: slice) -> Array:
        rest = trailing[band.start :, band.start :]
        columns = divide(np.eye(band.stop - band.start, len(rest), dtype=rest.dtype), rest)
        return np.einsum("ij,ij->i", columns, columns)

    return np.concatenate([[], *map_with_blas(workers, entries, slices(n_last, BLOCK))])
