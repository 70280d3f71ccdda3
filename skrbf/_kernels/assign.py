"""The exactly nearest centre of each row, the first of equals.

A row's *gap* bounds from below how much nearer its centre is than any other. Rows whose
gap survives the centres' moves are skipped (Hamerly, 2010).
"""

from typing import Any, NamedTuple

import numpy as np

from .jit import (
    DoubleBuffer,
    DoubleBuffer2D,
    Doubles,
    Doubles2D,
    IntBuffer,
    IntBuffer2D,
    Ints,
    LongBuffer,
    Longs,
    helper,
    kernel,
)
from .pairwise import PackedPoints, sparse_line
from .quantize import UNREACHED, Quantized, Quantizer, pack_panel
from .simd import (
    DOUBLE_LANES,
    PAIR_LANES,
    bits,
    full_like,
    load_half_line,
    load_line,
    load_octet,
    lowest_bit,
    maximum,
    minimum,
    sqrt,
    store,
    where,
    zero_octet,
)
from .table import (
    SPARSE,
    SQUARES,
    Table,
    column_at,
    dense_sum,
    distance_to_point,
    item,
    mixed_sum,
    prefetch_ahead,
    span,
)
from .tiles import TILE_ROWS, as_tile, product_tile, store_tile

_DOUBT = 2.0**-24  # relative; far above the rounding of any distance
_BELOW_ALL = -(2**31)  # a limit that no score is within

SPARE_LINES = 6  # the lines of `scores` that `assign_dense` uses for itself


class Centers(NamedTuple):
    table: Table  # (n_centers, n_features) in float64
    squared_norms: DoubleBuffer  # (n_centers,) for sparse rows
    decays: DoubleBuffer  # (n_centers,) what the last move can take from the gap of its rows


class Work(NamedTuple):
    """The rows to reassign. On return, those that moved are listed at the front."""

    rows: LongBuffer  # (n_listed,) positions in the table
    old_labels: IntBuffer  # (n_listed,) output: the centre that each moved row left
    labels: IntBuffer  # (n_rows,) of all the table's rows; -1 is none yet
    gaps: DoubleBuffer  # (n_rows,)


@kernel
def describe_centers(
    centers: Doubles2D, previous: Doubles2D, norms: DoubleBuffer, decays: DoubleBuffer
) -> None:
    """Write the fields of `Centers`, for centres (n_centers, n_features) that left `previous`.

    A row's own centre recedes by at most its drift, and any other approaches by at most the
    largest drift among the others. The decay is the sum of the two.
    """
    farthest, second = 0.0, 0.0
    for center in range(len(centers)):
        norm, drift = 0.0, 0.0
        for column in range(centers.shape[1]):
            norm += centers[center, column] ** 2
            drift += (centers[center, column] - previous[center, column]) ** 2
        norms[center], decays[center] = norm, np.sqrt(drift) * (1 + _DOUBT)
        second = max(second, min(farthest, decays[center]))
        farthest = max(farthest, decays[center])
    for center in range(len(centers)):
        decays[center] += second if decays[center] == farthest else farthest


@kernel
def list_unsure(
    labels: Ints, gaps: DoubleBuffer, decays: Doubles, start: int, rows: LongBuffer
) -> int:
    """Age the gaps of ``len(rows)`` rows. List those that have none left, and count them."""
    n_unsure = 0
    for offset in range(len(rows)):
        row = np.uintp(start + offset)
        gap = gaps[row] - decays[np.uintp(max(labels[row], 0))]
        gaps[row], rows[np.uintp(n_unsure)] = gap, row
        n_unsure += not gap > 0
    return n_unsure


@helper
def _record(work: Work, n_moved: Any, row: Any, label: Any, gap: float) -> int:
    old = work.labels[np.uintp(row)]
    work.labels[np.uintp(row)], work.gaps[np.uintp(row)] = label, gap
    work.rows[np.uintp(n_moved)], work.old_labels[np.uintp(n_moved)] = row, old
    return n_moved + (old != label)


@helper
def _gap(nearest: float, runner_up: float) -> float:
    return np.sqrt(runner_up) * (1 - _DOUBT) - np.sqrt(nearest)


@helper
def _rank(best: Any, lowest: Any, second: Any, line: Any, center: int) -> tuple[Any, Any, Any]:
    """Return in each lane the best centre and the two lowest values, with those in `line`."""
    best = where(line < lowest, center, best)
    return best, minimum(lowest, line), minimum(second, maximum(lowest, line))


