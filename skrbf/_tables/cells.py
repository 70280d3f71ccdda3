"""Tell what one cell holds, whatever its Python type."""

import datetime as dt
from decimal import Decimal
from numbers import Complex, Integral, Real
from typing import Any

import numpy as np

EPOCH = dt.datetime(1970, 1, 1)
TIME_KINDS = {"M": "date", "m": "duration"}  # by the kind of a NumPy dtype

_NUMPY_EPOCH, _SECOND = np.datetime64(0, "s"), np.timedelta64(1, "s")
_FIRST_SECOND = (dt.datetime.min - EPOCH).total_seconds()
_LAST_SECOND = (dt.datetime.max - EPOCH).total_seconds() - 1
_EMPTY = ("empty", np.nan)


def classify(cell: Any) -> tuple[str, Any]:
    """Return a cell's kind and its value.

    The kinds are "empty", "text" and "number", and "date", "duration" and "time", whose
    values are seconds. Objects of any other type count as their text.
    """
    if isinstance(cell, str):
        return "text", str(cell)
    if isinstance(cell, float | int):
        return ("number", cell) if cell == cell else _EMPTY
    pandas_type = type(cell).__name__
    if cell is None or pandas_type in ("NAType", "NaTType"):
        return _EMPTY
    if pandas_type == "Period":
        return classify(cell.start_time)
    if pandas_type in ("Timestamp", "Timedelta"):  # which keep their nanoseconds
        return classify(cell.to_numpy())

    value: Any
    if isinstance(cell, np.datetime64 | np.timedelta64):
        kind, value = TIME_KINDS[cell.dtype.kind], float(seconds(cell))
    elif isinstance(cell, dt.datetime):
        kind, value = "date", moment_seconds(cell)
    elif isinstance(cell, dt.date):
        kind, value = "date", (cell - EPOCH.date()).total_seconds()
    elif isinstance(cell, dt.timedelta):
        kind, value = "duration", cell.total_seconds()
    elif isinstance(cell, dt.time):
        kind, value = "time", clock_seconds(cell)
    elif isinstance(cell, Integral | np.bool_):
        kind, value = "number", bool(cell) if isinstance(cell, np.bool_) else int(cell)
    elif isinstance(cell, Real | Decimal):
        kind, value = "number", float(cell)
    elif isinstance(cell, Complex):
        kind, value = "complex", abs(cell)
    else:
        return "text", str(cell)
    return (kind, value) if value == value else _EMPTY


def moment_seconds(moment: dt.datetime) -> float:
    """Return the seconds since 1970. A naive datetime counts as UTC."""
    return moment.timestamp() if moment.tzinfo else (moment - EPOCH).total_seconds()


def clock_seconds(time: dt.time) -> float:
    return 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6


def seconds(times: Any) -> Any:
    """Convert NumPy durations, or dates counted from 1970, to seconds."""
    return (times - _NUMPY_EPOCH if times.dtype.kind == "M" else times) / _SECOND


def from_seconds(kind: str, value: float) -> dt.datetime | dt.timedelta | dt.time:
    """Undo `classify` for a date (which comes back naive, in UTC), a duration or a time."""
    if kind == "duration":
        return dt.timedelta(seconds=value)
    # Rounding can push a sentinel such as 9999-12-31 past the end of the calendar.
    span = dt.timedelta(seconds=min(max(value, _FIRST_SECOND), _LAST_SECOND))
    return EPOCH + span if kind == "date" else (EPOCH + span).time()
