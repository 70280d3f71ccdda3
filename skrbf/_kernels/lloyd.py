"""Per-centre sums that follow the rows that move.

Sums are kept in two doubles each, so they are exact for all practical purposes: removing
a row undoes adding it, and neither the order of the rows nor a shift changes a mean.
"""

from typing import Any, NamedTuple

import numpy as np

from .assign import Centers
from .jit import DoubleBuffer2D, Doubles, Ints, Longs, helper, kernel
from .simd import fma, load_octet, store
from .table import SPARSE, Table, column_at, distance_to_point, item, octet, span, two_sum

# Rows of a tally's statistics: the number of a centre's rows; then, for the latest step alone,
# the weight that came or went, the inertia gained, and the largest term taken out of the sums.
COUNT, MOVED_WEIGHT, GAIN, LARGEST_REMOVAL = range(4)


class Tally(NamedTuple):
    """Weighted sums of each centre's rows. The last column sums the weights."""

    high: DoubleBuffer2D  # (n_centers, n_features + 1) the rounded sums
    low: DoubleBuffer2D  # (n_centers, n_features + 1) their rounding errors
    statistics: DoubleBuffer2D  # (4, n_centers)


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
    for at in range(start + whole, stop):
        j = column_at(table, at, start)
        high[j], low[j] = _accumulate(high[j], low[j], item(table, at), weight)
    last = np.uintp(width)
    high[last], error = two_sum(high[last], weight)
    low[last] += error


@kernel
def apply_moves(
    table: Table,
    weights: Doubles,
    centers: Centers,
    labels: Ints,
    moved: Longs,
    origins: Ints,
    tally: Tally,
) -> None:
    """Move the listed rows from their old centre's sums to their new one's.

    weights, labels : (n_rows,) of all the table's rows, with the new labels
    moved, origins : (n_moved,) the rows, and their old labels or -1
    """
    statistics = tally.statistics
    for move in range(len(moved)):
        row, is_new = moved[move], origins[move] < 0
        weight, gain = weights[row], 0.0
        for side in range(0 if weight == 0 else 2 - is_new):
            center = np.uintp(origins[move] if side else labels[row])
            sign = -1.0 if side else 1.0
            _add_row(table, row, sign * weight, tally, center)
            statistics[COUNT, center] += sign
            statistics[MOVED_WEIGHT, center] += weight
            if is_new:
                continue
            norm = centers.squared_norms[center]
            distance = distance_to_point(table, row, centers.table, np.int64(center), norm)
            gain -= sign * weight * distance
            if side:
                statistics[GAIN, center] += gain
                removal = weight * (np.sqrt(distance) + np.sqrt(norm))
                statistics[LARGEST_REMOVAL, center] = max(
                    statistics[LARGEST_REMOVAL, center], removal
                )


@kernel
def summarize_step(tally: Tally, spread: float) -> tuple[float, float, float, int]:
    """Return the step's gain in inertia, its churn, its cancellation, and the empty centres.

    Churn sums the squared share of each centre's weight that came or went. Cancellation is the
    largest row that left, relative to what stayed: to its weight, to its sums, and to the
    data's typical `spread`. Where that is huge, its rounding errors swamp the sums.
    """
    statistics = tally.statistics
    gain, churn, cancellation, n_empty = 0.0, 0.0, 0.0, 0
    for center in range(len(tally.high)):
        gain += statistics[GAIN, center]
        weight = abs(tally.high[center, -1] + tally.low[center, -1])
        if statistics[COUNT, center] == 0:
            n_empty += 1
            churn += statistics[MOVED_WEIGHT, center] > 0
            cancellation = (
                np.inf if statistics[MOVED_WEIGHT, center] > 0 else cancellation
            )  # clear the residue
        elif statistics[MOVED_WEIGHT, center] > 0:
            churn += max((statistics[MOVED_WEIGHT, center] / weight) ** 2, 2.0**-1022)
            size = 2.0**-1022
            for column in range(tally.high.shape[1] - 1):
                size = max(size, abs(tally.high[center, column] + tally.low[center, column]))
                if size >= weight * spread:
                    break
            cancellation = max(cancellation, statistics[MOVED_WEIGHT, center] / weight)
            removal = statistics[LARGEST_REMOVAL, center]
            cancellation = max(cancellation, removal / min(size, weight * spread))
    return gain, churn, cancellation, n_empty


@kernel
def move_to_means(tally: Tally, centers: DoubleBuffer2D) -> float:
    """Move `centers` (n_centers, n_features) to their means; return the gain in inertia."""
    gain = 0.0
    for center in range(len(centers)):
        if tally.statistics[MOVED_WEIGHT, center] == 0 or tally.statistics[COUNT, center] == 0:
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
