"""The targets and vote weights of the training rows."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._core.block import Array, stack
from .._core.record import State


class _Batch(NamedTuple):
    y: Array
    weights: Array


class Targets:
    """An immutable sequence of rows' targets. Adding a batch takes time in its own size only."""

    def __init__(self, batches: tuple[_Batch, ...]) -> None:
        self._batches = batches

    @classmethod
    def of(cls, y: Array, weights: Array) -> Self:
        return cls((_Batch(y=y, weights=weights),))

    def extended(self, y: Array, weights: Array) -> Self:
        batches = list(self._batches)
        while batches and len(batches[-1].y) <= 2 * len(y):  # so that there are O(log n) batches
            older = batches.pop()
            y, weights = stack([older.y, y]), stack([older.weights, weights])
        return type(self)((*batches, _Batch(y=y, weights=weights)))

    def last(self, n_rows: int) -> Self:
        return self.of(self.y[-n_rows:].copy(), self.weights[-n_rows:].copy())

    @property
    def n_outputs(self) -> int:
        return int(self._batches[0].y.shape[1])

    @cached_property
    def y(self) -> Array:
        """(n_rows, n_outputs) numbers as float64, or class codes as int32."""
        return stack([batch.y for batch in self._batches])

    @cached_property
    def weights(self) -> Array:
        """(n_rows,) the vote weights."""
        return stack([batch.weights for batch in self._batches])

    @cached_property
    def relative_weights(self) -> Array:
        """(n_rows,) the vote weights over the largest, so that equal ones are exactly 1."""
        return self.weights / self.weights.max()

    def state(self) -> State:
        return {"y": self.y, "weights": self.weights}

    @classmethod
    def from_state(cls, state: State, sizes: dict[str, int]) -> Self:
        y = np.array(
            state["y"], np.float64 if state["y"].dtype.kind == "f" else np.int32, order="C"
        )
        weights = np.array(state["weights"], np.float64)
        if y.ndim != 2 or not y.size or weights.shape != (len(y),) or not np.isfinite(y).all():
            raise ValueError("the targets are not a finite table with a weight for each row")
        if not 0 <= weights.min() <= weights.max() < np.inf:
            raise ValueError("the vote weights are out of range")
        return cls.of(y, weights)
