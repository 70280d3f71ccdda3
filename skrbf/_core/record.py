"""Immutable records of plain arrays: the form of all fitted state."""

import dataclasses
from types import UnionType
from typing import Any, Self, dataclass_transform, get_args, get_origin, get_type_hints

import numpy as np

State = dict[str, Any]


def floats(*shape: str | int) -> Any:
    """Declare a field that holds finite float64 values. Sizes of one name must agree."""
    return dataclasses.field(metadata={"array": (np.float64, shape)})


def integers(*shape: str | int, dtype: Any = np.int64) -> Any:
    """Declare a field that holds integers. Sizes of one name must agree."""
    return dataclasses.field(metadata={"array": (dtype, shape)})


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Record:
    """Subclasses are frozen dataclasses, built by keyword.

    A field holds a plain value, an array, another record, or a tuple of records. Whatever
    derives from the fields is a `functools.cached_property`, and so is never saved.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, kw_only=True, eq=False)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def state(self) -> State:
        """Return the fields as nested dicts, which name no class of ours."""
        return {field.name: _to_state(getattr(self, field.name)) for field in _fields(self)}

    @classmethod
    def from_state(cls, state: State, sizes: dict[str, int] | None = None) -> Self:
        """Rebuild a record. Kernels trust its arrays, so any inconsistency is a ValueError.

        `sizes` collects the named sizes, from arrays and from integer fields of that name.
        It is shared with the records inside, except those in tuples.
        """
        sizes, hints = {} if sizes is None else sizes, get_type_hints(cls)
        values: State = {}
        for field in _fields(cls):
            name, value = field.name, state[field.name]
            if value is None and type(None) in get_args(hints[name]):
                values[name] = None
            elif "array" in field.metadata:
                dtype, shape = field.metadata["array"]
                values[name] = _checked_array(name, value, dtype, shape, sizes)
            else:
                values[name] = _from_state(hints[name], value, sizes)
                if hints[name] is int and sizes.setdefault(name, value) != value:
                    raise ValueError(f"{name} is {value}, but the arrays have {sizes[name]}")
        record = cls(**values)
        record.check()
        return record

    def check(self) -> None:
        """Raise a ValueError if the fields disagree in a way that their shapes do not show."""

    def __reduce__(self) -> Any:
        return type(self).from_state, (self.state(),)


def _fields(record: Any) -> tuple[dataclasses.Field[Any], ...]:
    return dataclasses.fields(record)


def _to_state(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_to_state, value))
    return value.state() if hasattr(type(value), "from_state") else value


def _from_state(hint: Any, value: Any, sizes: dict[str, int]) -> Any:
    if get_origin(hint) is UnionType:
        return _from_state(get_args(hint)[0], value, sizes)
    if get_origin(hint) is tuple:
        return tuple(_from_state(get_args(hint)[0], item, {}) for item in value)
    return hint.from_state(value, sizes) if hasattr(hint, "from_state") else value


def _checked_array(
    name: str, value: Any, dtype: Any, shape: tuple[str | int, ...], sizes: dict[str, int]
) -> Any:
    if not isinstance(value, np.ndarray) or value.dtype.kind != np.dtype(dtype).kind:
        raise ValueError(f"{name} is not an array of {np.dtype(dtype)}")
    expected = tuple(
        sizes.setdefault(size, actual) if isinstance(size, str) else size
        for size, actual in zip(shape, value.shape, strict=False)
    )
    if value.ndim != len(shape) or value.shape != expected:
        raise ValueError(f"{name} has shape {value.shape}, which is not {shape}")
    if not np.isfinite(value).all():
        raise ValueError(f"{name} is not finite")
    return np.asarray(value, dtype, order="C")
