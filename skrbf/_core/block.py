"""A block: rows in the form that kernels read, with their weights and targets."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._kernels import rows as kernels
from .._kernels.simd import LINE_BYTES
from .._kernels.table import DOUBLE, SINGLE, SPARSE, Table
from .threads import Workers

Array = NDArray[Any]
Matrix = Any  # a 2-D array or a CSR array


def _frozen(array: Array) -> Array:
    flat = array.ravel()
    flat.setflags(write=False)  # one kernel signature then serves memory maps too
    return flat


_NO_DOUBLES, _NO_SINGLES, _NO_COLUMNS, _NO_STARTS = (
    _frozen(np.empty(0, dtype)) for dtype in ("f8", "f4", "i4", "i8")
)


def as_table(X: Matrix) -> Table:
    """View a matrix in the form that `as_matrix` returns as a kernel argument."""
    n_rows, n_features = X.shape
    if not isinstance(X, np.ndarray):
        columns = _frozen(X.indices.astype(np.int32, copy=False))
        starts = _frozen(X.indptr.astype(np.int64, copy=False))
        fields = _frozen(X.data), _NO_SINGLES, columns, starts
        return Table(SPARSE, n_rows, n_features, *fields)
    if X.itemsize == 4:
        fields = _NO_DOUBLES, _frozen(X), _NO_COLUMNS, _NO_STARTS
        return Table(SINGLE, n_rows, n_features, *fields)
    fields = _frozen(X), _NO_SINGLES, _NO_COLUMNS, _NO_STARTS
    return Table(DOUBLE, n_rows, n_features, *fields)


def as_matrix(X: Matrix, unit: float = 1.0) -> Matrix:
    """Return ``X * unit`` as a C-ordered float array or a canonical float64 CSR array."""
    if isinstance(X, np.ndarray):
        narrow = unit == 1 and (X.itemsize <= 2 or X.dtype.char == "f")
        X = np.ascontiguousarray(X, np.float32 if narrow else np.float64)
    else:
        X = sparse.csr_array(X, dtype=np.float64)
        X.check_format(full_check=True)  # kernels trust the indices
        if not (X.has_canonical_format and X.data.all()):
            X = X.copy()
            X.sum_duplicates()
            X.eliminate_zeros()
    return X if unit == 1 else X * unit


def dense(X: Matrix) -> Array:
    """Return a few rows as a C-ordered float64 array."""
    return np.ascontiguousarray(X if isinstance(X, np.ndarray) else X.toarray(), float)


def stack(parts: list[Matrix]) -> Matrix:
    """Join matrices row-wise. The result is sparse if any part is."""
    if len(parts) == 1:
        return parts[0]
    if any(sparse.issparse(part) for part in parts):
        return as_matrix(sparse.vstack([sparse.csr_array(part) for part in parts]))
    return np.concatenate(parts)


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def aligned_zeros(size: int, dtype: Any) -> Array:
    """Allocate on a cache line: tiles run at half speed on loads that straddle two."""
    padded = np.zeros(size + LINE_BYTES, dtype)
    if size < 2048:  # not worth the microsecond that reading the address takes
        return padded[:size]
    skip = -padded.ctypes.data % LINE_BYTES // padded.itemsize
    return padded[skip : skip + size]


def row_items(table: Table) -> float:
    """Return the mean number of stored items in a row, for estimates of cost."""
    return 1 + (len(table.doubles) + len(table.singles)) / max(table.n_rows, 1)


class Block(NamedTuple):
    """Rows that fit in memory."""

    X: Matrix
    table: Table
    weights: Array
    y: Any = None  # class codes, or targets of shape (n_rows, n_outputs)
    screen: Any = None  # see `nearest.screened`

    @classmethod
    def of(cls, X: Matrix, weights: Array | None = None, y: Any = None) -> "Block":
        return cls(X, as_table(X), np.ones(X.shape[0]) if weights is None else weights, y)

    def take(self, rows: Any) -> "Block":
        y = None if self.y is None else self.y[rows]
        return Block.of(self.X[rows], self.weights[rows], y)

    def __reduce__(self) -> Any:
        return Block.of, (self.X, self.weights, self.y)  # the table is only a view


def join(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    return Block.of(
        stack([block.X for block in blocks]),
        np.concatenate([block.weights for block in blocks]),
        None if blocks[0].y is None else np.concatenate([block.y for block in blocks]),
    )


def magnitudes(table: Table, workers: Workers) -> tuple[float, float]:
    """Return the smallest nonzero magnitude, and the largest or NaN."""
    parts = workers.run(
        lambda start, stop: kernels.magnitudes(table, start, stop),
        table.n_rows,
        0.2 * row_items(table),
    )
    return widest(parts)


def widest(magnitudes: list[tuple[float, float]]) -> tuple[float, float]:
    if len(magnitudes) == 1:
        return magnitudes[0]
    least, most = np.array(magnitudes).T
    return float(least.min()), float(most.max())


def find_middle(table: Table) -> tuple[Array, float, float]:
    """Return a point amid dense rows, and the distances of a typical and a far one from it."""
    origin = np.empty(table.n_features)
    return origin, *kernels.find_middle(table, np.empty(64), origin)
