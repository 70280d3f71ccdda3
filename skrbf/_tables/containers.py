"""Take the cells out of pandas, polars and Arrow tables, arrays and lists of rows."""

import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from .._core.chunks import CACHE_ITEMS, row_chunks
from .._core.validation import EXACT_INTEGERS

Order = Literal["C", "F"]

# Up to here, reading cell by cell beats making an array for each column.
_FEW_ROWS = 16


class RawColumn(NamedTuple):
    """The cells of one column, free of their library.

    Numbers, datetimes and durations come as an array with one entry for each row.
    Anything else comes as a list of Python objects and each row's position in it, so
    that a value is interpreted once however often it occurs.
    """

    values: Any
    positions: NDArray[np.integer] | None = None  # (n_rows,), -1 for a missing cell
    is_categorical: bool = False  # by its dtype
    is_ordered: bool = False  # then `values` holds every declared level, in order

    def factorized(self) -> RawColumn:
        """Return the same cells in the form of a list and positions."""
        if self.positions is not None:
            return self
        distinct = np.unique(self.values)
        # `tolist` would turn nanoseconds into bare integers.
        values = list(distinct) if distinct.dtype.kind in "mM" else distinct.tolist()
        return self._replace(values=values, positions=distinct.searchsorted(self.values))

    def plain(self) -> RawColumn:
        """Forget a categorical dtype, and with it the declared levels that no row holds."""
        if not self.is_categorical:
            return self
        is_used = np.zeros(len(self.values) + 1, bool)
        is_used[self.positions] = True
        values = [value if is_used[at] else None for at, value in enumerate(self.values)]
        return RawColumn(values, self.positions)


def _is(X: Any, library: str, *classes: str) -> bool:
    """Test the class of `X` without importing a library that the user has not."""
    module = sys.modules.get(library)
    return module is not None and any(isinstance(X, getattr(module, name)) for name in classes)


