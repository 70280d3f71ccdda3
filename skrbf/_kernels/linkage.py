"""Agglomerative clustering of weighted points, for every linkage.

Clusters sit in slots in order of creation, and each remembers its cheapest *older*
partner. If that partner has since been merged, the remembered cost is still a lower
bound, so it is refreshed only when it reaches the front. This needs no reducibility, so
it serves centroid linkage too (after Müllner's generic algorithm, 2011).
"""

from typing import NamedTuple

import numpy as np

from .jit import (
    DoubleBuffer,
    DoubleBuffer2D,
    Doubles,
    Doubles2D,
    LongBuffer,
    LongBuffer2D,
    helper,
    kernel,
)
from .simd import DOUBLE_LANES, bits, full_like, load_line, lowest_bit, minimum, smallest, store

SINGLE, COMPLETE, AVERAGE, CENTROID, WARD = range(5)

# Rows of `Forest.numbers` and of `Forest.links`, by slot. BOUND is the cost of merging with the
# PARTNER node, or a lower bound if that is gone. COST is scratch.
WEIGHT, INVERSE_WEIGHT, N_LEAVES, BOUND, COST = range(5)
NODE, PARTNER, MATRIX_ROW = range(3)


class Forest(NamedTuple):
    """The clusters so far, as centroids or as a matrix. The other form is empty."""

    linkage: int  # SINGLE, COMPLETE, AVERAGE, CENTROID or WARD
    centroids: DoubleBuffer2D  # (n_features, capacity)
    matrix: DoubleBuffer2D  # (n_leaves, n_leaves); a pair's entry is in the newer one's row
    numbers: DoubleBuffer2D  # (5, capacity) each slot's WEIGHT to COST
    links: LongBuffer2D  # (3, capacity) each slot's NODE to MATRIX_ROW
    slot_of: LongBuffer  # (n_nodes,) -1 once it is merged
    merges: DoubleBuffer2D  # (n_leaves - 1, 4) in SciPy's format, with costs for heights


@helper
def _cheapest(costs: DoubleBuffer, size: int) -> int:
    """Return the first lowest of `size` costs. Overwrites one line past them."""
    lowest = full_like(load_line(costs, 0), np.inf)
    store(costs, size, lowest)
    for first in range(0, size, DOUBLE_LANES):
        lowest = minimum(lowest, load_line(costs, first))
    best = smallest(lowest)
    for first in range(0, size, DOUBLE_LANES):
        hits = bits(load_line(costs, first) <= best)
        if hits:
            return first + lowest_bit(hits)
    return 0


@helper
def _find_partner(forest: Forest, slot: int) -> None:
    numbers, links, centroids = forest.numbers, forest.links, forest.centroids
    costs, capacity = numbers[COST], numbers.shape[1]
    if not len(centroids):
        row = forest.matrix[links[MATRIX_ROW, slot]]
        for other in range(slot):
            is_live = numbers[WEIGHT, other] > 0
            costs[other] = row[np.uintp(links[MATRIX_ROW, other])] if is_live else np.inf
    for first in range(0, slot, DOUBLE_LANES):
        line = load_line(costs, first)
        if len(centroids):
            line = full_like(line, 0.0)
            for column in range(len(centroids)):
                step = load_line(centroids, column * capacity + first) - centroids[column, slot]
                line += step * step
        if forest.linkage == WARD:
            inverses = load_line(numbers, INVERSE_WEIGHT * capacity + first)
            line /= inverses + numbers[INVERSE_WEIGHT, slot]
        store(costs, first, line)
    partner = _cheapest(costs, slot)
    numbers[BOUND, slot], links[PARTNER, slot] = costs[partner], links[NODE, partner]


@helper
def _distance(forest: Forest, slot: int, other: int) -> float:
    rows = forest.links[MATRIX_ROW]
    return forest.matrix[np.uintp(rows[max(slot, other)]), np.uintp(rows[min(slot, other)])]


