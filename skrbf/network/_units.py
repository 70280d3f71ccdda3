"""The hidden layer, and the pass from rows through it to outputs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._core.block import Array, Matrix, as_table
from .._core.cost import row_items
from .._core.pairwise import Pairwise
from .._core.threads import SERIAL, Workers
from .._kernels.pairwise import DISTANCE, PRODUCT, SQUARED_DISTANCE
from .._kernels.table import Table
from ._space import Space

_CHUNK_ITEMS = 2**19


def softmax(values: Array) -> Array:
    """Normalise the exponentials of each row. SciPy's takes too long for one row."""
    values = np.maximum(values, -1e300)  # a row of overflowed distances stays finite
    values -= values.max(axis=1, keepdims=True)
    np.exp(values, out=values)
    values /= values.sum(axis=1, keepdims=True)
    return values


def chunks(n_rows: int, row_size: int, n_items: int) -> Iterator[slice]:
    step = n_items // row_size + 1
    return (slice(start, start + step) for start in range(0, n_rows, step))


class Units(NamedTuple):
    """``exp(-r^2 / (2 s^2))`` or ``exp(-r / s)``, at distance r from a centre of width s."""

    centers: Array
    widths: Array
    basis: str
    normalize: bool = False

    @property
    def is_kernel(self) -> bool:
        """Whether the units' activations at each other's centres form a kernel matrix."""
        return not self.normalize and bool((self.widths == self.widths[0]).all())

    @property
    def rates(self) -> Array:
        """Return what multiplies r^2, or r, in the exponent."""
        return -0.5 / self.widths**2 if self.basis == "gaussian" else -1 / self.widths


class HiddenLayer:
    """Units, packed for the kernel."""

    def __init__(self, units: Units) -> None:
        measure = SQUARED_DISTANCE if units.basis == "gaussian" else DISTANCE
        self.normalize = units.normalize
        self.pairwise = Pairwise(units.centers, measure, units.rates, not units.normalize)

    def __call__(self, table: Table, workers: Workers = SERIAL) -> Array:
        values = self.pairwise(table, workers)
        return softmax(values) if self.normalize else values


class Head:
    """A linear layer over the activations."""

    def __init__(self, coef: Array, intercept: Array) -> None:
        self.product, self.intercept = Pairwise(coef, PRODUCT), intercept

    def __call__(self, activations: Array) -> Array:
        return self.product(as_table(activations)) + self.intercept


def forward(
    X: Matrix, table: Table, space: Space, layer: HiddenLayer, head: Head | None, workers: Workers
) -> Array:
    """Return the head's outputs, or without one the activations, a chunk at a time."""
    n_units = layer.pairwise.n_points

    def compute(rows: Matrix) -> Array:
        activations = layer(as_table(space.transform(rows)))
        return head(activations) if head else activations

    if table.n_rows == 1:
        return compute(X)
    result = np.empty((table.n_rows, len(head.intercept) if head else n_units))
    workers.run(
        lambda start, stop: np.copyto(result[start:stop], compute(X[start:stop])),
        table.n_rows,
        layer.pairwise.row_ns(table) + n_units + 3 * row_items(table),
        max_chunk=max(_CHUNK_ITEMS // max(n_units, int(row_items(table))), 64),
        label="Predicting",
    )
    return result
