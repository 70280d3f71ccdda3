"""Open encoders saved in format 1, whose files name this module and its two classes.

Format 1 nested scikit-learn's estimators. Only their documented fitted attributes are read
here, and none of their methods is called, so scikit-learn may have changed since.
"""

from typing import Any

import numpy as np

from .._core.inputs import Columns, pop_format_1_columns
from .._core.record import State
from .._core.validation import EXACT_INTEGERS
from .._tables import Column, Schema
from ._encoding import IGNORING_SCALE, Encoding, Floats


class Scale:
    """Receives the saved state of a column of numbers or ordered levels."""


class OneHot:
    """Receives the saved state of a column of categories."""

    encoder: Any
    by_number: dict[float, str]


def from_format_1(state: State) -> State:
    if "_encoders" not in state:
        return state
    kinds, coders = tuple(state.pop("kinds_")), state.pop("_encoders")
    readings = tuple(map(_reading, state.pop("_names"), kinds, coders, strict=True))
    encoding = Encoding(
        columns=Columns.from_state(pop_format_1_columns(state, "MixedEncoder")),
        schema=Schema(columns=readings),
        scales=np.array(list(map(_scale, readings, coders, strict=True))),
        n_paired=np.zeros(len(coders), np.int64),
        has_indicator=np.array([coder.suffixes[-1] == "__missing" for coder in coders], np.int64),
        kinds=kinds,
        ignored=tuple(c.name for c in readings if c.kind in ("empty", "category") and not c.levels),
    )
    return state | {"_model": encoding.state()}


def _reading(name: str, kind: str, coder: Any) -> Column:
    column = Column(name=name, kind=kind.removesuffix(" as text"), notation="exact")
    if isinstance(coder, OneHot):
        levels = tuple(level for level in coder.encoder.categories_[0].tolist() if level == level)
        has_only_words = kind == "text" and not coder.by_number
        return column.replace(kind="category", levels=levels, has_only_words=has_only_words)
    if coder.ranker is not None:
        return column.replace(kind="rank", levels=tuple(coder.ranker.categories_[0].tolist()))
    if kind.endswith(" as text"):
        return column
    # Here text was refused, and must not start to count as missing.
    is_huge = isinstance(coder.origin, int) and abs(coder.origin) >= EXACT_INTEGERS
    return column.replace(notation="", origin=coder.origin if is_huge else 0)


def _scale(column: Column, coder: Any) -> Floats:
    if isinstance(coder, OneHot):
        return IGNORING_SCALE
    terms = coder.scaler.scale_[0], coder.scaler.min_[0], coder.imputer.statistics_[0]
    return np.array([coder.origin - column.origin, coder.unit, *terms], float)
