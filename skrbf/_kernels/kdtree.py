"""A balanced k-d tree whose leaves are runs of screened panels.

Node 1 is the root and node i has children 2i and 2i + 1. Of n panels, the j-th node of a
level holds those from ``j * n >> level`` up to ``(j + 1) * n >> level``.
"""

from typing import NamedTuple

import numpy as np

from .jit import (
    DoubleBuffer,
    DoubleBuffer2D,
    IntBuffer,
    LongBuffer,
    helper,
    kernel,
)
from .scan import Search, offer_line, score_limit, score_tile
from .simd import PAIR_LANES, load_line
from .table import Table, item, term

_SPREAD_SAMPLE = 12
_ROUNDING = 1 - 2.0**-40  # a box's terms are added in another order than a row's


class Tree(NamedTuple):
    depth: int
    ids: IntBuffer  # the row in each slot
    axes: IntBuffer  # by inner node
    cuts: DoubleBuffer
    boxes: DoubleBuffer2D  # by node: the lowest coordinates, then the highest
    rows: DoubleBuffer2D  # by slot


@helper
def _slots(tree: Tree, node: int, level: int) -> tuple[int, int]:
    rank, n_panels = node - (1 << level), (len(tree.ids) + PAIR_LANES - 1) // PAIR_LANES
    start, stop = rank * n_panels >> level, (rank + 1) * n_panels >> level
    return start * PAIR_LANES, min(stop * PAIR_LANES, len(tree.ids))


@helper
def _partition(
    keys: DoubleBuffer, ids: IntBuffer, start: int, stop: int, pivot: float, ties: bool
) -> int:
    """Move keys below the pivot (or equal, with `ties`) to the front, branch-free."""
    front = start
    for slot in range(start, stop):
        a, b = np.uintp(slot), np.uintp(front)
        key, id_ = keys[a], ids[a]
        keys[a], ids[a] = keys[b], ids[b]
        keys[b], ids[b] = key, id_
        front += (key < pivot) | (ties & (key == pivot))
    return front


@helper
def _select(keys: DoubleBuffer, ids: IntBuffer, start: int, stop: int, nth: int) -> None:
    state = 1  # scattered pivots keep sorted and periodic data from going quadratic
    while stop - start > 1:
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        third = (stop - start) // 3
        at = start + (state * third >> 31)
        a, b, c = keys[at], keys[at + third], keys[at + 2 * third]
        pivot = max(min(a, b), min(max(a, b), c))
        front = _partition(keys, ids, start, stop, pivot, np.bool_(False))
        if front == start:
            front = _partition(keys, ids, start, stop, pivot, np.bool_(True))
            if nth < front:
                return
        if nth < front:
            stop = front
        else:
            start = front


@kernel
def split_nodes(
    tree: Tree, table: Table, keys: DoubleBuffer, root: int, level: int, n_levels: int
) -> None:
    """Split `n_levels` of the subtree at `root`, each node at its widest median."""
    width = table.n_features
    for below in range(n_levels):
        for node in range(root << below, (root + 1) << below):
            start, stop = _slots(tree, node, level + below)
            axis, widest = 0, -1.0
            for column in range(width):
                lowest, highest = np.inf, -np.inf
                for slot in range(start, stop, (stop - start) // _SPREAD_SAMPLE + 1):
                    value = item(table, tree.ids[slot] * width + column)
                    lowest, highest = min(lowest, value), max(highest, value)
                if highest - lowest > widest:
                    axis, widest = column, highest - lowest
            for slot in range(start, stop):
                keys[np.uintp(slot)] = item(table, tree.ids[np.uintp(slot)] * width + axis)
            middle = _slots(tree, 2 * node, level + below + 1)[1]
            _select(keys, tree.ids, start, stop, middle)
            tree.axes[node], tree.cuts[node] = axis, keys[middle]


@kernel
def fill_boxes(tree: Tree, table: Table, root: int, level: int, n_levels: int) -> None:
    """Fill in the rows and boxes of `n_levels` from `root` down, lowest level first."""
    width, boxes = table.n_features, tree.boxes
    for below in range(n_levels - 1, -1, -1):
        for node in range(root << below, (root + 1) << below):
            start, stop = _slots(tree, node, level + below)
            for column in range(width):
                if level + below == tree.depth:
                    lowest, highest = np.inf, -np.inf
                    for slot in range(start, stop):
                        value = item(table, tree.ids[np.uintp(slot)] * width + column)
                        tree.rows[np.uintp(slot), column] = value
                        lowest, highest = min(lowest, value), max(highest, value)
                else:
                    left, right = boxes[2 * node], boxes[2 * node + 1]
                    lowest = min(left[column], right[column])
                    highest = max(left[width + column], right[width + column])
                boxes[node, column], boxes[node, width + column] = lowest, highest


@kernel
def locate(tree: Tree, queries: Table, n_levels: int, out: IntBuffer) -> None:
    """Move each query `n_levels` down from the node in `out`."""
    for _ in range(n_levels):  # level by level, so that the loads overlap
        for row in range(queries.n_rows):
            node = np.uintp(out[row])
            value = item(queries, row * queries.n_features + tree.axes[node])
            out[row] = 2 * out[row] + (value >= tree.cuts[node])


@kernel
def search_tree(
    search: Search,
    tree: Tree,
    point: DoubleBuffer,
    pending: LongBuffer,
    pending_bounds: DoubleBuffer,
) -> int:
    """Offer the near rows to each query, and return the number of leaves scanned."""
    kind, width, first_leaf = search.train.kind, len(point), 1 << tree.depth
    n_scanned = 0
    for query in range(len(search.rows)):
        for column in range(width):
            point[column] = item(search.queries.table, search.rows[query] * width + column)
        bound, limit = search.found.distances[query, 0], score_limit(search, query)
        pending[0], pending_bounds[0], n_pending = 1, 0.0, 1
        while n_pending:
            n_pending -= 1
            if pending_bounds[n_pending] > bound:
                continue
            node = pending[n_pending]
            box, to_box = tree.boxes[np.uintp(node)], 0.0
            for column in range(width):
                nearest = min(max(point[column], box[column]), box[width + column])
                to_box += term(kind, point[column], nearest)
            if to_box * _ROUNDING > bound:
                continue
            while node < first_leaf:
                value = point[np.uintp(tree.axes[np.uintp(node)])]
                cut = tree.cuts[np.uintp(node)]
                node = 2 * node + (value >= cut)
                pending[np.uintp(n_pending)] = node ^ 1
                pending_bounds[np.uintp(n_pending)] = term(kind, value, cut)
                n_pending += 1

            n_scanned += 1
            start, stop = _slots(tree, node, tree.depth)
            for slot in range(start, stop, PAIR_LANES):
                panel, initial = slot // PAIR_LANES, (load_line(search.panels.biases, slot),)
                scores = score_tile(search, initial, query, panel)[0]
                limit = offer_line(search, query, panel, scores, limit)
            bound = search.found.distances[query, 0]
    return n_scanned
