"""Radial units in a space of two kinds of coordinates, and the slopes of its distances.

The squared distance between two points adds up ``(a - b)^2`` over their *smooth* coordinates,
and ``min(|a - b|, cap)`` over their *capped* ones, which come last. Each such term is a squared
Euclidean distance in some larger space, so the units' activations form a kernel.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .jit import DoubleBuffer, DoubleBuffer2D, Doubles, Doubles2D, LongBuffer, Longs, helper, kernel
from .simd import (
    DOUBLE_LANES,
    fma,
    full_like,
    lane,
    load_line,
    load_octet,
    maximum,
    minimum,
    shift_to_exponent,
    sqrt,
    store,
    total,
    where,
    zero_octet,
)
from .tiles import TILE_ROWS, as_tile, capped_tile, square_tile, store_tile

_FAR = 1e100  # a coordinate that is far from everything, and whose square is still finite
LOWEST_EXPONENT = -100.0  # smaller values become 0, which keeps subnormals out of LAPACK
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves a biased integer in the low bits
_LOG2_HIGH = math.log(2)
_LOG2_LOW = 2.3190468138462996e-17
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


class PackedUnits(NamedTuple):
    """Centres in panels, padded to n_slots, and what to make of the squared distances to them."""

    smooth: DoubleBuffer  # (n_slots * n_smooth,)
    capped: DoubleBuffer  # (n_slots * n_capped,)
    caps: DoubleBuffer  # (n_capped,)
    square_rates: DoubleBuffer  # (n_slots,) the exponent is these times the squared distance,
    root_rates: DoubleBuffer  # (n_slots,) plus these times the distance
    exponentiate: bool


@helper
def _exponential(x: Any) -> Any:
    """Return ``exp(x)`` for x <= 0, to about one unit in the last place."""
    rounded = fma(maximum(x, LOWEST_EXPONENT), 1 / _LOG2_HIGH, _ROUNDER)
    power = rounded - _ROUNDER
    rest = fma(power, -_LOG2_LOW, fma(power, -_LOG2_HIGH, x))
    series = full_like(x, 0.0)
    for coefficient in _TAYLOR:
        series = fma(series, rest, coefficient)
    return where(x < LOWEST_EXPONENT, 0.0, series * shift_to_exponent(rounded))


@kernel
def activate(
    rows: Doubles2D,
    units: PackedUnits,
    n_units: int,
    smooth: DoubleBuffer2D,
    capped: DoubleBuffer2D,
    scratch: DoubleBuffer,
    out: DoubleBuffer2D,
) -> None:
    """Fill the first `n_units` columns of `out` (n_rows, any) for `rows` (n_rows, n_coordinates).

    smooth, capped : (a multiple of TILE_ROWS, n_smooth or n_capped) scratch for a band of rows
    scratch : (TILE_ROWS * DOUBLE_LANES,)
    """
    n_smooth, zeros = smooth.shape[1], full_like(load_line(units.root_rates, 0), 0.0)
    for top in range(0, len(out), len(smooth)):
        height = min(len(smooth), len(out) - top)
        for slot in range(height):
            for column in range(n_smooth):
                smooth[slot, column] = rows[top + slot, column]
            for column in range(capped.shape[1]):
                capped[slot, column] = rows[top + slot, n_smooth + column]
        for first in range(0, n_units, DOUBLE_LANES):
            panel, square_rates = first // DOUBLE_LANES, load_line(units.square_rates, first)
            root_rates = load_line(units.root_rates, first)
            for slot in range(height):
                if slot % TILE_ROWS == 0:
                    tile = square_tile(as_tile(zeros), smooth, slot, units.smooth, panel)
                    tile = capped_tile(tile, capped, slot, units.capped, panel, units.caps)
                    store_tile(tile, scratch, 0, DOUBLE_LANES)
                line = load_line(scratch, slot % TILE_ROWS * DOUBLE_LANES)
                line = minimum(line, 1e300)  # or a rate of 0 would make NaN
                line = line * square_rates + sqrt(line) * root_rates
                if units.exponentiate:
                    line = _exponential(line)
                if first + DOUBLE_LANES <= n_units:
                    store(out, (top + slot) * out.shape[1] + first, line)
                else:
                    for unit in range(first, n_units):
                        out[top + slot, unit] = lane(line, unit - first)


@kernel
def activate_in_place(distances: DoubleBuffer, square: float, root: float) -> None:
    """Replace each r, in some whole lines of distances, by ``exp(-(square * r^2 + root * r))``."""
    for at in range(0, len(distances), DOUBLE_LANES):
        line = load_line(distances, at)
        store(distances, at, _exponential((line * -square - root) * line))


@kernel
def capped_slopes(
    coordinates: Doubles2D,
    caps: Doubles,
    pulls: Doubles2D,
    by_coordinate: DoubleBuffer2D,
    by_cap: DoubleBuffer,
) -> None:
    """Differentiate half of ``sum(pulls * squared distances)`` among some points.

    coordinates, by_coordinate : (n_capped, n_slots) with the points padded to whole lines
    caps, by_cap : (n_capped,)
    pulls : (n_points, n_slots) symmetric, and zero in the padding
    """
    n_slots = pulls.shape[1]
    for column in range(len(caps)):
        flat = zero_octet()
        for first in range(0, n_slots, 8):
            own, slopes = load_octet(coordinates, column * n_slots + first), zero_octet()
            for other in range(len(pulls)):
                pull = load_octet(pulls, other * n_slots + first)
                step = own - coordinates[column, np.uintp(other)]
                inside = where(abs(step) < caps[column], pull, zero_octet())
                sign = maximum(minimum(step * 1e300, 1.0), -1.0)
                slopes, flat = slopes + inside * sign, flat + (pull - inside)
            store(by_coordinate, column * n_slots + first, slopes)
        by_cap[column] = total(flat) / 2


@kernel
def interpolate(
    values: Doubles2D,
    starts: Longs,
    knots: Doubles,
    heights: Doubles,
    ranks: Doubles,
    places: LongBuffer,
    smooth_out: DoubleBuffer2D,
    ranks_out: DoubleBuffer2D,
) -> None:
    """Evaluate two piecewise-linear curves for each column of `values` (n_rows, n_columns).

    starts : (n_columns + 1,) where each column's knots begin. It has two or more, rising
    knots, heights, ranks : (n_knots,). Past the end knots, heights go on and ranks stay level
    places : (n_rows,) scratch
    """
    for column in range(values.shape[1]):
        size = starts[column + 1] - starts[column] - 1
        for row in range(len(values)):
            places[row] = starts[column]
        while size > 1:  # all rows halve their ranges in step, so that none waits for memory
            half = size >> 1
            for row in range(len(values)):
                places[row] += half * (knots[np.uintp(places[row] + half)] <= values[row, column])
            size -= half
        for row in range(len(values)):
            value, low, high = values[row, column], np.uintp(places[row]), np.uintp(places[row] + 1)
            share = min(max((value - knots[low]) / (knots[high] - knots[low]), -_FAR), _FAR)
            smooth_out[row, column] = heights[low] + share * (heights[high] - heights[low])
            share = min(max(share, 0.0), 1.0)
            ranks_out[row, column] = ranks[low] + share * (ranks[high] - ranks[low])
