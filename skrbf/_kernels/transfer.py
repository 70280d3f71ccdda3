"""Move single dense rows between clusters, whose centres follow at once (Hartigan, 1975).

A cluster's *mass* m is what its centre c must be multiplied by to give the sum of its rows: its
weight, or on the unit sphere the length of that sum. Adding a row x of weight w, which is
negative if it leaves, at squared distance D gives

    m' = m + w,  or on the sphere  m' = sqrt((m + w)^2 - m w D),
    c' = (m c + w x) / m',

and raises the inertia by ``2 m w D / (m + w + m')``.
"""

from typing import Any, NamedTuple

import numpy as np

from .jit import DoubleBuffer, DoubleBuffer2D, Doubles, IntBuffer, Ints, Longs, helper, kernel
from .simd import fma, load_octet, store, total, zero_octet
from .table import Table, item, octet, prefetch_ahead

_LEAST_REST = 2.0**-20  # a row that is all but this share of its cluster would leave only rounding


class Clusters(NamedTuple):
    centers: DoubleBuffer2D  # (n_clusters, n_features) less `origin`, so that a shift is harmless
    masses: DoubleBuffer  # (n_clusters,)
    origin: DoubleBuffer  # (n_features,) zero on the sphere
    on_sphere: bool


@helper
def distance_to_center(table: Table, row: int, clusters: Clusters, cluster: int) -> float:
    width, lanes = table.n_features, zero_octet()
    for column in range(0, width & -8, 8):
        point = octet(table, row * width + column) - load_octet(clusters.origin, column)
        step = point - load_octet(clusters.centers, cluster * width + column)
        lanes += step * step
    result = total(lanes)
    for column in range(width & -8, width):
        value = item(table, row * width + column) - clusters.origin[column]
        result += (value - clusters.centers[cluster, column]) ** 2
    return result


@helper
def _blend(
    table: Table, row: int, clusters: Clusters, cluster: int, kept: float, share: float
) -> None:
    """Set a centre to `kept` times itself, plus `share` times the row."""
    width, center = table.n_features, clusters.centers[cluster]
    for column in range(0, width & -8, 8):
        point = octet(table, row * width + column) - load_octet(clusters.origin, column)
        store(center, column, fma(point, share, load_octet(center, column) * kept))
    for column in range(width & -8, width):
        value = item(table, row * width + column) - clusters.origin[column]
        center[column] = fma(value, share, center[column] * kept)


@helper
def _effect(table: Table, row: int, weight: float, clusters: Clusters, cluster: int) -> Any:
    """Return what a row of signed `weight` adds to a cluster's inertia, and its new mass."""
    mass, distance = clusters.masses[cluster], distance_to_center(table, row, clusters, cluster)
    after = mass + weight
    if clusters.on_sphere:
        after = np.sqrt(after * after - mass * weight * distance)
    return weight * distance * (2 * mass / (mass + weight + after)), after


@kernel
def add_rows(table: Table, weights: Doubles, rows: Longs, labels: Ints, clusters: Clusters) -> None:
    """Make the centres the means of their `rows`, from masses of zero. Empty clusters stay.

    weights, labels : (n_rows,) of all the table's rows
    """
    for place, row in enumerate(rows):
        prefetch_ahead(table, rows, place)
        cluster = np.int64(labels[row])
        mass = clusters.masses[cluster]
        after = clusters.masses[cluster] = mass + weights[row]
        _blend(table, row, clusters, cluster, mass / after, weights[row] / after)


@kernel
def transfer_rows(
    table: Table,
    weights: Doubles,
    rows: Longs,
    targets: Ints,
    labels: IntBuffer,
    clusters: Clusters,
) -> float:
    """Move each of `rows` in turn to its target, if that lowers the inertia. Return the gain.

    weights, targets, labels : (n_rows,) of all the table's rows
    """
    gain, masses = 0.0, clusters.masses
    for place, row in enumerate(rows):
        prefetch_ahead(table, rows, place)
        old, new, weight = np.int64(labels[row]), np.int64(targets[row]), weights[row]
        if masses[old] - weight <= _LEAST_REST * masses[old]:
            continue
        leaving, old_mass = _effect(table, row, -weight, clusters, old)
        joining, new_mass = _effect(table, row, weight, clusters, new)
        if leaving + joining < 0 and new_mass > _LEAST_REST * weight:
            _blend(table, row, clusters, old, masses[old] / old_mass, -weight / old_mass)
            _blend(table, row, clusters, new, masses[new] / new_mass, weight / new_mass)
            masses[old], masses[new], labels[row] = old_mass, new_mass, new
            gain -= leaving + joining
    return gain
