"""A block: rows in the form that kernels read, with their weights and targets."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._kernels import rows as kernels
from .._kernels.simd import LINE_BYTES
from .._kernels.table import FLOAT32, FLOAT64, SPARSE, Table
from .chunks import CACHE_ITEMS
from .cost import ITEM_NS, ROW_NS, SCATTERED_NS, pass_ns, row_items
from .threads import SERIAL, Workers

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
    is_dense, is_narrow = isinstance(X, np.ndarray), X.dtype.itemsize == 4
    values = _frozen(X if is_dense else X.data)
    return Table(
        storage=SPARSE if not is_dense else FLOAT32 if is_narrow else FLOAT64,
        n_rows=X.shape[0],
        n_features=X.shape[1],
        doubles=_NO_DOUBLES if is_narrow else values,
        singles=values if is_narrow else _NO_SINGLES,
        columns=_NO_COLUMNS if is_dense else _frozen(X.indices.astype(np.int32, copy=False)),
        starts=_NO_STARTS if is_dense else _frozen(X.indptr.astype(np.int64, copy=False)),
    )


def _sorted_copy(X: Matrix, table: Table, workers: Workers) -> Matrix:
    columns, values = np.empty(X.nnz, np.int32), np.empty(X.nnz)
    workers.run(
        lambda start, stop: kernels.sort_columns(
            table, start, stop, np.zeros(kernels.LONGEST_SORTED, np.int32), columns, values
        ),
        table.n_rows,
        pass_ns(table, 10),
    )
    return sparse.csr_array((values, columns, X.indptr.copy()), X.shape)


def _canonical(X: Matrix, workers: Workers) -> Matrix:
    """Return a float64 CSR array with rising columns and no stored zero. `X` is not changed."""
    if type(X) is not sparse.csr_array or X.dtype != np.float64:
        X = sparse.csr_array(X, dtype=np.float64)
    table = as_table(X)
    is_valid, is_rising, has_zero = kernels.inspect_sparse(table)
    if not is_valid or X.indices.dtype != np.int32:  # the table's cast can hide a wrong index
        X = sparse.csr_array(X)
        X.check_format(full_check=True)  # says what is wrong, or drops unused items at the end
        table = as_table(X)
        is_valid, is_rising, has_zero = kernels.inspect_sparse(table)
        if not is_valid:
            raise ValueError("X is a sparse matrix with invalid indices.")
    if is_rising and not has_zero:
        return X
    X = _sorted_copy(X, table, workers)  # scikit-learn's vectorizers leave columns unsorted
    if has_zero or not kernels.inspect_sparse(as_table(X))[1]:
        X.sum_duplicates()
        X.eliminate_zeros()
    return X


def _converted(X: Array, dtype: Any, workers: Workers) -> Array:
    if X.size < CACHE_ITEMS or (X.flags.c_contiguous and X.dtype == dtype):
        return np.ascontiguousarray(X, dtype)
    result = np.empty(X.shape, dtype)

    def copy(start: int, stop: int) -> None:
        result[start:stop] = X[start:stop]

    workers.run(copy, len(X), SCATTERED_NS * X.shape[1])
    return result


def as_matrix(X: Matrix, scale: float = 1.0, workers: Workers = SERIAL) -> Matrix:
    """Return ``X * scale`` as a C-ordered float array or a canonical float64 CSR array."""
    if isinstance(X, np.ndarray):
        narrow = scale == 1 and (X.itemsize <= 2 or X.dtype.char == "f")
        X = _converted(X, np.float32 if narrow else np.float64, workers)
    else:
        X = _canonical(X, workers)
    return X if scale == 1 else X * scale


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
    """Allocate on a cache line: on some CPUs, loads that straddle two halve a tile's speed."""
    padded = np.zeros(size + LINE_BYTES, dtype)
    if size < 2048:  # not worth the microsecond that reading the address takes
        return padded[:size]
    skip = -padded.ctypes.data % LINE_BYTES // padded.itemsize
    return padded[skip : skip + size]


class Block(NamedTuple):
    """Rows that fit in memory."""

    X: Matrix  # (n_rows, n_features)
    table: Table  # the same rows, as kernels take them
    weights: Array  # (n_rows,) how many times each row counts
    codes: Any = None  # (n_rows,) each row's class, as an index into the classes
    targets: Any = None  # (n_rows, n_outputs) what a network's outputs should be
    variances: Any = None  # (n_rows, n_outputs) of the targets among a row's merged duplicates
    screen: Any = None  # the rows quantized, if they are kept; see `nearest.screened`

    @classmethod
    def of(cls, X: Matrix, weights: Array | None = None, **labels: Any) -> Block:
        """`labels` are any of `codes`, `targets` and `variances`."""
        weights = np.ones(X.shape[0]) if weights is None else weights
        return cls(X=X, table=as_table(X), weights=weights, **labels)

    @property
    def labels(self) -> dict[str, Array]:
        """Those of `codes`, `targets` and `variances` that the rows have."""
        fields = {"codes": self.codes, "targets": self.targets, "variances": self.variances}
        return {name: values for name, values in fields.items() if values is not None}

    def take(self, rows: Any) -> Block:
        labels = {name: values[rows] for name, values in self.labels.items()}
        return Block.of(self.X[rows], self.weights[rows], **labels)

    def __reduce__(self) -> Any:  # the table is only a view
        return partial(Block.of, **self.labels), (self.X, self.weights)


def take(values: Any, rows: Any) -> Any:
    """Return some rows of a field that may be absent."""
    return None if values is None else values[rows]


def gather(X: Matrix, rows: Array, workers: Workers) -> Matrix:
    """Return ``X[rows]``, for rows that exist."""
    if not isinstance(X, np.ndarray):
        return X[rows]
    result = np.empty((len(rows), X.shape[1]), X.dtype)
    workers.run(  # `take` writes through a buffer if it has to check the rows
        lambda start, stop: X.take(rows[start:stop], 0, result[start:stop], "clip"),
        len(rows),
        ROW_NS + ITEM_NS * X.shape[1],
    )
    return result


def join(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]

    def joined(field: str) -> Any:
        return stack([getattr(block, field) for block in blocks])

    # A field that only some blocks have is dropped.
    names = set.intersection(*(set(block.labels) for block in blocks))
    return Block.of(joined("X"), joined("weights"), **{name: joined(name) for name in names})


def magnitudes(table: Table, workers: Workers) -> tuple[float, float]:
    """Return the smallest nonzero magnitude, and the largest or NaN."""
    parts = workers.run(
        lambda start, stop: kernels.magnitudes(table, start, stop),
        table.n_rows,
        ITEM_NS / 4 * row_items(table),  # one flat loop, in SIMD lanes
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
    return origin, *kernels.find_middle(table, np.zeros(kernels.MIDDLE_SCRATCH), origin)
