"""Move single sparse rows between clusters, in time that depends only on their stored items.

A cluster is held as the weighted sum S of its rows, and their weight W. Its inertia is that of
the rows around the origin, less its *merit*: |S|^2 / W, or on the unit sphere 2 |S| - W. A row
x of weight w changes |S|^2 by ``2 w x.S + w^2 |x|^2``, so its products with the sums tell which
cluster's merit it would raise most.
"""

from typing import Any, NamedTuple

import numpy as np

from .jit import DoubleBuffer, DoubleBuffer2D, Doubles, IntBuffer, Ints, helper, kernel
from .simd import DOUBLE_LANES, fma, full_like, load_line, maximum, sqrt, store
from .table import Table

_LEAST_REST = 2.0**-20  # a row that is all but this share of its cluster would leave only rounding
_TINY = 2.0**-1000  # stands in for the weight of an empty cluster


class Sums(NamedTuple):
    """`n_slots` is the number of clusters, padded to whole lines."""

    n_clusters: int
    places: IntBuffer  # (n_features,) each column's row of `columns`; unused ones share zeros
    columns: DoubleBuffer2D  # (n_used + 1, n_slots) the sums, transposed
    squared_norms: DoubleBuffer  # (n_slots,)
    weights: DoubleBuffer  # (n_slots,)
    on_sphere: bool


@helper
def _multiply(table: Table, row: int, sums: Sums, products: DoubleBuffer) -> None:
    n_slots = len(products)
    for first in range(0, n_slots, DOUBLE_LANES):
        line = full_like(load_line(products, 0), 0.0)
        for at in range(table.starts[row], table.starts[row + 1]):
            place = sums.places[np.uintp(table.columns[np.uintp(at)])]
            column = load_line(sums.columns, place * n_slots + first)
            line = fma(column, table.doubles[np.uintp(at)], line)
        store(products, first, line)


@helper
def _add(table: Table, row: int, weight: float, sums: Sums, cluster: int) -> None:
    for at in range(table.starts[row], table.starts[row + 1]):
        place = np.uintp(sums.places[np.uintp(table.columns[np.uintp(at)])])
        sums.columns[place, np.uintp(cluster)] += weight * table.doubles[np.uintp(at)]


@helper
def _merits(squared_norms: Any, weights: Any, on_sphere: bool) -> Any:
    if on_sphere:  # wherever a row goes, it adds the same to the sum of the W
        return sqrt(maximum(squared_norms, 0.0)) * 2.0
    return squared_norms / maximum(weights, _TINY)


@kernel
def sweep(
    table: Table,
    weights: Doubles,
    start: int,
    stop: int,
    labels: IntBuffer,
    sums: Sums,
    products: DoubleBuffer,
    gains: DoubleBuffer,
) -> float:
    """Put rows `start` to `stop` in turn in their best cluster. Return the gain of the moves.

    weights, labels : (n_rows,) of all the table's rows; a label of -1 is in no cluster yet
    products, gains : (n_slots,) scratch
    """
    total_gain = 0.0
    for row in range(start, stop):
        old, weight, own_norm = np.int64(labels[row]), weights[row], 0.0
        if old >= 0 and sums.weights[old] - weight <= _LEAST_REST * sums.weights[old]:
            continue
        for at in range(table.starts[row], table.starts[row + 1]):
            own_norm += (weight * table.doubles[np.uintp(at)]) ** 2
        _multiply(table, row, sums, products)
        if old >= 0:  # its own cluster is judged without it
            products[old] -= own_norm / weight
            sums.squared_norms[old] -= 2 * weight * products[old] + own_norm
            sums.weights[old] -= weight
        for first in range(0, len(gains), DOUBLE_LANES):
            norms, totals = load_line(sums.squared_norms, first), load_line(sums.weights, first)
            joined = norms + load_line(products, first) * (2 * weight) + own_norm
            after = _merits(joined, totals + weight, sums.on_sphere)
            store(gains, first, after - _merits(norms, totals, sums.on_sphere))
        new = old if old >= 0 else np.int64(0)
        for cluster in range(sums.n_clusters):
            new = np.int64(cluster) if gains[cluster] > gains[new] else new
        sums.squared_norms[new] += 2 * weight * products[new] + own_norm
        sums.weights[new] += weight
        if new != old:
            labels[row] = new
            _add(table, row, weight, sums, new)
            if old >= 0:
                _add(table, row, -weight, sums, old)
                total_gain += gains[new] - gains[old]
    return total_gain


@kernel
def nearest_mean(
    table: Table, start: int, stop: int, sums: Sums, products: DoubleBuffer, out: IntBuffer
) -> None:
    """Write the cluster whose mean is nearest to each of the rows, up to rounding."""
    for row in range(start, stop):
        _multiply(table, row, sums, products)
        lowest = np.inf
        for cluster in range(sums.n_clusters):
            weight = sums.weights[cluster]
            distance = (sums.squared_norms[cluster] / weight - 2 * products[cluster]) / weight
            if distance < lowest:
                out[row], lowest = cluster, distance


@kernel
def add_rows(table: Table, weights: Doubles, labels: Ints, sums: Sums) -> None:
    """Add the rows whose label is not -1 to their clusters, which start empty."""
    for row in range(table.n_rows):
        if labels[row] >= 0:
            _add(table, row, weights[row], sums, labels[row])
            sums.weights[labels[row]] += weights[row]
    for place in range(len(sums.columns)):
        for cluster in range(len(sums.weights)):
            sums.squared_norms[cluster] += sums.columns[place, cluster] ** 2
