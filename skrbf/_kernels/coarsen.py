"""Good partitions of a few weighted points into every number of clusters, from their distances.

With D the squared distances, a cluster c is held as its weight W, the line of sums
``S[i] = sum over j in c of w[j] D[j, i]``, and ``V = sum over i in c of w[i] S[i] / 2``. Its
inertia is V / W, and any point i lies at the squared distance ``(S[i] - V / W) / W`` from its
mean. So no step depends on the number of columns.
"""

from typing import NamedTuple

import numpy as np

from .jit import DoubleBuffer, DoubleBuffer2D, Doubles, Doubles2D, LongBuffer, helper, kernel

_LEAST_REST = 2.0**-20  # a point that is all but this share of its cluster stays


class Partition(NamedTuple):
    """Only the first few of the `n_start` clusters are still in use."""

    labels: LongBuffer  # (n_points,)
    weights: DoubleBuffer  # (n_start,) W
    inner: DoubleBuffer  # (n_start,) V
    sums: DoubleBuffer2D  # (n_start, n_points) S


@helper
def _add(
    distances: Doubles2D, point: int, weight: float, partition: Partition, cluster: int
) -> None:
    sums, line = partition.sums[cluster], distances[point]
    partition.inner[cluster] += weight * sums[point]
    partition.weights[cluster] += weight
    for other in range(len(line)):
        sums[other] += weight * line[other]


@helper
def _spread(partition: Partition, cluster: int, point: int) -> float:
    """Return the cluster's weight times the point's squared distance to its mean."""
    return partition.sums[cluster, point] - partition.inner[cluster] / partition.weights[cluster]


@kernel
def settle(
    distances: Doubles2D,
    weights: Doubles,
    partition: Partition,
    n_clusters: int,
    scratch: DoubleBuffer2D,
    out: DoubleBuffer,
) -> None:
    """Move points to cheaper clusters once, and write their squared distances to their means.

    distances : (n_points, n_points) squared
    scratch : (2, n_points)
    """
    labels, totals = partition.labels, partition.weights
    lowest, targets = scratch[0], scratch[1]
    lowest[:] = np.inf
    for cluster in range(n_clusters):
        sums, weight = partition.sums[cluster], totals[cluster]
        inertia = partition.inner[cluster] / weight
        for point in range(len(labels)):
            cost = (sums[point] - inertia) / (weight + weights[point])
            is_better = (cost < lowest[point]) & (labels[point] != cluster)
            targets[point] = cluster if is_better else targets[point]
            lowest[point] = cost if is_better else lowest[point]
    for point in range(len(labels)):
        old, weight = labels[point], weights[point]
        if lowest[point] < np.inf and totals[old] - weight > _LEAST_REST * totals[old]:
            new = np.int64(targets[point])
            joining = _spread(partition, new, point) / (totals[new] + weight)
            if joining < _spread(partition, old, point) / (totals[old] - weight):
                _add(distances, point, -weight, partition, old)
                _add(distances, point, weight, partition, new)
                labels[point] = new
    for point in range(len(labels)):
        out[point] = max(_spread(partition, labels[point], point) / totals[labels[point]], 0.0)


@kernel
def merge_cheapest(
    weights: Doubles, partition: Partition, n_clusters: int, between: DoubleBuffer
) -> None:
    """Merge the pair that adds least to the inertia. The last cluster takes the free number.

    between : (n_start,) scratch for one cluster's weighted sums of distances to the others
    """
    labels, totals, inner, sums = (
        partition.labels,
        partition.weights,
        partition.inner,
        partition.sums,
    )
    lowest, kept, freed, joint = np.inf, 0, 1, 0.0
    for later in range(1, n_clusters):
        between[:] = 0.0
        for point in range(len(labels)):
            between[np.uintp(labels[point])] += weights[point] * sums[later, point]
        for earlier in range(later):
            both = inner[earlier] + inner[later] + between[earlier]
            cost = both / (totals[earlier] + totals[later])
            cost -= inner[earlier] / totals[earlier] + inner[later] / totals[later]
            if cost < lowest:
                lowest, kept, freed, joint = cost, earlier, later, both
    last = n_clusters - 1
    totals[kept], inner[kept] = totals[kept] + totals[freed], joint
    totals[freed], inner[freed] = totals[last], inner[last]
    for point in range(len(labels)):
        sums[kept, point] += sums[freed, point]
        sums[freed, point] = sums[last, point]
        if labels[point] == freed:
            labels[point] = kept
        elif labels[point] == last:
            labels[point] = freed
