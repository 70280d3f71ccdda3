"""The nearest centre of each row, and per-centre sums that follow the rows that move.

Sums are kept in two doubles each, so they are exact for all practical purposes: removing
a row undoes adding it, and neither the order of the rows nor a shift changes a mean.
"""

from typing import Any, NamedTuple

import numpy as np

from .jit import (
    DoubleBuffer,
    DoubleBuffer2D,
    Doubles,
    Doubles2D,
    IntBuffer,
    SingleBuffer,
    SingleBuffer2D,
    helper,
    kernel,
)
from .screen import CLIP, UNDERFLOW, Frame, clip, pack_row, shrink_row
from .simd import (
    SINGLE_LANES,
    bits,
    fma,
    full_like,
    lane,
    load_line,
    load_octet,
    lowest_bit,
    maximum,
    minimum,
    only_lane,
    smallest,
    store,
    where,
)
from .table import (
    SPARSE,
    SQUARES,
    Table,
    column_at,
    distance_to_point,
    exact_sum,
    item,
    octet,
    span,
    two_sum,
)
from .tiles import TILE_ROWS, product_tile, store_tile

# Rows of a tally's statistics. All but COUNT cover only the latest step.
COUNT, FLUX, GAIN, STRAIN = range(4)

_SHRINK = 1 - 2.0**-21  # covers the rounding of a float32 gap


class Centers(NamedTuple):
    """Centres, exact and packed for the screen."""

    table: Table
    squared_norms: DoubleBuffer  # for sparse rows
    frame: Frame
    panels: SingleBuffer
    biases: SingleBuffer  # infinite in the padding
    sizes: DoubleBuffer  # |z|^2 of the copies
    decays: DoubleBuffer  # what the last move can take from the gap of a centre's rows


class Tally(NamedTuple):
    """Weighted sums of each centre's rows. The last column sums the weights."""

    high: DoubleBuffer2D
    low: DoubleBuffer2D
    statistics: DoubleBuffer2D  # (4, n_centers)


@kernel
def pack_centers(centers: Centers, previous: Doubles2D, copy: SingleBuffer2D) -> None:
    """Fill in everything that derives from the centres and their `previous` places."""
    table, frame, decays = centers.table, centers.frame, centers.decays
    farthest, second = 0.0, 0.0
    for center in range(table.n_rows):
        size = shrink_row(table, center, 1.0, frame, copy, np.int64(0))
        pack_row(copy, np.int64(0), -2.0, centers.panels, center)
        centers.sizes[center], centers.biases[center] = size, (1 - frame.margin) * size
        norm, drift = 0.0, 0.0
        for column in range(table.n_features):
            value = table.doubles[np.uintp(center * table.n_features + column)]
            norm += value * value
            drift += (value - previous[center, column]) ** 2
        centers.squared_norms[center] = norm
        decays[center] = np.sqrt(drift) * frame.scale / _SHRINK
        second = max(second, min(farthest, decays[center]))
        farthest = max(farthest, decays[center])
    for center in range(table.n_rows):
        decays[center] += second if decays[center] == farthest else farthest
    for center in range(table.n_rows, len(centers.biases)):
        centers.biases[center] = np.inf


@helper
def _score_sparse(
    table: Table, row: int, centers: Centers, scores: SingleBuffer2D, slot: int
) -> float:
    start, stop = span(table, row)
    size = 0.0
    for first in range(0, scores.shape[1], SINGLE_LANES):
        line, size = load_line(centers.biases, first), 0.0
        for at in range(start, stop):
            value = clip(table.doubles[np.uintp(at)] * centers.frame.scale)
            place = first * table.n_features + table.columns[np.uintp(at)] * SINGLE_LANES
            line += load_line(centers.panels, place) * value
            size += value * value
        store(scores, slot * scores.shape[1] + first, line)
    return size


