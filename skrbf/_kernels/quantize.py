"""Dense rows quantized to 16 bits, from which tiles compute proven bounds on distances.

A row is shifted, scaled, clipped to a box and then to a ball, and rounded. Clipping never
lengthens a distance, and rounding moves a row of d columns by at most sqrt(d) / 2. Sums over
quantized rows are exact in 32 bits. So the distance between two quantized rows exceeds the
scaled one by at most the quantizer's `slack`, and falls short of it by no more unless one was
clipped. A poor origin or scale costs time, but never a wrong answer.

Tiles read quantized rows two columns at a time, as 32-bit *pairs*.
"""

from typing import NamedTuple

import numpy as np

from .jit import (
    DoubleBuffer,
    Doubles,
    IntBuffer,
    IntBuffer2D,
    Ints2D,
    Longs,
    ShortBuffer2D,
    helper,
    kernel,
)
from .simd import PAIR_LANES, load_octet, maximum, minimum, store, total, zero_octet
from .table import Table, item, octet

RADIUS = 30_000.0  # half the squared diameter fits 32 bits, with room for rounding
UNREACHED = 2**31 - 1  # above every score


class Quantizer(NamedTuple):
    """The map from rows to 16-bit integers."""

    origin: DoubleBuffer  # (n_features,) subtracted first
    scale: float  # then multiplies the row
    box: float  # the limit on each coordinate
    radius: float  # the limit on the norm
    slack: float  # the most by which rounding changes a distance, after scaling


class Quantized(NamedTuple):
    """Quantized rows."""

    pairs: IntBuffer2D  # (n_rows padded to whole tiles, ceil(n_features / 2))
    half_norms: IntBuffer  # (n_rows,) half of each squared norm, rounded down


@kernel
def quantize_rows(
    table: Table,
    rows: Longs,
    factors: Doubles,
    quantizer: Quantizer,
    sign: float,
    scratch: DoubleBuffer,
    out: ShortBuffer2D,
    half_norms: IntBuffer,
) -> None:
    """Quantize the listed `rows` of a dense table, and multiply them by `sign`.

    factors : (len(rows),) multiplies each row first; or empty
    scratch : (n_features,)
    out, half_norms : the fields of a `Quantized`, with the pairs viewed as 16-bit items
    """
    width, box = table.n_features, quantizer.box
    whole = width & -8
    for slot in range(len(rows)):
        at, factor = rows[slot] * width, factors[slot] if len(factors) else 1.0
        size = 0.0
        if whole:
            lanes = zero_octet()
            for column in range(0, whole, 8):
                values = octet(table, at + column) * factor - load_octet(quantizer.origin, column)
                values = maximum(minimum(values * quantizer.scale, box), -box)
                store(scratch, column, values)
                lanes += values * values
            size = total(lanes)
        for column in range(whole, width):
            value = item(table, at + column) * factor - quantizer.origin[np.uintp(column)]
            value = max(min(value * quantizer.scale, box), -box)
            scratch[np.uintp(column)] = value
            size += value * value
        shrink = sign * quantizer.radius / np.sqrt(size) if size > quantizer.radius**2 else sign
        shorts, squares = out[slot], np.int32(0)
        for column in range(width):
            rounded = np.int32(np.rint(scratch[column] * shrink))
            shorts[column] = rounded
            squares = np.int32(squares + rounded * rounded)
        half_norms[slot] = squares >> 1


@helper
def pack_row(quantized: Ints2D, row: int, panels: IntBuffer, slot: int) -> None:
    """Write a quantized row into its lane of the panels."""
    depth = quantized.shape[1]
    at = (slot & -PAIR_LANES) * depth + (slot & PAIR_LANES - 1)
    for pair in range(depth):
        panels[np.uintp(at + pair * PAIR_LANES)] = quantized[np.uintp(row), pair]


@kernel
def pack_rows(quantized: Ints2D, n_rows: int, panels: IntBuffer, first_slot: int) -> None:
    """Transpose the first `n_rows` rows of pairs into flat `panels`, from `first_slot` on."""
    for row in range(n_rows):
        pack_row(quantized, row, panels, first_slot + row)
