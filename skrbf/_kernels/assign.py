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
    Ints2D,
    LongBuffer,
    Longs,
    helper,
    kernel,
)
from .pairwise import Targets, sparse_line
from .screen import UNREACHED, Frame, pack_row
from .simd import (
    DOUBLE_LANES,
    PAIR_LANES,
    full_like,
    load_half_line,
    load_line,
    maximum,
    minimum,
    store,
    where,
)
from .table import SQUARES, Table, dense_sum, distance_to_point, mixed_sum
from .tiles import TILE_ROWS, as_tile, product_tile, store_tile

_DOUBT = 2.0**-24  # relative; far above the rounding of any distance


class Centers(NamedTuple):
    table: Table
    squared_norms: DoubleBuffer  # for sparse rows
    decays: DoubleBuffer  # what the last move can take from the gap of a centre's rows


class Work(NamedTuple):
    """The rows to reassign. Those that move are listed in their place."""

    rows: LongBuffer
    old_labels: IntBuffer
    labels: IntBuffer  # of all the table's rows; -1 is none yet
    gaps: DoubleBuffer


@kernel
def describe_centers(
    centers: Doubles2D, previous: Doubles2D, norms: DoubleBuffer, decays: DoubleBuffer
) -> None:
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


@kernel
def assign_dense(
    table: Table,
    centers: Table,
    frame: Frame,
    center_pairs: Ints2D,
    center_halves: Ints,
    pairs: Ints2D,
    halves: Ints,
    places: Longs,
    work: Work,
    panel: IntBuffer,
    scores: IntBuffer2D,
    bounds: DoubleBuffer2D,
) -> int:
    """Reassign the rows, whose copies are at `places`. Return how many moved.

    Each row has a lane. A score is half a squared distance between copies, less up to 1.
    `scores` has a line for each centre, whose copies are negated, and four to spare.
    """
    n_moved, slack = np.int64(0), frame.slack
    sizes, labels, lows, seconds = scores[-4], scores[-3], scores[-2], scores[-1]
    rim, unit = (frame.radius - slack) ** 2 / 2 - 1, 1 / frame.scale
    for top in range(0, len(places), PAIR_LANES):
        height = min(PAIR_LANES, len(places) - top)
        for lane in range(height):
            pack_row(pairs, places[top + lane], panel, lane)
            sizes[lane] = halves[np.uintp(places[top + lane])]
        initial = load_line(sizes, 0)
        for center in range(0, centers.n_rows, TILE_ROWS):
            tile = product_tile(as_tile(initial), center_pairs, center, panel, np.int64(0))
            store_tile(tile, scores, center * PAIR_LANES, PAIR_LANES)
        for first in range(0, PAIR_LANES, PAIR_LANES // 2):  # whole lines spill on AVX2
            best = lowest = second = full_like(load_half_line(sizes, 0), UNREACHED)
            for center in range(centers.n_rows):
                line = load_half_line(scores, center * PAIR_LANES + first) + center_halves[center]
                best = where(line < lowest, center, best)
                second = minimum(second, maximum(lowest, line))
                lowest = minimum(lowest, line)
            store(labels, first, best)
            store(lows, first, lowest)
            store(seconds, first, second)
        for lane in range(PAIR_LANES):
            bounds[0, lane] = np.sqrt(2.0 * lows[lane] + 2) + slack
            bounds[1, lane] = np.sqrt(2.0 * max(seconds[lane], 0)) - slack

        for lane in range(height):
            row, label = work.rows[top + lane], labels[lane]
            gap = (bounds[1, lane] - bounds[0, lane]) * unit
            if gap <= 0 or max(sizes[lane], center_halves[np.uintp(label)]) > rim:
                nearest = dense_sum(np.int64(SQUARES), table, row, centers, np.int64(label))
                limit = (np.sqrt(nearest) * frame.scale + slack) ** 2 / 2
                guess, runner_up, ruled_out = label, np.inf, np.inf
                for center in range(centers.n_rows):
                    score = scores[center, lane] + center_halves[center]
                    if score > limit:
                        ruled_out = min(ruled_out, score)
                    elif center != guess:
                        distance = dense_sum(np.int64(SQUARES), table, row, centers, center)
                        runner_up = min(runner_up, max(distance, nearest))
                        if distance < nearest or (distance == nearest and center < label):
                            label, nearest = center, distance
                beyond = (np.sqrt(2 * ruled_out) - slack) * unit
                gap = _gap(nearest, min(runner_up, beyond * beyond))
            n_moved = _record(work, n_moved, row, np.int64(label), gap)
    return int(n_moved)


@kernel
def assign_sparse(
    table: Table, centers: Table, targets: Targets, work: Work, distances: DoubleBuffer
) -> int:
    """Reassign the rows, and return how many moved. `centers` settles near ties."""
    n_moved = 0
    for row in work.rows:
        for first in range(0, centers.n_rows, DOUBLE_LANES):
            store(distances, first, sparse_line(table, row, targets, first))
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
    """Write each row's squared distance to its centre."""
    for row in range(start, stop):
        center = np.int64(labels[row])
        norm = centers.squared_norms[center]
        out[row] = distance_to_point(table, row, centers.table, center, norm)