@helper
def _two_lowest(scores: SingleBuffer2D, slot: int) -> tuple[int, float, float]:
    """Return the position of a row's lowest score, that score, and the runner-up."""
    at = slot * scores.shape[1]
    lowest = load_line(scores, at)
    second, firsts = full_like(lowest, np.inf), full_like(lowest, 0.0)
    for panel in range(1, scores.shape[1] // SINGLE_LANES):
        line = load_line(scores, at + panel * SINGLE_LANES)
        firsts = where(line < lowest, panel, firsts)
        second = minimum(second, maximum(lowest, line))
        lowest = minimum(lowest, line)
    best = smallest(lowest)
    index = lowest_bit(bits(lowest <= best))
    runner_up = smallest(where(only_lane(lowest, index), second, lowest))
    return np.int64(lane(firsts, index)) * SINGLE_LANES + index, best, runner_up


@kernel
def assign(
    table: Table,
    centers: Centers,
    start: int,
    stop: int,
    labels: IntBuffer,
    gaps: SingleBuffer,
    moved: IntBuffer,
    origins: IntBuffer,
    copies: SingleBuffer2D,
    scores: SingleBuffer2D,
    sizes: DoubleBuffer,
) -> int:
    """Give each row its exactly nearest centre, the first of equals; -1 is no label yet.

    A row's gap bounds from below how much nearer its centre is than any other, so rows
    with a positive gap are skipped (Hamerly). Rows that move are listed in `moved`, with
    their old labels in `origins`, and their number is returned.
    """
    n_active = 0
    for at in range(np.uintp(start), np.uintp(stop)):
        gap = gaps[at] * _SHRINK - centers.decays[np.uintp(max(labels[at], 0))]
        gaps[at] = gap
        moved[np.uintp(n_active)] = at
        n_active += not gap > 0

    n_moved, margin, width = 0, centers.frame.margin, scores.shape[1]
    for top in range(0, n_active, len(copies)):
        height = min(len(copies), n_active - top)
        for slot in range(height):
            row = np.int64(moved[np.uintp(top + slot)])
            if table.storage == SPARSE:
                sizes[slot] = _score_sparse(table, row, centers, scores, slot)
            else:
                sizes[slot] = shrink_row(table, row, 1.0, centers.frame, copies, slot)
        for panel in range(0 if table.storage == SPARSE else width // SINGLE_LANES):
            initial = load_line(centers.biases, panel * SINGLE_LANES)
            for slot in range(0, height, TILE_ROWS):
                tile = product_tile(initial, copies, slot, centers.panels, panel)
                store_tile(tile, scores, slot * width + panel * SINGLE_LANES, width)

        for slot in range(height):
            row, size = np.int64(moved[np.uintp(top + slot)]), sizes[slot]
            label, best, runner_up = _two_lowest(scores, slot)
            both = size + centers.sizes[np.uintp(label)]
            # Scores bound distances from below, and from above unless a copy is clipped.
            limit = best + 2 * margin * both + 2 * UNDERFLOW if both < CLIP**2 else np.inf
            if runner_up > limit:
                base = (1 - margin) * size - UNDERFLOW
                farther = np.sqrt(min(runner_up + base, 2.0**120))
                gaps[np.uintp(row)] = farther * _SHRINK - np.sqrt(limit + base)
            else:
                gaps[np.uintp(row)], nearest = 0, np.inf
                for center in range(centers.table.n_rows):
                    if scores[slot, center] <= limit:
                        kind = np.int64(SQUARES)
                        distance = exact_sum(kind, table, row, centers.table, center)
                        if distance < nearest:
                            label, nearest = center, distance
            old = labels[np.uintp(row)]
            labels[np.uintp(row)] = label
            moved[np.uintp(n_moved)], origins[np.uintp(n_moved)] = row, old
            n_moved += old != label
    return n_moved


@kernel
def measure(
    table: Table, centers: Centers, labels: IntBuffer, start: int, stop: int, out: DoubleBuffer
) -> None:
    """Write each row's squared distance to its centre."""
    for row in range(start, stop):
        center = np.int64(labels[row])
        norm = centers.squared_norms[center]
        out[row] = distance_to_point(table, row, centers.table, center, norm)


@helper
def _accumulate(high: Any, low: Any, value: Any, weight: float) -> tuple[Any, Any]:
    product = value * weight
    rounded, error = two_sum(high, product)
    return rounded, low + (error + fma(value, weight, product * -1.0))


@helper
def _add_row(table: Table, row: int, weight: float, tally: Tally, center: int) -> None:
    high, low, width = tally.high[center], tally.low[center], table.n_features
    start, stop = span(table, row)
    whole = 0 if table.storage == SPARSE else width & -8
    for column in range(0, whole, 8):
        highs, lows = load_octet(high, column), load_octet(low, column)
        highs, lows = _accumulate(highs, lows, octet(table, start + column), weight)
        store(high, column, highs)
        store(low, column, lows)
    for at in range(start + whole, stop + 1):
        j = column_at(table, at, start) if at < stop else np.uintp(width)
        value = item(table, at) if at < stop else 1.0
        high[j], low[j] = _accumulate(high[j], low[j], value, weight)


@kernel
def apply_moves(
    table: Table,
    weights: Doubles,
    centers: Centers,
    labels: IntBuffer,
    moved: IntBuffer,
    origins: IntBuffer,
    tally: Tally,
) -> None:
    """Move the listed rows from their old centre's sums to their new one's."""
    statistics = tally.statistics
    for move in range(len(moved)):
        row, is_new = np.int64(moved[move]), origins[move] < 0
        weight, gain = weights[row], 0.0
        for side in range(0 if weight == 0 else 2 - is_new):
            center = np.uintp(origins[move] if side else labels[row])
            sign = -1.0 if side else 1.0
            _add_row(table, row, sign * weight, tally, center)
            statistics[COUNT, center] += sign
            statistics[FLUX, center] += weight
            if is_new:
                continue
            norm = centers.squared_norms[center]
            distance = distance_to_point(table, row, centers.table, np.int64(center), norm)
            gain -= sign * weight * distance
            if side:
                statistics[GAIN, center] += gain
                strain = weight * (np.sqrt(distance) + np.sqrt(norm))
                statistics[STRAIN, center] = max(statistics[STRAIN, center], strain)


@kernel
def summarize_step(tally: Tally, scale: float) -> tuple[float, float, float, int]:
    """Return the step's gain in inertia, its unrest, its strain, and the empty centres.

    Unrest sums the squared share of each centre's weight that came or went. Strain is
    the largest row that left, relative to what stayed: to its weight, to its sums, and to
    the data's typical spread, which is ``1 / scale``.
    """
    statistics = tally.statistics
    gain, unrest, strain, n_empty = 0.0, 0.0, 0.0, 0
    for center in range(len(tally.high)):
        gain += statistics[GAIN, center]
        weight = abs(tally.high[center, -1] + tally.low[center, -1])
        if statistics[COUNT, center] == 0:
            n_empty += 1
            unrest += statistics[FLUX, center] > 0
            strain = np.inf if statistics[FLUX, center] > 0 else strain  # clear the residue
        elif statistics[FLUX, center] > 0:
            unrest += max((statistics[FLUX, center] / weight) ** 2, 2.0**-1022)
            size = 2.0**-1022
            for column in range(tally.high.shape[1] - 1):
                size = max(size, abs(tally.high[center, column] + tally.low[center, column]))
                if size >= weight / scale:
                    break
            strain = max(strain, statistics[FLUX, center] / weight)
            strain = max(strain, statistics[STRAIN, center] / min(size, weight / scale))
    return gain, unrest, strain, n_empty


@kernel
def move_to_means(tally: Tally, centers: DoubleBuffer2D) -> float:
    """Move centres whose rows changed to their means; return the gain in inertia."""
    gain = 0.0
    for center in range(len(centers)):
        if tally.statistics[FLUX, center] == 0 or tally.statistics[COUNT, center] == 0:
            continue
        high, low = tally.high[center], tally.low[center]
        weight, weight_error = two_sum(high[-1], low[-1])
        for column in range(centers.shape[1]):
            value, error = two_sum(high[column], low[column])
            mean = value / weight
            mean += (fma(-mean, weight, value) + error - mean * weight_error) / weight
            gain += weight * (mean - centers[center, column]) ** 2
            centers[center, column] = mean
    return gain
