"""16-bit copies of dense rows, from which tiles compute proven bounds on distances.

A row is shifted, scaled, pulled into a box and then into a ball, and rounded. The pulls
never lengthen a distance, and rounding moves a row of d columns by at most sqrt(d) / 2.
Sums over the copies are exact in 32 bits. So the distance between two copies exceeds the
scaled one by at most the frame's `slack`, and falls short of it by no more unless one was
pulled. A poor origin or scale costs time, but never a wrong answer.

Tiles read the copies two columns at a time, as 32-bit pairs.
"""

from typing import NamedTuple

import numpy as np

from .jit import DoubleBuffer, Doubles, IntBuffer, Ints2D, Longs, ShortBuffer2D, helper, kernel
from .simd import PAIR_LANES, load_octet, maximum, minimum, store, total, zero_octet
from .table import Table, item, octet

RADIUS = 30_000.0  # half the squared diameter fits 32 bits, with room for rounding
UNREACHED = 2**31 - 1  # above every score


class Frame(NamedTuple):
    """The map from rows to their copies."""

    origin: DoubleBuffer
    scale: float
    box: float
    radius: float
    slack: float


@kernel
def shrink_rows(
    table: Table,
    rows: Longs,
    factors: Doubles,
    frame: Frame,
    sign: float,
    scratch: DoubleBuffer,
    out: ShortBuffer2D,
    halves: IntBuffer,
) -> None:
    """Write `sign` times the rows' copies, and half their squared norms, rounded down.

    Rows are first multiplied by their `factors`, if there are any.
    """
    width, box = table.n_features, frame.box
    whole = width & -8
    for slot in range(len(rows)):
        at, factor = rows[slot] * width, factors[slot] if len(factors) else 1.0
        size = 0.0
        if whole:
            lanes = zero_octet()
            for column in range(0, whole, 8):
                values = octet(table, at + column) * factor - load_octet(frame.origin, column)
                values = maximum(minimum(values * frame.scale, box), -box)
                store(scratch, column, values)
                lanes += values * values
            size = total(lanes)
        for column in range(whole, width):
            value = item(table, at + column) * factor - frame.origin[np.uintp(column)]
            value = max(min(value * frame.scale, box), -box)
            scratch[np.uintp(column)] = value
            size += value * value
        pull = sign * frame.radius / np.sqrt(size) if size > frame.radius**2 else sign
        copy, squares = out[slot], np.int32(0)
        for column in range(width):
            rounded = np.int32(np.rint(scratch[column] * pull))
            copy[column] = rounded
            squares = np.int32(squares + rounded * rounded)
        halves[slot] = squares >> 1


@helper
def pack_row(copies: Ints2D, row: int, panels: IntBuffer, slot: int) -> None:
    """Write a copy into its lane of the panels."""
    depth = copies.shape[1]
    at = (slot & -PAIR_LANES) * depth + (slot & PAIR_LANES - 1)
    for pair in range(depth):
        panels[np.uintp(at + pair * PAIR_LANES)] = copies[np.uintp(row), pair]


@kernel
def pack_rows(copies: Ints2D, n_rows: int, panels: IntBuffer, first_slot: int) -> None:
    for row in range(n_rows):
        pack_row(copies, row, panels, first_slot + row)
