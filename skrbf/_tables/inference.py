"""The rule for text: is a column the numbers or dates that it spells, or categories?

It sees each distinct text once, so neither the order of the rows nor their repeats matter.
"""

import datetime as dt
import warnings
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from .spelling import (
    LAST_YEAR,
    NOTATIONS,
    has_digit,
    is_code,
    is_currency,
    is_placeholder,
    may_be_year_first,
    parse,
    parse_standard,
    tidy,
    unit_of,
)

# Up to this share of other texts does not make categories of a column of numbers or dates,
_STRAY_SHARE = 0.1
# unless it has fewer values than this: "1" to "9" and "10+" lose nothing as categories.
_MANY_VALUES = 20
# Tables look back more than ahead. Due dates end in the future, but seldom start there. So a
# year to come counts as this many past ones, at the start of a column's years and at their end.
_FUTURE_WEIGHTS = [[20], [5]]
_YEARS_AHEAD = 20  # how far the dates of later batches may run on into the future

_CATEGORY_CURE = "or name the column in `categorical_features` if it holds categories."
_CURES = {
    "number": "Convert it to numbers first, as with the `decimal` and `thousands` of `read_csv`",
    "date": "Convert it to dates first, as with `pandas.to_datetime(column, format=...)`",
    "duration": "Convert it to durations first",
    "time": "Convert it to times first",
}


class Spelling(NamedTuple):
    """How a column writes its values. `Column` explains the fields."""

    kind: str
    notation: str = ""
    unit: str = ""
    has_words: bool = False
    last_year: int = LAST_YEAR


def infer_spelling(name: str, texts: Collection[str], kind: str, n_typed: int) -> Spelling | None:
    """Return how the column spells values of this kind, or None if it does not.

    `texts` are its distinct tidied texts, less the placeholders for missing cells.
    Besides them, it has `n_typed` distinct values that already are of this kind.
    """
    n_values = len(texts) + n_typed
    most_strays = _STRAY_SHARE * n_values if n_values >= _MANY_VALUES else 0
    first, *others = NOTATIONS.get(kind, ("",))
    values, strays = {}, []  # each readable text's value in the first notation; the rest
    for text in texts:
        value = parse(text, kind, first)
        if value is not None or any(parse(text, kind, other) is not None for other in others):
            values[text] = value
        else:
            strays.append(text)
            if len(strays) > most_strays:
                return None

    unit = ""
    if kind == "number":
        # A bare zero goes with any unit.
        units = {unit_of(text) for text, value in values.items() if value != 0 or unit_of(text)}
        # Several words beside the numbers, as in addresses, are no unit.
        if any(map(is_code, values)) or sum(u.isalpha() and not is_currency(u) for u in units) > 1:
            return None
        unit = max(units, default="")
        # Beside "$5", a bare 5 is dollars. Beside "5%" or "5 k", it could be either.
        if len(units - {""} if is_currency(unit) else units) > 1:
            raise _two_ways(name, kind, f"it mixes the units {sorted(units)}")
    if garbled := sorted(filter(has_digit, strays)):
        raise _two_ways(name, kind, f"it holds {kind}s, but also {garbled[:3]}")
    notation = _choose_notation(name, kind, values, unit)
    if notation == "day first" and may_be_year_first(values):
        raise _two_ways(name, kind, f"{min(values)!r} may start with the day or the year")
    if strays:
        warnings.warn(
            f"Column {name!r} holds {kind}s, so its words count as missing: {sorted(strays)[:5]}. "
            f"Replace them, {_CATEGORY_CURE}",
            stacklevel=2,
        )
    spelling = Spelling(kind, notation, unit, bool(strays))
    if kind != "date":
        return spelling
    moments = [parse(text, kind, notation) if at is None else at for text, at in values.items()]
    return spelling._replace(last_year=choose_last_year(moments))


def _this_year() -> int:
    return dt.date.today().year


def choose_last_year(moments: Collection[float | None] = ()) -> int:
    """Return the latest year that two digits stand for, in a column with these seconds.

    Its years are placed so that they span little time, and lie near the present.
    """
    now = _this_year()
    years = np.array(moments, float).astype("M8[s]").astype("M8[Y]").astype(int) + 1970
    endings = np.unique(years % 100) if len(years) else np.array([now % 100])
    # Each ending can be that of the last year, in the past or in the future.
    past = now - (now - endings) % 100
    lasts = np.append(past, past + 100)
    spans = np.tile((endings - np.roll(endings, -1)) % 100, 2)
    ahead = np.array([lasts - spans, lasts]) - now
    remoteness = np.maximum(-ahead, ahead * _FUTURE_WEIGHTS)
    best = (remoteness.mean(axis=0) + spans).argmin()
    # Later batches may go on past either end.
    return int(min(lasts[best] + (100 - spans[best]) // 2, max(lasts[best], now) + _YEARS_AHEAD))


def _choose_notation(name: str, kind: str, values: dict[str, float | None], unit: str) -> str:
    """Return the one notation that reads every text, or "" if they all agree."""
    if kind not in ("number", "date") or not values:
        return ""
    first, second = NOTATIONS[kind]
    if kind == "number" and all(parse_standard(text, kind) is not None for text in values):
        return first  # as any CSV reader would have it, were no cell a placeholder
    if only_second := [text for text, value in values.items() if value is None]:
        if only_first := [text for text in values if parse(text, kind, second) is None]:
            raise _two_ways(name, kind, f"it has both {min(only_first)!r} and {min(only_second)!r}")
        return second
    differing = []
    for text, value in values.items():
        other = parse(text, kind, second)
        if other is None:
            return first
        if other != value:
            differing.append(text)
    if not differing:
        return first if kind == "number" else ""
    example = min(differing)
    # Three decimals are implausible in money, and beside numbers that have none.
    if kind == "number" and (len(differing) < len(values) or is_currency(unit)):
        return first if "," in example else second
    raise _two_ways(name, kind, f"{example!r} may be written {first} or {second}")


def _two_ways(name: str, kind: str, reason: str) -> ValueError:
    return ValueError(f"Column {name!r} reads two ways: {reason}. {_CURES[kind]}, {_CATEGORY_CURE}")


def informative(texts: Collection[str]) -> set[str]:
    """Return the distinct tidied texts that are no placeholders."""
    return {tidy(text) for text in texts if not is_placeholder(text)}
