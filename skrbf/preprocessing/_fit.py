"""Fit an `Encoding` to the cells of a table."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.inputs import Columns
from .._core.threads import SERIAL, Workers
from .._kernels.encode import CENTER, FILL, GAIN, fit_scale
from .._tables import Column, Schema
from ._encoding import IGNORING_SCALE, Encoding, Floats

# The bounds of max_categories="auto". Together they allow 455 features for a column.
_KEEP_ALL = 64  # with no more levels than this, even one of a single row is kept
_MOST_SINGLES = 256
_RAREST_SHARE = 1e-4  # of the rows

# Whole numbers are an ID if they repeat a tenth as often as chance would have it, or less.
_ID_REPEAT_SHARE = 0.1
_LEAST_EXPECTED_REPEATS = 14  # measurements then pass for an ID once in 100,000 columns

_SAMPLE_ROWS = 256  # enough to see every value that holds a percent of the rows
_THREADED_ROWS = 10_000  # in shorter columns, threads mostly wait for the GIL


class _Fitted(NamedTuple):
    """One column's part of an `Encoding`."""

    column: Column
    has_indicator: bool = False
    carries_nothing: bool = True
    scale: Floats = IGNORING_SCALE
    n_paired: int = 0
    merged_share: float = 0.0  # of the rows: those whose levels are not kept
    is_id: bool = False


def fit_encoding(
    columns: Columns, schema: Schema, cells: Floats, max_categories: int | str, workers: Workers
) -> tuple[Encoding, dict[str, float]]:
    """Return the encoding and, for each column in use, the share of rows with merged levels.

    The codes in `cells` are changed in place, to those of the levels that are kept.
    """

    def fit_column(index: int) -> _Fitted:
        column = schema.columns[index]
        if column.kind == "category":
            return _fit_category(column, cells[:, index], max_categories)
        return _fit_numbers(column, cells[:, index])

    workers = workers if len(cells) >= _THREADED_ROWS else SERIAL
    parts = workers.map(fit_column, range(cells.shape[1]))
    if not all(part.is_id or part.carries_nothing for part in parts):  # or it is what was measured
        parts = [_ignored(part) if part.is_id else part for part in parts]
    encoding = Encoding(
        columns=columns,
        schema=Schema(columns=tuple(part.column for part in parts)),
        scales=np.array([part.scale for part in parts]),
        n_paired=np.array([part.n_paired for part in parts], np.int64),
        has_indicator=np.array([part.has_indicator for part in parts], np.int64),
        kinds=tuple(map(_public_kind, schema.columns)),
        ignored=tuple(part.column.name for part in parts if part.carries_nothing),
    )
    return encoding, {p.column.name: p.merged_share for p in parts if not p.carries_nothing}


def _fit_numbers(column: Column, cells: Floats) -> _Fitted:
    rows = np.sort(cells)
    rows = rows[: rows.searchsorted(math.nan)]
    if not len(rows):
        return _Fitted(Column(name=column.name, kind="empty"))
    has_missing = len(rows) < len(cells)
    is_id = column.kind == "number" and not has_missing and _is_id(rows)
    scale = np.empty_like(IGNORING_SCALE)
    if column.kind == "rank":  # the declared levels set the range, whether or not they occur
        gain = 1 / max(len(column.levels) - 1, 1)
        scale[:FILL], scale[FILL] = (0, 1, gain, 0), np.median(rows) * gain
    else:
        fit_scale(rows, np.empty(min(len(rows), _SAMPLE_ROWS)), scale)
    return _Fitted(column, has_missing, not (scale[GAIN] or has_missing), scale, is_id=is_id)


def _is_id(rows: Floats) -> bool:
    """Tell whether sorted numbers were handed out: they are whole, crowded, and yet distinct."""
    n_rows, middle = len(rows), float(rows[len(rows) // 2])
    if n_rows < _LEAST_EXPECTED_REPEATS or not middle.is_integer():
        return False
    n_repeats = int(np.count_nonzero(rows[1:] == rows[:-1]))
    if n_repeats > _ID_REPEAT_SHARE * n_rows or (rows != rows.round()).any():
        return False
    with np.errstate(over="ignore"):
        step = min(float(np.median(np.diff(rows))), n_rows)
    # Of as many rows drawn at random from `n_rows * step` numbers.
    expected = n_rows * (1 + step * math.expm1(-1 / step))
    return expected >= _LEAST_EXPECTED_REPEATS and n_repeats <= _ID_REPEAT_SHARE * expected


def _ignored(part: _Fitted) -> _Fitted:
    scale = IGNORING_SCALE.copy()
    scale[CENTER] = round(part.scale[CENTER])  # what `inverse_transform` gives
    return part._replace(carries_nothing=True, scale=scale)


def _fit_category(column: Column, cells: Floats, max_categories: int | str) -> _Fitted:
    codes = np.fmax(cells + 1, 0).astype(np.intp)  # 0 if missing
    n_missing, counts = np.split(np.bincount(codes), [1])
    singles, paired = _choose_levels(counts, max_categories)
    kept, levels = np.append(singles, paired), column.levels
    if len(singles) < len(levels):
        column = column.replace(levels=tuple(levels[code] for code in kept))
        cells[:] = np.array([np.nan, *map(column.read_cell, levels)])[codes]
    return _Fitted(
        column,
        has_indicator=bool(n_missing[0]) or not len(kept),  # so that no column vanishes
        carries_nothing=not len(kept) or counts[0] == len(cells),
        n_paired=len(paired),
        merged_share=1 - counts[kept].sum() / counts.sum(),
    )


def _choose_levels(counts: NDArray, max_categories: int | str) -> tuple[NDArray, NDArray]:
    """Return the codes of the levels that get a feature each, and of those that get a pair."""
    is_auto = isinstance(max_categories, str)
    if len(counts) <= (_KEEP_ALL if is_auto else int(max_categories)):
        return np.arange(len(counts)), np.arange(0)
    fewest_rows = max(2, _RAREST_SHARE * counts.sum()) if is_auto else 2
    kept = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= fewest_rows)]
    if is_auto:
        return np.sort(kept[:_MOST_SINGLES]), np.sort(kept[_MOST_SINGLES:])
    return np.sort(kept[: int(max_categories)]), np.arange(0)


def _public_kind(column: Column) -> str:
    if column.kind in ("category", "rank"):
        return "text" if any(isinstance(level, str) for level in column.levels) else "number"
    return f"{column.kind} as text" if column.is_spelled else column.kind