def as_table(X: Any) -> Any:
    """Return `X` as a frame or a 2-D array, with at least one cell."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind != "c":
        return X
    if (
        _is(X, "pandas", "DataFrame")
        or _is(X, "polars", "DataFrame")
        or _is(X, "pyarrow", "Table", "RecordBatch")
    ):
        if 0 in X.shape:
            raise ValueError(f"X needs a row and a column, got shape {X.shape}.")
        return X
    if _is(X, "dask.dataframe", "DataFrame") or _is(X, "polars", "LazyFrame"):
        raise ValueError(
            "X is a lazy frame, which would have to be loaded whole. Load it, or a part of "
            "it, with `.compute()` (Dask) or `.collect()` (polars)."
        )
    if np.ma.is_masked(X):
        X = np.where(X.mask, None, X.data)
    # NumPy would turn the numbers of a mixed list into strings.
    dtype = object if isinstance(X, list | tuple) else None
    return check_array(X, dtype=dtype, ensure_all_finite=False, input_name="X")


def column_names(table: Any) -> list[str]:
    if isinstance(table, np.ndarray):
        return [f"x{index}" for index in range(table.shape[1])]
    if _is(table, "pandas", "DataFrame"):
        return list(map(str, table.columns.tolist()))
    return table.columns if _is(table, "polars", "DataFrame") else table.column_names


def numeric_array(table: Any, order: Order) -> NDArray | None:
    """Return the table as one array, if all its dtypes are those of numbers."""
    if isinstance(table, np.ndarray):
        return table if table.dtype.kind in "biuf" else None
    if _is(table, "pandas", "DataFrame"):
        dtypes = set(table.dtypes.to_numpy())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return _from_numeric_frame(table, order)
    elif _is(table, "polars", "DataFrame") and all(t.is_numeric() for t in set(table.dtypes)):
        return table.cast(float).to_numpy(order="c" if order == "C" else "fortran")
    return None


def _from_numeric_frame(frame: Any, order: Order) -> NDArray[np.float64]:
    if order == "F":  # as pandas stores it
        return frame.to_numpy(np.float64)
    array = np.empty(frame.shape)
    for rows, block in row_blocks(frame):  # or there would be a whole second copy on the way
        array[rows] = block.to_numpy(np.float64)
    return array


def row_blocks(table: Any) -> Iterator[tuple[slice, Any]]:
    """Yield a table in parts of a few megabytes, each with its place."""
    chunks = row_chunks(len(table), table.shape[1], CACHE_ITEMS)
    for rows in chunks:
        yield rows, table if len(chunks) == 1 else getattr(table, "iloc", table)[rows]


def few_rows(table: Any) -> list[list[Any]] | None:
    """Return a short table as rows of Python objects, where that is quick and exact."""
    if len(table) > _FEW_ROWS:
        return None
    if isinstance(table, np.ndarray):
        return table.tolist() if table.dtype.kind in "OU" else None
    return table.to_numpy(dtype=object).tolist() if _is(table, "pandas", "DataFrame") else None


def raw_columns(table: Any) -> Iterator[RawColumn]:
    if isinstance(table, np.ndarray):
        return map(_from_numpy, table.T)
    if _is(table, "pandas", "DataFrame"):
        return (_from_pandas(series) for _, series in table.items())
    if _is(table, "polars", "DataFrame"):
        return map(_from_polars, table.get_columns())
    return map(_from_arrow, table.columns)


def _from_objects(cells: Any) -> RawColumn:
    position: dict[Any, int] = defaultdict(itertools.count().__next__)
    try:
        positions = np.fromiter(map(position.__getitem__, cells), np.intp, len(cells))
    except TypeError:  # a list or a dict in a cell
        return RawColumn(list(cells), np.arange(len(cells)))
    return RawColumn(list(position), positions)


def _from_numpy(array: NDArray) -> RawColumn:
    if array.dtype.kind in "biufmM":
        return RawColumn(array)
    return _from_objects(array if array.dtype == object else array.tolist())


def _are_exact(floats: NDArray) -> bool:
    """Tell whether nullable integers survived their conversion to floats."""
    return not (np.abs(floats) >= EXACT_INTEGERS).any()


def _from_pandas(series: Any) -> RawColumn:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _from_numpy(series.to_numpy())
    if _is(dtype, "pandas", "ArrowDtype"):
        return _from_arrow(sys.modules["pyarrow"].array(series))
    if _is(dtype, "pandas", "CategoricalDtype"):
        return RawColumn(dtype.categories.tolist(), series.array.codes, True, bool(dtype.ordered))
    if _is(dtype, "pandas", "DatetimeTZDtype"):
        return RawColumn(series.array.tz_convert(None).to_numpy())
    if dtype.kind in "biuf":
        floats = series.to_numpy(dtype=float, na_value=np.nan)
        if _are_exact(floats):
            return RawColumn(floats)
    positions, distinct = series.array.factorize()
    return RawColumn(distinct.tolist(), positions)


def _from_polars(series: Any) -> RawColumn:
    polars, dtype = sys.modules["polars"], series.dtype
    if dtype.is_numeric() or dtype == polars.Boolean:
        floats = series.cast(polars.Float64).to_numpy()
        if dtype.is_float() or _are_exact(floats):
            return RawColumn(floats)
    elif dtype in (polars.Date, polars.Datetime, polars.Duration):
        return RawColumn(series.to_numpy())
    elif dtype in (polars.String, polars.Categorical, polars.Enum):
        is_categorical, is_ordered = dtype != polars.String, dtype == polars.Enum
        if not is_ordered:
            series = series.cast(polars.String)
            if len(series) <= _FEW_ROWS:
                return _from_objects(series.to_list())._replace(is_categorical=is_categorical)
            series = series.cast(polars.Enum(series.unique().drop_nulls()))
        positions = series.to_physical().cast(polars.Int64).fill_null(-1).to_numpy()
        return RawColumn(series.dtype.categories.to_list(), positions, is_categorical, is_ordered)
    return _from_objects(series.to_list())


def _from_arrow(array: Any) -> RawColumn:
    types, dtype = sys.modules["pyarrow"].types, array.type
    is_dictionary = types.is_dictionary(dtype)
    if is_dictionary or types.is_string(dtype) or types.is_large_string(dtype):
        array = array.dictionary_encode()
        if _is(array, "pyarrow", "ChunkedArray"):
            array = array.combine_chunks()
        positions = array.indices.cast("int64").fill_null(-1).to_numpy()
        is_ordered = is_dictionary and dtype.ordered
        return RawColumn(array.dictionary.to_pylist(), positions, is_dictionary, is_ordered)
    values = array.to_numpy(zero_copy_only=False)
    if types.is_integer(dtype) and not _are_exact(values):
        return _from_objects(array.to_pylist())
    return _from_numpy(values)
