"""Rules for constructor parameters. scikit-learn's own are private."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    """A test of a value, and how an error message describes the values that pass."""

    accepts: Callable[[Any], bool]
    text: str

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            lambda value: self.accepts(value) or other.accepts(value),
            f"{self.text} or {other.text}",
        )

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise ValueError(f"{name} must be {self.text}. Got {value!r} instead.")


def one_of(*options: str | None) -> Rule:
    return Rule(
        lambda value: (value is None or isinstance(value, str)) and value in options,
        " or ".join(map(repr, options)),
    )


def instance(kind: Any, text: str) -> Rule:
    return Rule(lambda value: isinstance(value, kind), text)


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | Integral) and not isinstance(value, bool)


def integer(least: int) -> Rule:
    return Rule(lambda v: _is_integer(v) and v >= least, f"an integer of at least {least}")


def _real(test: Callable[[Any], bool], text: str) -> Rule:
    return Rule(lambda value: isinstance(value, float | Real) and test(value), text)


NONE = one_of(None)
AUTO = one_of("auto")
BOOLEAN = instance(bool | np.bool_, "a boolean")
CALLABLE = Rule(callable, "a callable")
ARRAY = Rule(lambda v: isinstance(v, list | tuple) or hasattr(v, "shape"), "an array")
ABOVE_ZERO = _real(lambda value: value > 0, "a positive number")
POSITIVE = _real(lambda value: 0 < value < math.inf, "a positive, finite number")
NON_NEGATIVE = _real(lambda value: 0 <= value < math.inf, "a non-negative, finite number")
FRACTION = _real(lambda value: 0 < value <= 1, "a number in (0, 1]")
RANDOM_STATE = NONE | integer(0) | instance(np.random.RandomState, "a RandomState")
CLASS_WEIGHT = one_of(None, "balanced") | instance(dict, "a dict")

SHARED_RULES = {
    "forgetting_factor": FRACTION,
    "n_jobs": NONE | Rule(lambda v: _is_integer(v) and v != 0, "a nonzero integer"),
    "verbose": BOOLEAN | integer(0),
}
