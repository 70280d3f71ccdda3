"""How one column is read: learned from its training cells, then applied to any others."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._core.record import Record
from .._core.validation import EXACT_INTEGERS
from .cells import TIME_KINDS, classify, from_seconds, seconds
from .containers import RawColumn
from .inference import choose_last_year, infer_spelling, informative
from .levels import Level, as_level, loose_key, sorted_levels
from .spelling import (
    LAST_YEAR,
    NOTATIONS,
    has_digit,
    is_placeholder,
    parse,
    parse_standard,
    tidy,
    unit_of,
)

UNSEEN = -1  # the code of a level that training did not have


class Column(Record):
    """The reading of one column.

    Attributes
    ----------
    name : str
        For messages.
    kind : str
        "number"; "date", "duration" or "time" (of day), read as seconds; "rank", an ordered
        category read as the position of its level; "category", read as a code; or "empty",
        which had no value in training and is always read as missing.
    levels : tuple of str or numbers
        Of a rank or a category, in the order of their codes.
    is_spelled : bool
        Whether the numbers or dates came as text.
    notation : str
        One of `spelling.NOTATIONS`, or "" if training did not tell. Or "exact": only what
        Python itself reads is a value, any other text is missing, and no level has a second
        spelling.
    unit : str
        What may stand beside a number, such as "$" or "%".
    has_words : bool
        Whether words such as "refused" stood for missing cells, so that any word does.
    has_only_words : bool
        Whether no level has a digit, so that a number is a mistake and not an unseen level.
    origin : int
        Subtracted from every number. It is 0 unless the integers are too large for float64.
    last_year : int
        The latest year that two digits stand for.
    """

    name: str
    kind: str
    levels: tuple[Level, ...] = ()
    is_spelled: bool = False
    notation: str = ""
    unit: str = ""
    has_words: bool = False
    has_only_words: bool = False
    origin: int = 0
    last_year: int = LAST_YEAR

    @classmethod
    def infer(cls, name: str, raw: RawColumn, *, is_category: bool) -> Self:
        if raw.is_ordered and raw.values and not is_category:
            return cls(name=name, kind="rank")._with_levels(tuple(map(as_level, raw.values)))
        if raw.positions is None and not is_category:
            array = raw.values
            if np.isnan(array).all():
                return cls(name=name, kind="empty")
            if array.dtype.kind == "M":
                return cls(name=name, kind="date", last_year=choose_last_year())
            origin = _origin(array) if array.dtype.kind in "iu" else 0
            return cls(name=name, kind=TIME_KINDS.get(array.dtype.kind, "number"), origin=origin)

        cells = raw.plain().factorized().values
        by_kind = defaultdict(list)
        for kind, value in map(classify, cells):
            by_kind[kind].append(value)
        if "complex" in by_kind:
            raise ValueError(f"Column {name!r} holds complex numbers, which are not supported.")
        typed = by_kind.keys() - {"text", "empty"}
        if not is_category and len(typed) < 2:
            texts = informative(by_kind["text"])
            for kind in typed or (NOTATIONS if texts else ()):
                values = by_kind[kind]
                if spelling := infer_spelling(name, texts, kind, len(values)):
                    integers = np.array([value for value in values if type(value) is int], object)
                    return cls(
                        name=name,
                        is_spelled=bool(by_kind["text"]),
                        origin=_origin(integers),
                        **spelling._asdict(),
                    )
        levels = sorted_levels(cells)
        return cls(name=name, kind="category" if levels else "empty")._with_levels(levels)

    def extended(self, raw: RawColumn) -> Self:
        """Return this category with the unseen levels of `raw` after its own."""
        cells = raw.plain().factorized().values
        unseen = [cell for cell in cells if self.read_cell(cell) == UNSEEN]
        return self._with_levels(self.levels + sorted_levels(unseen)) if unseen else self

    def _with_levels(self, levels: tuple[Level, ...]) -> Self:
        has_only_words = all(type(level) is str and not has_digit(level) for level in levels)
        return self.replace(levels=levels, has_only_words=has_only_words)

    def read(self, raw: RawColumn) -> NDArray:
        """Return each row's number or code, NaN if it is missing."""
        array = raw.values
        if raw.positions is None and self.kind == TIME_KINDS.get(array.dtype.kind, "number"):
            if self.kind != "number":
                return seconds(array)
            if not self.origin:
                return array
        raw = raw.plain().factorized()
        return np.array([*map(self.read_cell, raw.values), np.nan], float)[raw.positions]

    def read_cell(self, cell: Any) -> float:
        if type(cell) is str and (code := self._codes.get(cell)) is not None:
            return code
        kind, value = classify(cell)
        if kind == "empty" or self.kind == "empty":
            return np.nan
        if self.kind in ("category", "rank"):
            return self._read_level(cell, kind, value)
        if kind == "text":
            return self._read_text(tidy(value))
        if kind != self.kind:
            raise self._refusal(cell)
        # Python's integers subtract exactly.
        return int(value) - self.origin if self.origin and value % 1 == 0 else value - self.origin

    def _read_text(self, text: str) -> float:
        if self.notation == "exact":
            value = parse_standard(text, self.kind)
            return value if value is not None and np.isfinite(value) else np.nan
        if self.origin and text.isdecimal():
            return int(text) - self.origin
        if self.kind == "date" and not self.notation:
            value = self._read_date_in_either_order(text)
        else:
            value = parse(text, self.kind, self.notation or "decimal point", self.last_year)
        if value is not None and (self.kind != "number" or unit_of(text) in ("", self.unit)):
            return value - self.origin
        if is_placeholder(text) or (self.has_words and not has_digit(text)):
            return np.nan
        raise self._refusal(text)

    def _read_date_in_either_order(self, text: str) -> float | None:
        first, second = (parse(text, "date", each, self.last_year) for each in NOTATIONS["date"])
        if first is None or second is None or first == second:
            return second if first is None else first
        raise ValueError(
            f"Column {self.name!r} holds {text!r}, which reads two ways: no cell during fit "
            "told whether the day or the month comes first. Convert it to dates first."
        )

    def _read_level(self, cell: Any, kind: str, value: Any) -> float:
        if value in self._codes:
            return self._codes[value]
        unseen = UNSEEN if self.kind == "category" else np.nan
        if kind == "text" and self.notation == "exact":
            return unseen
        if self.levels:
            level = as_level(cell)
            code = self._codes.get(level, self._codes.get(str(level)))
            code = self._loose_codes.get(loose_key(cell)) if code is None else code
            if code is not None:
                return code
        if kind == "text":
            return np.nan if is_placeholder(value) else unseen
        if self.has_only_words:
            raise self._refusal(cell)
        return unseen

    @cached_property
    def _codes(self) -> dict[Level, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _loose_codes(self) -> dict[Level, int]:
        """Map keys to codes, except the keys that training showed to be several levels."""
        keys = list(map(loose_key, self.levels))
        counts = Counter(keys)
        return {key: code for code, key in enumerate(keys) if counts[key] == 1}

    def _refusal(self, cell: Any) -> ValueError:
        held = "text" if self.levels else f"{self.kind}s"
        style = ", ".join(filter(None, (self.notation, self.unit)))
        return ValueError(
            f"Column {self.name!r} holds {cell!r}, but it held {held}"
            f"{f' ({style})' if style else ''} during fit. Correct the cell, or make it missing."
        )

    def restore(self, cells: Iterable[float]) -> list[Any]:
        """Undo `read`. A missing number is NaN; any other missing or unseen cell is None."""
        if self.kind in ("number", "empty"):
            if not self.origin:
                return list(cells)
            return [self.origin + round(cell) if cell == cell else cell for cell in cells]
        if self.kind in ("category", "rank"):
            last = len(self.levels) - 1
            return [self.levels[min(round(cell), last)] if cell >= 0 else None for cell in cells]
        return [from_seconds(self.kind, cell) if cell == cell else None for cell in cells]


def _origin(integers: NDArray) -> int:
    """Return the middle one of integers that float64 would merge, or else 0."""
    if not integers.size or max(-int(integers.min()), int(integers.max())) < EXACT_INTEGERS:
        return 0
    distinct = np.unique(integers)
    middle = int(distinct[(len(distinct) - 1) // 2])
    return middle if abs(middle) >= EXACT_INTEGERS else 0
