"""Take rows and columns from whatever a user passes as `X`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import indexable

from .._core import parameters as rules
from .._core.block import Array, Matrix
from .._core.validation import is_dask
from .._indexing import take
from .._tables import as_table, column_names


def sample_rows(subsample: int | None, X: Any, y: Any = None) -> tuple[Any, Any]:
    """Return at most `subsample` rows and their targets, in memory and the same every time."""
    (rules.NONE | rules.integer(1)).check("subsample", subsample)
    arrays = [array for array in indexable(X, y) if array is not None]
    n_rows = X.shape[0] if sparse.issparse(X) else len(X)
    if subsample is not None and n_rows > subsample:
        rows = np.random.default_rng(0).choice(n_rows, subsample, replace=False)
        arrays = [take(array, rows) for array in arrays]
    arrays = [array.compute() if is_dask(array) else array for array in arrays]
    return arrays[0], None if y is None else arrays[1]


def open_table(X: Any) -> Any:
    """Return `X` as a frame, an array or a CSR array, or None if it has no columns, like texts."""
    if sparse.issparse(X):
        return sparse.csr_array(X)
    n_dimensions = len(X.shape) if hasattr(X, "shape") else 1 + np.ndim(X[0])
    return as_table(X) if n_dimensions == 2 else None


def table_names(table: Any) -> list[str]:
    is_unnamed = sparse.issparse(table) or isinstance(table, np.ndarray)
    return unnamed_columns(table.shape[1]) if is_unnamed else column_names(table)


def unnamed_columns(n_columns: int) -> list[str]:
    return [f"Feature {position}" for position in range(n_columns)]


def find_columns(features: Any, names: list[str]) -> list[int]:
    """Return the positions of columns that are given by name or by position."""
    rules.ARRAY.check("features", features)
    if not len(features):
        raise ValueError("features names no column.")
    positions = [names.index(name) if name in names else name for name in features]
    if unknown := [at for at in positions if at not in range(len(names))]:
        raise ValueError(f"features has {unknown}, which are not among the {len(names)} columns.")
    return list(map(int, positions))


def one_hot(codes: Array, n_codes: int) -> Matrix:
    """Return a sparse flag for each code. A NaN sets none."""
    rows = np.flatnonzero(codes >= 0)
    places = rows, codes[rows].astype(int)
    return sparse.csr_array((np.ones(len(rows)), places), (len(codes), n_codes))


@contextmanager
def ignoring_names() -> Iterator[None]:
    """Let estimators that were fitted on a frame take centres and grids, which are arrays."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        yield