@helper
def _merge(forest: Forest, a: int, b: int, new: int) -> None:
    numbers, centroids = forest.numbers, forest.centroids
    weight = numbers[WEIGHT, a] + numbers[WEIGHT, b]
    share_a, share_b = numbers[WEIGHT, a] / weight, numbers[WEIGHT, b] / weight
    for column in range(len(centroids)):
        step = centroids[column, b] - centroids[column, a]
        centroids[column, new] = centroids[column, a] + share_b * step
    if len(centroids):
        centroids[0, a] = centroids[0, b] = np.inf
    else:  # the Lance-Williams updates; the new cluster takes over b's row
        row = forest.links[MATRIX_ROW, new] = forest.links[MATRIX_ROW, b]
        inner = 0.0 if forest.linkage == AVERAGE else share_a * share_b * _distance(forest, a, b)
        for other in range(new):
            if numbers[WEIGHT, other] > 0:
                to_a, to_b = _distance(forest, a, other), _distance(forest, b, other)
                if forest.linkage == SINGLE:
                    distance = min(to_a, to_b)
                elif forest.linkage == COMPLETE:
                    distance = max(to_a, to_b)
                else:
                    distance = max(share_a * to_a + share_b * to_b - inner, 0.0)
                forest.matrix[row, forest.links[MATRIX_ROW, other]] = distance
    numbers[WEIGHT, new], numbers[INVERSE_WEIGHT, new] = weight, 1 / weight
    numbers[N_LEAVES, new] = numbers[N_LEAVES, a] + numbers[N_LEAVES, b]
    for slot in (a, b):
        numbers[WEIGHT, slot], numbers[BOUND, slot] = 0.0, np.inf
        forest.slot_of[forest.links[NODE, slot]] = -1


@helper
def _compact(forest: Forest, size: int) -> int:
    n_live = 0
    for slot in range(size):
        if forest.numbers[WEIGHT, slot] > 0:
            for field in range(COST):
                forest.numbers[field, n_live] = forest.numbers[field, slot]
            for field in range(len(forest.links)):
                forest.links[field, n_live] = forest.links[field, slot]
            for column in range(len(forest.centroids)):
                forest.centroids[column, n_live] = forest.centroids[column, slot]
            forest.slot_of[forest.links[NODE, n_live]] = n_live
            n_live += 1
    return n_live


def capacity_for(n_leaves: int) -> int:
    """Return the slots needed between compactions, in an odd number of whole lines."""
    return ((n_leaves + n_leaves // 8) // DOUBLE_LANES + 3 | 1) * DOUBLE_LANES


@kernel
def agglomerate(forest: Forest, weights: Doubles, size: int, start: int, stop: int) -> int:
    """Create nodes `start` to `stop`, leaves first. Takes and returns the slots in use.

    weights : (n_leaves,)
    """
    numbers, links, n_leaves = forest.numbers, forest.links, len(weights)
    node = start
    while node < stop:
        slot = size
        if node < n_leaves:
            numbers[WEIGHT, slot], numbers[INVERSE_WEIGHT, slot] = (
                weights[node],
                1 / weights[node],
            )
            numbers[N_LEAVES, slot], links[MATRIX_ROW, slot] = 1, node
        else:
            n_live = 2 * n_leaves - node
            if size > n_live + n_live // 8 + 8:
                slot = size = _compact(forest, size)
            newer = _cheapest(numbers[BOUND], size)
            older = forest.slot_of[links[PARTNER, newer]]
            if older < 0:
                slot = newer
            else:
                merge = forest.merges[node - n_leaves]
                merge[0], merge[1] = links[NODE, older], links[NODE, newer]
                merge[2] = numbers[BOUND, newer]
                _merge(forest, older, newer, slot)
                merge[3] = numbers[N_LEAVES, slot]
        if slot == size:
            links[NODE, slot], forest.slot_of[node] = node, slot
            node += 1
            size += 1
        _find_partner(forest, slot)
    return size


@kernel
def cut_tree(
    merges: Doubles2D,
    leaves: Doubles2D,
    weights: Doubles,
    labels: LongBuffer,
    totals: DoubleBuffer,
    means: DoubleBuffer2D,
) -> None:
    """Undo merges until ``len(means)`` clusters remain, and write their means.

    leaves, weights : (n_leaves, n_features) and (n_leaves,)
    labels : (n_nodes,) output, each node's cluster
    totals, means : (n_clusters,) and (n_clusters, n_features) outputs

    The outputs start at zero.
    """
    n_leaves, n_clusters = len(leaves), 1
    for step in range(len(merges) - 1, -1, -1):
        older, newer = np.int64(merges[step, 0]), np.int64(merges[step, 1])
        labels[older] = labels[newer] = labels[n_leaves + step]
        if n_clusters < len(means):
            labels[newer] = n_clusters
            n_clusters += 1
    for leaf in range(n_leaves):
        label = labels[leaf]
        totals[label] += weights[leaf]
        share = weights[leaf] / totals[label]
        for column in range(leaves.shape[1]):
            means[label, column] += share * (leaves[leaf, column] - means[label, column])