@kernel
def assign_dense(
    table: Table,
    centers: Table,
    quantizer: Quantizer,
    quantized_rows: Quantized,
    negated_centers: Quantized,
    places: Longs,
    work: Work,
    panel: IntBuffer,
    scores: IntBuffer2D,
    bounds: DoubleBuffer2D,
) -> int:
    """Reassign the listed rows of a dense table, and return how many moved.

    places : (n_listed,) where each row of `work` is in `quantized_rows`
    panel : (n_pairs * PAIR_LANES,) scratch for a group of rows, one in each lane
    scores : (padded n_centers + SPARE_LINES, PAIR_LANES) scratch, a line for each centre
    bounds : (3, PAIR_LANES) scratch

    Let q and c be a row and a centre once quantized, D = |q - c|, and d the true distance times
    the quantizer's scale. Their *score* is the exact integer

        s = floor(|q|^2 / 2) + floor(|c|^2 / 2) - q.c,  so that  2 s <= D^2 <= 2 s + 2.

    By `quantize.py`, d >= D - slack always, and d <= D + slack if neither was clipped. So with
    s1 <= s2 the row's two lowest scores,

        the centre of s1 has  d <= sqrt(2 s1 + 2) + slack,  unless something was clipped,
        every other one has   d >= sqrt(2 s2) - slack.

    If the second bound exceeds the first, that centre is the nearest, and the difference is the
    gap. Otherwise its exact distance d1 is measured. A nearer centre would have D <= d1 + slack,
    so only those with s <= (d1 + slack)^2 / 2 are measured too.
    """
    n_moved, slack, to_true = np.int64(0), quantizer.slack, 1 / quantizer.scale
    pairs, half_norms = quantized_rows.pairs, quantized_rows.half_norms
    center_pairs, center_half_norms = negated_centers.pairs, negated_centers.half_norms
    sizes, labels, lows, seconds = scores[-4], scores[-3], scores[-2], scores[-1]
    limits, guesses = scores[-6], scores[-5]
    gaps, nearest, runners_up = bounds[0], bounds[1], bounds[2]
    # A clipped row lies on the ball's surface, so its half norm is above this.
    unclipped = (quantizer.radius - slack) ** 2 / 2 - 1
    for top in range(0, len(places), PAIR_LANES):
        height = min(PAIR_LANES, len(places) - top)
        pack_panel(pairs, places, top, height, panel)
        for lane in range(height):
            sizes[lane] = half_norms[np.uintp(places[top + lane])]
        initial = load_line(sizes, 0)
        for center in range(0, centers.n_rows, TILE_ROWS):
            tile = product_tile(as_tile(initial), center_pairs, center, panel, np.int64(0))
            store_tile(tile, scores, center * PAIR_LANES, PAIR_LANES)
        for first in range(0, PAIR_LANES, PAIR_LANES // 2):  # whole lines spill on AVX2
            best = lowest = second = full_like(load_half_line(sizes, 0), UNREACHED)
            for center in range(centers.n_rows):
                line = (
                    load_half_line(scores, center * PAIR_LANES + first) + center_half_norms[center]
                )
                best, lowest, second = _rank(best, lowest, second, line, center)
            store(labels, first, best)
            store(lows, first, lowest)
            store(seconds, first, second)
        for lane in range(PAIR_LANES):
            upper = np.sqrt(2.0 * lows[lane] + 2) + slack
            gaps[lane] = (np.sqrt(2.0 * max(seconds[lane], 0)) - slack - upper) * to_true

        limits[:], doubtful = _BELOW_ALL, 0
        for lane in range(height):
            label = np.int64(labels[lane])
            if gaps[lane] <= 0 or max(sizes[lane], center_half_norms[label]) > unclipped:
                row, doubtful = work.rows[top + lane], doubtful | 1 << lane
                nearest[lane] = dense_sum(np.int64(SQUARES), table, row, centers, label)
                limit = (np.sqrt(nearest[lane]) * quantizer.scale + slack) ** 2 / 2
                limits[lane], runners_up[lane] = min(limit, UNREACHED), np.inf
                guesses[lane] = label
        if doubtful:  # one more pass over the scores serves all the rows in doubt
            ruled_out = full_like(initial, UNREACHED)
            for center in range(centers.n_rows):
                scored = load_line(scores, center * PAIR_LANES) + center_half_norms[center]
                is_near = scored <= load_line(limits, 0)
                ruled_out, near = (
                    where(is_near, ruled_out, minimum(ruled_out, scored)),
                    bits(is_near),
                )
                while near:
                    lane, near = lowest_bit(near), near & near - 1
                    if center != guesses[lane]:
                        row, held = work.rows[top + lane], nearest[lane]
                        distance = dense_sum(np.int64(SQUARES), table, row, centers, center)
                        runners_up[lane] = min(runners_up[lane], max(distance, held))
                        if distance < held or (distance == held and center < labels[lane]):
                            labels[lane], nearest[lane] = center, distance
            store(seconds, 0, ruled_out)
        for lane in range(height):
            if doubtful >> lane & 1:
                beyond = (np.sqrt(2.0 * seconds[lane]) - slack) * to_true
                gaps[lane] = _gap(nearest[lane], min(runners_up[lane], beyond * beyond))
            n_moved = _record(work, n_moved, work.rows[top + lane], labels[lane], gaps[lane])
    return int(n_moved)


@helper
def _transpose_rows(table: Table, rows: Longs, lines: DoubleBuffer2D) -> None:
    """Write each of a few rows into its own lane of `lines` (n_features, DOUBLE_LANES)."""
    width = table.n_features
    if table.storage == SPARSE:
        for at in range(0, width * DOUBLE_LANES, 8):
            store(lines, at, zero_octet())
        for lane in range(len(rows)):
            start, stop = span(table, rows[lane])
            for at in range(start, stop):
                lines[column_at(table, at, start), lane] = item(table, at)
    else:
        for column in range(width):
            for lane in range(len(rows)):
                lines[column, lane] = item(table, rows[lane] * width + column)


@kernel
def assign_narrow(table: Table, centers: Table, work: Work, lines: DoubleBuffer2D) -> int:
    """Reassign the listed rows by all their exact distances, and return how many moved.

    For rows of under 16 columns, in any storage, whose terms add up as in a plain loop.

    lines : (n_features + 2, DOUBLE_LANES) scratch for a group of rows, one in each lane
    """
    n_moved, width, half = 0, table.n_features, DOUBLE_LANES // 2
    for top in range(0, len(work.rows), DOUBLE_LANES):
        rows = work.rows[top : top + DOUBLE_LANES]
        _transpose_rows(table, rows, lines)
        for first in range(0, DOUBLE_LANES, half):  # whole lines spill on AVX2
            best = zero_octet()
            lowest = second = best + np.inf
            for center in range(0, centers.n_rows, 2):  # two sums hide each other's latency
                other = min(center + 1, centers.n_rows - 1)
                sums = other_sums = zero_octet()
                for column in range(width):
                    values = load_octet(lines, column * DOUBLE_LANES + first)
                    step = values - centers.doubles[np.uintp(center * width + column)]
                    other_step = values - centers.doubles[np.uintp(other * width + column)]
                    sums, other_sums = sums + step * step, other_sums + other_step * other_step
                best, lowest, second = _rank(best, lowest, second, sums, center)
                if other > center:
                    best, lowest, second = _rank(best, lowest, second, other_sums, other)
            store(lines, width * DOUBLE_LANES + first, best)
            gaps = sqrt(second) * (1 - _DOUBT) - sqrt(lowest)
            store(lines, (width + 1) * DOUBLE_LANES + first, gaps)
        for lane in range(len(rows)):
            label, gap = np.int32(lines[width, lane]), lines[width + 1, lane]
            n_moved = _record(work, n_moved, rows[lane], label, gap)
    return n_moved


@kernel
def assign_sparse(
    table: Table, centers: Table, packed: PackedPoints, work: Work, distances: DoubleBuffer
) -> int:
    """Reassign the listed rows of a sparse table, and return how many moved.

    centers : the same points as `packed`, in any storage, for the exact sums that settle near ties
    distances : (padded n_centers,) scratch
    """
    n_moved = 0
    for row in work.rows:
        for first in range(0, centers.n_rows, DOUBLE_LANES):
            store(distances, first, sparse_line(table, row, packed, first))
        label, nearest, runner_up = 0, np.inf, np.inf
        for center in range(centers.n_rows):
            runner_up = min(runner_up, max(distances[center], nearest))
            if distances[center] < nearest:
                label, nearest = center, distances[center]
        gap, limit = _gap(nearest, runner_up), nearest * (1 + 4 * _DOUBT)
        if gap <= 0:
            nearest = np.inf
            for center in range(centers.n_rows):
                if distances[center] <= limit:
                    distance = mixed_sum(np.int64(SQUARES), table, row, centers, center)
                    if distance < nearest:
                        label, nearest = center, distance
        n_moved = _record(work, n_moved, row, label, gap)
    return n_moved


@kernel
def measure(
    table: Table, centers: Centers, labels: Ints, start: int, stop: int, out: DoubleBuffer
) -> None:
    """Write into `out` (n_rows,) the squared distances of some rows to their centres."""
    for row in range(start, stop):
        center = np.int64(labels[row])
        norm = centers.squared_norms[center]
        out[row] = distance_to_point(table, row, centers.table, center, norm)


@kernel
def nearest_in_group(
    table: Table,
    rows: Longs,
    groups: Ints,
    points: Centers,
    starts: Longs,
    members: Longs,
    out: IntBuffer,
) -> None:
    """Write the nearest point to each of `rows`, among the points of that row's group.

    groups, out : (n_rows,) of all the table's rows
    starts, members : group g holds the points ``members[starts[g] : starts[g + 1]]``
    """
    for place, row in enumerate(rows):
        prefetch_ahead(table, rows, place)
        first, stop, nearest = starts[groups[row]], starts[groups[row] + 1], np.inf
        out[row] = members[first]
        for point in members[first : stop if stop > first + 1 else first]:
            norm = points.squared_norms[point]
            distance = distance_to_point(table, row, points.table, point, norm)
            if distance < nearest:
                out[row], nearest = point, distance
