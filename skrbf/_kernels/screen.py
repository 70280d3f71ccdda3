"""Float32 copies of rows, from which tiles compute a proven lower bound on distances.

A row becomes ``z = clip((x - origin) * scale)``. Clipping never lengthens a distance,
and it keeps float32 finite. With ``u = 2**-24`` and d columns, rounding `z` and summing
``|z|^2 - 2 q.z`` in float32 errs by less than ``(2 d + 8) u (|q|^2 + |z|^2)``, to first
order. Each row's share of that `margin` is taken off its own bias. So one far row costs
the others nothing, and a poor origin or scale costs time but never a wrong answer.
"""

from typing import NamedTuple

import numpy as np

from .jit import DoubleBuffer, SingleBuffer, SingleBuffer2D, helper
from .simd import SINGLE_LANES, load_octet, maximum, minimum, store, total, zero_octet
from .table import Table, item, octet

CLIP = 2.0**40
UNDERFLOW = 2.0**-100  # covers what float32 loses below its normal range


class Frame(NamedTuple):
    """The map from rows to their float32 copies."""

    origin: DoubleBuffer
    scale: float
    margin: float


def rounding_margin(n_terms: int) -> float:
    """Bound the relative error of a float32 tile that adds up `n_terms` products."""
    first_order = (2 * n_terms + 16) * 2.0**-24
    return min(first_order / max(1 - first_order, 2.0**-24), 2.0**20)


@helper
def clip(value: float) -> float:
    return max(min(value, CLIP), -CLIP)


@helper
def shrink_row(
    table: Table, row: int, factor: float, frame: Frame, out: SingleBuffer2D, slot: int
) -> float:
    """Write the copy of dense ``factor * row`` to ``out[slot]``; return its ``|z|^2``."""
    width = table.n_features
    whole = width & -8
    size = 0.0
    if whole:
        lanes = zero_octet()
        for column in range(0, whole, 8):
            values = octet(table, row * width + column) * factor
            values = (values - load_octet(frame.origin, column)) * frame.scale
            values = maximum(minimum(values, CLIP), -CLIP)
            store(out, slot * width + column, values)
            lanes += values * values
        size = total(lanes)
    for column in range(whole, width):
        value = item(table, row * width + column) * factor
        value = clip((value - frame.origin[np.uintp(column)]) * frame.scale)
        out[np.uintp(slot), np.uintp(column)] = value
        size += value * value
    return size


@helper
def pack_row(
    rows: SingleBuffer2D, row: int, factor: float, panels: SingleBuffer, slot: int
) -> None:
    """Write ``factor * rows[row]`` into its lane of the panels."""
    depth = rows.shape[1]
    at = slot // SINGLE_LANES * SINGLE_LANES * depth + slot % SINGLE_LANES
    for column in range(depth):
        panels[np.uintp(at + column * SINGLE_LANES)] = factor * rows[row, column]
