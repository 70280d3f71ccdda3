"""Read the columns of any table as numbers or strings."""

import datetime as dt
import functools
import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array


def split_columns(X: Any) -> tuple[list[str], Sequence[Any]]:
    """Return the names and the columns of a table, each column in its own dtype."""
    is_pandas = hasattr(X, "iloc") and X.ndim == 2
    if is_pandas or hasattr(X, "get_columns"):
        if 0 in X.shape:
            raise ValueError(f"X needs a row and a column, got shape {X.shape}.")
        columns = [column for _, column in X.items()] if is_pandas else X.get_columns()
        return [str(name) for name in X.columns], columns
    # NumPy would turn the numbers of a mixed list into strings.
    dtype = object if isinstance(X, list | tuple) else None
    X = check_array(X, dtype=dtype, ensure_all_finite=False, input_name="X")
    return [f"x{j}" for j in range(X.shape[1])], list(X.T)


def read_column(column: Any, name: str, *, as_text: bool = False) -> tuple[str, NDArray]:
    """Return a column's kind, and its cells as numbers or strings, NaN if missing.

    The kind depends on the cells and not on their dtype, so a column may change its
    container, width or time unit between fit and transform.
    """
    array = column if isinstance(column, np.ndarray) else column.to_numpy()
    if array.ndim != 1 or array.dtype.kind == "c":
        raise ValueError(f"Column {name!r} has the unsupported dtype {column.dtype}.")

    if array.dtype.kind in "mM":
        kind = "date" if array.dtype.kind == "M" else "duration"
        values = _seconds(array)
    elif array.dtype.kind in "biuf" and not (abs(array.astype(float)) >= 2**53).any():
        kind, values = "number", array.astype(float)
    else:
        # Python's integers stay exact where float64 would merge them.
        cells = column.tolist() if column is array else column.to_list()
        kinds, cells = zip(*map(_read_cell, cells), strict=True)
        kind, *others = set(kinds) - {"empty"} or {"empty"}
        kind, values = "mixed" if others else kind, np.array(cells, dtype=object)

    present = values == values
    if not present.any():
        return "empty", np.full(len(values), np.nan)
    if as_text or kind == "mixed":
        values = values.astype(object)
        values[present] = [
            cell if isinstance(cell, str) else str(cell).removesuffix(".0")
            for cell in values[present]
        ]
        return "mixed", values
    if kind == "number" and (abs(values[present]) == np.inf).any():
        raise ValueError(f"Column {name!r} contains infinity.")
    return kind, values


PARSERS: dict[str, Callable[[str], Any]] = {
    "number as text": float,
    "date as text": lambda text: _read_cell(dt.datetime.fromisoformat(text.strip()))[1],
}


def parse_text(values: NDArray, kind: str) -> NDArray[np.float64]:
    """Read the strings among `values` as numbers or dates, NaN where that fails."""

    @functools.cache
    def parse(cell: Any) -> float:
        try:
            number = float(PARSERS[kind](cell) if isinstance(cell, str) else cell)
        except ValueError:
            return np.nan
        return number if math.isfinite(number) else np.nan

    return np.array(list(map(parse, values.tolist())), float)


def _read_cell(cell: Any) -> tuple[str, float | str]:
    """Return the kind of one cell, and its value as a number or a string."""
    if isinstance(cell, str):
        return "text", str(cell)
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return "empty", np.nan
    value: float
    if isinstance(cell, dt.datetime):
        kind, value = "date", cell.replace(tzinfo=cell.tzinfo or dt.UTC).timestamp()
    elif isinstance(cell, dt.date | np.datetime64):
        kind, value = "date", float(_seconds(np.datetime64(cell)))
    elif isinstance(cell, dt.timedelta):
        kind, value = "duration", cell.total_seconds()
    elif isinstance(cell, np.timedelta64):
        kind, value = "duration", float(_seconds(cell))
    elif isinstance(cell, dt.time):
        minutes = 60 * cell.hour + cell.minute
        kind, value = "time", 60 * minutes + cell.second + cell.microsecond / 1e6
    elif isinstance(cell, Integral | np.bool_):
        kind, value = "number", int(cell)
    elif isinstance(cell, Real | Decimal):
        kind, value = "number", float(cell)
    else:
        return "text", str(cell)
    return (kind, value) if value == value else ("empty", np.nan)


def _seconds(times: Any) -> Any:
    """Convert NumPy durations, or dates counted from 1970, to seconds."""
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "s")
    return times / np.timedelta64(1, "s")
