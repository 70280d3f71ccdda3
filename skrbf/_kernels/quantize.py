"""Dense rows quantized to 16 bits, from which tiles compute proven bounds on distances.

A row is shifted, scaled, clipped to a box and then to a ball, and rounded. Clipping never
lengthens a distance, and rounding moves a row of d columns by at most sqrt(d) / 2. Sums over
quantized rows are exact in 32 bits. So the distance between two quantized rows exceeds the
scaled one by at most the quantizer's `slack`, and falls short of it by no more unless one was
clipped. A poor origin or scale costs time, but never a wrong answer.

Tiles read quantized rows two columns at a time, as 32-bit *pairs*.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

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
from .simd import (
    PAIR_LANES,
    emit_address,
    emit_indices,
    fma,
    load_octet,
    maximum,
    minimum,
    total,
    zero_octet,
)
from .table import Table, item, octet

RADIUS = 30_000.0  # half the squared diameter fits 32 bits, with room for rounding
UNREACHED = 2**31 - 1  # above every score

_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_SIDE = 8  # of the squares of pairs that are transposed in registers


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


@intrinsic
def _store_low_bits(typing: Any, shorts: Any, at: Any, octet: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        longs = builder.bitcast(values[2], ir.VectorType(ir.IntType(64), 8))
        address = emit_address(context, builder, shorts, values[0], values[1], 8)
        builder.store(builder.trunc(longs, ir.VectorType(ir.IntType(16), 8)), address, align=2)

    return types.void(shorts, types.int64, octet), codegen


@helper
def _round_row(
    table: Table, at: int, factor: float, quantizer: Quantizer, shrink: float, shorts: Any
) -> tuple[float, float]:
    """Write a row, clipped to the box, times `shrink` and rounded, if that fits 16 bits.

    Returns its squared norm after the clipping, and at the end.
    """
    width, box, size, squares = table.n_features, quantizer.box, 0.0, 0.0
    if width >= 8:
        sizes = sums = zero_octet()
        for column in range(0, width & -8, 8):
            values = octet(table, at + column) * factor - load_octet(quantizer.origin, column)
            values = maximum(minimum(values * quantizer.scale, box), -box)
            biased = fma(values, shrink, _ROUNDER)
            _store_low_bits(shorts, column, biased)
            rounded = biased - _ROUNDER
            sizes, sums = fma(values, values, sizes), fma(rounded, rounded, sums)
        size, squares = total(sizes), total(sums)
    for column in range(width & -8, width):
        value = item(table, at + column) * factor - quantizer.origin[np.uintp(column)]
        value = max(min(value * quantizer.scale, box), -box)
        bias = value * shrink + _ROUNDER
        shorts[np.uintp(column)] = np.float64(bias).view(np.int64)
        size += value * value
        squares += (bias - _ROUNDER) * (bias - _ROUNDER)
    return size, squares


@kernel
def quantize_rows(
    table: Table,
    rows: Longs,
    factors: Doubles,
    quantizer: Quantizer,
    sign: float,
    out: ShortBuffer2D,
    half_norms: IntBuffer,
) -> None:
    """Quantize the listed `rows` of a dense table, and multiply them by `sign`.

    factors : (len(rows),) multiplies each row first; or empty
    out, half_norms : the fields of a `Quantized`, with the pairs viewed as 16-bit items
    """
    for slot in range(len(rows)):
        at, factor = rows[slot] * table.n_features, factors[slot] if len(factors) else 1.0
        shrink, squares = sign, 0.0
        for _ in range(2):  # few rows lie outside the ball, and need the second pass
            size, squares = _round_row(table, at, factor, quantizer, shrink, out[slot])
            if not size > quantizer.radius**2:
                break
            shrink = sign * quantizer.radius / np.sqrt(size)
        half_norms[slot] = np.int32(np.int64(squares)) >> 1


@intrinsic
def _transpose_square(
    typing: Any, pairs: Any, rows: Any, first: Any, pair: Any, panel: Any, lane: Any
) -> Any:
    """Copy 8 pairs of ``rows[first : first + 8]`` to 8 lanes of a panel."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, listed, start, column, target, place = values
        depth = builder.extract_value(context.make_array(pairs)(context, builder, source).shape, 1)
        numbers = builder.load(emit_address(context, builder, rows, listed, start, _SIDE), align=8)
        lines = []
        for index in range(_SIDE):
            row = builder.extract_element(numbers, depth.type(index))
            at = builder.add(builder.mul(row, depth), column)
            lines.append(
                builder.load(emit_address(context, builder, pairs, source, at, _SIDE), align=4)
            )
        half = _SIDE // 2
        for _ in range(3):  # as three perfect shuffles transpose 64 cards
            lines = [
                builder.shuffle_vector(
                    a, b, emit_indices([at + side for at in part for side in (0, _SIDE)])
                )
                for a, b in zip(lines[:half], lines[half:], strict=True)
                for part in (range(half), range(half, _SIDE))
            ]
        for index, line in enumerate(lines):
            at = builder.mul(builder.add(column, depth.type(index)), depth.type(PAIR_LANES))
            address = emit_address(context, builder, panel, target, builder.add(at, place), _SIDE)
            builder.store(line, address, align=4)

    return types.void(pairs, rows, types.int64, types.int64, panel, types.int64), codegen


@helper
def _pack_row(quantized: Ints2D, row: int, panels: IntBuffer, slot: int) -> None:
    """Write a quantized row into its lane of the panels."""
    depth = quantized.shape[1]
    at = (slot & -PAIR_LANES) * depth + (slot & PAIR_LANES - 1)
    for pair in range(depth):
        panels[np.uintp(at + pair * PAIR_LANES)] = quantized[np.uintp(row), pair]


@helper
def pack_panel(quantized: Ints2D, rows: Longs, top: int, height: int, panel: IntBuffer) -> None:
    """Write the quantized rows ``rows[top : top + height]`` into the lanes of one panel."""
    depth = quantized.shape[1]
    n_whole = height & -_SIDE if depth >= _SIDE else 0
    for lane in range(0, n_whole, _SIDE):
        for pair in range(0, depth, _SIDE):  # the last square overlaps the one before
            _transpose_square(quantized, rows, top + lane, min(pair, depth - _SIDE), panel, lane)
    for lane in range(n_whole, height):
        _pack_row(quantized, rows[top + lane], panel, lane)


@kernel
def pack_rows(quantized: Ints2D, n_rows: int, panels: IntBuffer, first_slot: int) -> None:
    """Transpose the first `n_rows` rows of pairs into flat `panels`, from `first_slot` on."""
    for row in range(n_rows):
        _pack_row(quantized, row, panels, first_slot + row)
