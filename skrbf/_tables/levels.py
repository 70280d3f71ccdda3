"""The levels of a category: what counts as one level, and what as another spelling of it."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from .cells import classify, from_seconds
from .spelling import BOOLEANS, parse_standard, tidy

Level = str | float

_SIGNIFICANT_DIGITS = 14  # of float64's 16, so that 0.1 + 0.2 is 0.3
_LARGEST_SINGLE = float(np.finfo(np.float32).max)


def as_level(cell: Any) -> Level:
    """Return a cell as text or a number, which can be saved and sorted."""
    kind, value = classify(cell)
    if kind == "text":  # an accent may be stored with its letter or after it
        return unicodedata.normalize("NFC", value)
    if isinstance(value, int):
        return value
    if kind in ("date", "duration", "time"):
        return str(from_seconds(kind, value))
    if not value.is_integer():
        value = float(f"{value:.{_SIGNIFICANT_DIGITS}g}")
    return int(value) if value.is_integer() else value


def sorted_levels(cells: Iterable[Any]) -> tuple[Level, ...]:
    """Return the levels among the cells: all numbers, or else all text, so 71 is "71"."""
    levels = set(map(as_level, cells))
    present = [level for level in levels if level == level and str(level).strip()]
    if any(isinstance(level, str) for level in present):
        return tuple(sorted(set(map(str, present))))
    return tuple(sorted(present))


def loose_key(cell: Any) -> Level:
    """Return what the spellings of a level share.

    It ignores case, outer spaces, and the dtype that a CSV reader gave the column:
    " OSLO" is "Oslo", 970 is "00970", True is "true", and float32's 0.1 is float64's.
    """
    kind, value = classify(cell)
    if kind == "text":
        text = unicodedata.normalize("NFC", tidy(value)).casefold()
        if text.isdecimal():
            return int(text)
        readings = BOOLEANS.get(text), parse_standard(text, "number"), parse_standard(value, "date")
        value = next((number for number in readings if number is not None), np.nan)
        if not np.isfinite(value):
            return text
    return float(np.float32(value)) if abs(value) < _LARGEST_SINGLE and value % 1 else value
