"""A k-d tree whose leaves are searched many rows at a time.

A node is cut at the mean of a few of its rows. That takes one pass where a median takes
several, and it tends to fall between clusters. Node 0 is the root, and children come after
their parent.

A leaf holds up to 16 *groups* of 32 nearby rows. One line of SIMD lanes gives a query's distance
to the boxes of all its groups, and two lines those to all rows of a group. That leaves few
branches to mispredict, which is where a plain tree spends its time.
"""

from typing import Any, NamedTuple

import numpy as np

from .found import offer, put_at
from .jit import DoubleBuffer, DoubleBuffer2D, IntBuffer, IntBuffer2D, LongBuffer, helper, kernel
from .measure import Request
from .scan import ScanRows, score_limit, score_tile
from .simd import (
    DOUBLE_LANES,
    bits,
    load_line,
    lowest_bit,
    maximum,
    minimum,
    only_lane,
    smallest,
    store,
    where,
)
from .smallest import N_KEYS, bound_from, keep_smallest, no_keys, rank_among
from .table import Table, item, term

GROUP = 2 * DOUBLE_LANES  # as many rows as a 16-bit panel holds
LEAF_SIZE = DOUBLE_LANES * GROUP
_LEAF_LEVELS = DOUBLE_LANES.bit_length() - 1
MIN_LEAF = 2 * GROUP
_MIN_SHARE = 16  # a child has at least one in this many of its parent's rows,
MAX_DEPTH = 340  # so 2**31 rows need no more levels than this
_ROUNDING = 1 - 2.0**-40  # a box's terms may be added in another order than a row's
_LARGEST = float(np.finfo(float).max)
_ZEROS_THEN_INFINITIES = np.repeat([0, np.inf], GROUP)

LEFT, AXIS, START, STOP, PANEL = range(5)


class Tree(NamedTuple):
    """Rows are sorted into slots, so that each node holds a run of them."""

    ids: IntBuffer  # (n_rows,) the row in each slot
    # (n_nodes, 5): the LEFT child, which the right one follows, or 0 in a leaf; the AXIS of the
    # cut; the START and STOP of the node's slots; and a leaf's first PANEL in a screen
    nodes: IntBuffer2D
    cuts: DoubleBuffer  # (n_nodes,) no value on the left is higher, and none on the right lower
    boxes: DoubleBuffer2D  # (n_nodes, 2 * n_features) the lowest values, then the highest
    # (n_nodes * 2 * n_features * DOUBLE_LANES,) the same for a leaf's groups, one in each lane
    group_boxes: DoubleBuffer
    values: DoubleBuffer  # (n_rows * n_features + GROUP,) group by group, each column by column


@helper
def _value(tree: Tree, table: Table, slot: int, column: int) -> float:
    return item(table, tree.ids[np.uintp(slot)] * table.n_features + column)


@helper
def _choose_cut(tree: Tree, table: Table, start: int, stop: int) -> tuple[int, float]:
    """Return the column in which a sample of the slots is widest, and its mean there."""
    n_sampled = 8 if stop - start < 256 else 32
    step, axis, widest, cut = (stop - start) // n_sampled, 0, -1.0, 0.0
    for column in range(table.n_features):
        lowest, highest, total = np.inf, -np.inf, 0.0
        for pick in range(n_sampled):
            value = _value(tree, table, start + pick * step, column)
            lowest, highest, total = min(lowest, value), max(highest, value), total + value
        if highest - lowest > widest:
            axis, widest, cut = column, highest - lowest, total / n_sampled
    return axis, cut


@helper
def _partition(
    tree: Tree, table: Table, start: int, stop: int, axis: int, cut: float, spare: IntBuffer
) -> int:
    """Move the rows below `cut` to the front, without a branch. Return where the others start."""
    front, back = start, start
    for slot in range(start, stop):
        id_ = tree.ids[np.uintp(slot)]
        is_below = item(table, id_ * table.n_features + axis) < cut
        tree.ids[np.uintp(front)] = spare[np.uintp(back)] = id_
        front, back = front + is_below, back + 1 - is_below
    for offset in range(stop - front):
        tree.ids[np.uintp(front + offset)] = spare[np.uintp(start + offset)]
    return front


@helper
def _split(
    tree: Tree, table: Table, start: int, stop: int, earliest: int, latest: int, spare: IntBuffer
) -> tuple[int, float, int]:
    """Cut some slots in two, between `earliest` and `latest`. Return the axis, cut and slot.

    A cut that falls outside is tried again within its larger side, as in quickselect.
    """
    axis, cut = _choose_cut(tree, table, start, stop)
    random, ties_go_left = 1, False
    while True:
        threshold = np.nextafter(cut, np.inf) if ties_go_left else cut
        middle = _partition(tree, table, start, stop, axis, threshold, spare)
        if earliest <= middle <= latest:
            return axis, cut, middle
        if ties_go_left and middle > latest:  # so many rows equal the cut that they are split
            return axis, cut, (earliest + latest) // 2
        ties_go_left = middle == start and not ties_go_left
        start, stop = (middle, stop) if middle < earliest else (start, middle)
        if not ties_go_left:  # scattered picks keep sorted and periodic data from going quadratic
            random = (random * 1103515245 + 12345) & 0x7FFFFFFF
            cut = _value(tree, table, start + (random * (stop - start) >> 31), axis)


@kernel
def grow(
    tree: Tree,
    table: Table,
    root: int,
    first_free: int,
    max_nodes: int,
    spare: IntBuffer,
    pending: LongBuffer,
) -> int:
    """Split `root` and its descendants down to leaves, and return the next free node.

    At most `max_nodes` new nodes are numbered from `first_free`. `spare` (n_rows,) and `pending`
    (MAX_DEPTH,) are scratch space.
    """
    nodes = tree.nodes
    pending[0], n_pending, left = root, 1, first_free
    while n_pending and left < first_free + max_nodes:  # depth first, to stay in the cache
        n_pending -= 1
        node, right = pending[n_pending], left + 1
        start, stop = np.int64(nodes[node, START]), np.int64(nodes[node, STOP])
        if stop - start <= LEAF_SIZE:
            _sort_into_groups(tree, table, start, stop, spare)
            continue
        least = max(int(stop - start) // _MIN_SHARE, MIN_LEAF)
        axis, cut, middle = _split(tree, table, start, stop, start + least, stop - least, spare)
        nodes[node, LEFT], nodes[node, AXIS], tree.cuts[node] = left, axis, cut
        nodes[left, LEFT], nodes[left, START], nodes[left, STOP] = 0, start, middle
        nodes[right, LEFT], nodes[right, START], nodes[right, STOP] = 0, middle, stop
        pending[n_pending], pending[n_pending + 1] = right, left
        n_pending, left = n_pending + 2, left + 2
    return left


@helper
def _sort_into_groups(tree: Tree, table: Table, start: int, stop: int, spare: IntBuffer) -> None:
    """Halve a leaf again and again, always between two groups."""
    n_groups = (stop - start + GROUP - 1) // GROUP
    for level in range(_LEAF_LEVELS):
        for part in range(1 << level):
            first = start + GROUP * (part * n_groups >> level)
            middle = start + GROUP * ((2 * part + 1) * n_groups >> level + 1)
            last = min(start + GROUP * ((part + 1) * n_groups >> level), stop)
            if first < middle < last:
                _split(tree, table, first, last, middle, middle, spare)


@kernel
def fill(tree: Tree, table: Table, first: int, last: int) -> None:
    """Fill in the boxes, and the leaves' values, of the nodes from `first` up to `last`."""
    width, boxes = table.n_features, tree.boxes
    for node in range(last - 1, first - 1, -1):
        left, start, stop = tree.nodes[node, LEFT], tree.nodes[node, START], tree.nodes[node, STOP]
        for column in range(width):
            if left:
                lowest = min(boxes[left, column], boxes[left + 1, column])
                highest = max(boxes[left, width + column], boxes[left + 1, width + column])
            else:
                lows_at = (node * 2 * width + column) * DOUBLE_LANES
                highs_at, lowest, highest = lows_at + width * DOUBLE_LANES, np.inf, -np.inf
                for group in range(DOUBLE_LANES):
                    slot, low, high = start + group * GROUP, np.inf, -np.inf
                    n_rows = min(stop - slot, GROUP)
                    for row in range(n_rows):
                        value = _value(tree, table, slot + row, column)
                        tree.values[np.uintp(slot * width + column * n_rows + row)] = value
                        low, high = min(low, value), max(high, value)
                    tree.group_boxes[lows_at + group] = low
                    tree.group_boxes[highs_at + group] = high
                    lowest, highest = min(lowest, low), max(highest, high)
            boxes[node, column], boxes[node, width + column] = lowest, highest


@kernel
def locate(tree: Tree, queries: Table, first: int, n_levels: int, out: IntBuffer) -> None:
    """Write the first slot of the node `n_levels` down, for the queries from `first` on."""
    for top in range(0, len(out), 256):
        batch = out[top : top + 256]
        for row in range(len(batch)):
            batch[row] = 0
        for _ in range(n_levels):  # level by level, so that the loads overlap
            for row in range(len(batch)):
                node = np.uintp(batch[row])
                left = tree.nodes[node, LEFT]
                axis = tree.nodes[node, AXIS] * (left > 0)
                value = item(queries, (first + top + row) * queries.n_features + axis)
                batch[row] = left + (value >= tree.cuts[node]) if left else batch[row]
        for row in range(len(batch)):
            batch[row] = tree.nodes[np.uintp(batch[row]), START]


@helper
def _measure_group(kind: int, tree: Tree, slot: int, n_rows: int, point: DoubleBuffer) -> Any:
    """Return two lines of distances, for the `n_rows` from `slot` on, and then infinities."""
    front = load_line(_ZEROS_THEN_INFINITIES, GROUP - n_rows)
    back = load_line(_ZEROS_THEN_INFINITIES, GROUP - n_rows + DOUBLE_LANES)
    # `dense_sum` adds 16 columns as 8 pairs, and fewer in their plain order.
    n_terms = 8 if len(point) == 16 else len(point)
    for column in range(n_terms):
        here = slot * len(point) + column * n_rows
        front_term = term(kind, load_line(tree.values, here), point[column])
        back_term = term(kind, load_line(tree.values, here + DOUBLE_LANES), point[column])
        if len(point) == 16:
            here += 8 * n_rows
            front_term += term(kind, load_line(tree.values, here), point[column + 8])
            back_term += term(kind, load_line(tree.values, here + DOUBLE_LANES), point[column + 8])
        front, back = front + front_term, back + back_term
    return front, back


@helper
def _group_bounds(kind: int, tree: Tree, leaf: int, point: DoubleBuffer) -> Any:
    """Return lower bounds on the distances to a leaf's groups, and infinity past the last."""
    at, width = leaf * 2 * len(point) * DOUBLE_LANES, len(point)
    bounds = load_line(_ZEROS_THEN_INFINITIES, 0)
    for column in range(width):
        lows = load_line(tree.group_boxes, at + column * DOUBLE_LANES)
        highs = load_line(tree.group_boxes, at + (width + column) * DOUBLE_LANES)
        bounds += term(kind, maximum(minimum(highs, point[column]), lows), point[column])
    return bounds * _ROUNDING


class Scratch(NamedTuple):
    """The working space of `search_tree`."""

    points: DoubleBuffer2D  # (n_queries, n_features)
    pending: LongBuffer  # (MAX_DEPTH,) a stack of nodes to visit
    pending_bounds: DoubleBuffer  # (MAX_DEPTH,) and lower bounds on their distances
    slots: LongBuffer  # (n_groups,) the first slots of groups that wait to be offered
    distances: DoubleBuffer  # (n_groups * GROUP,) and their rows' distances


@helper
def _within(front: Any, back: Any, bound: float) -> int:
    return bits(front <= min(bound, _LARGEST)) | bits(back <= min(bound, _LARGEST)) << DOUBLE_LANES


@helper
def _offer_groups(
    tree: Tree,
    request: Request,
    list_: int,
    scratch: Scratch,
    n_groups: int,
    bound: float,
    keys: Any,
) -> None:
    """Offer the waiting rows within `bound`. Into an empty list, `keys` tell each its place."""
    found = request.found
    knows_places = 0 < found.k <= N_KEYS and found.distances[list_, 0] == np.inf
    for group in range(n_groups):
        at, slot = group * GROUP, scratch.slots[group]
        front = load_line(scratch.distances, at)
        lanes = _within(front, load_line(scratch.distances, at + DOUBLE_LANES), bound)
        while lanes:
            id_ = request.first_id + tree.ids[np.uintp(slot + lowest_bit(lanes))]
            distance = scratch.distances[np.uintp(at + lowest_bit(lanes))]
            lanes &= lanes - 1
            if knows_places:
                put_at(found, list_, rank_among(keys, distance), distance, id_)
            else:
                offer(found, list_, distance, id_)
    if knows_places:
        found.bounds[list_] = found.distances[list_, found.k - 1]


@kernel
def search_tree(tree: Tree, screen: ScanRows, request: Request, scratch: Scratch) -> int:
    """Offer each query the rows within its bound. Return the number of groups visited.

    For small k, the search keeps track of distances alone, and then offers only the rows that
    are still within the final bound. Unless its panels are empty, `screen` has a panel for each
    group, and only groups that it cannot rule out are measured.
    """
    points, pending, pending_bounds = scratch.points, scratch.pending, scratch.pending_bounds
    kind, found, width, n_visited = request.queries.kind, request.found, points.shape[1], 0
    is_small_k, is_screened = 0 < found.k <= N_KEYS, len(screen.panels.ids) > 0
    for query in range(len(points)):  # in a loop of its own, the cache misses overlap
        for column in range(width):
            points[query, column] = item(
                request.queries.table, request.rows[query] * width + column
            )
    for query in range(len(points)):
        point, list_ = points[query], request.lists[query]
        bound, keys, n_waiting = found.bounds[list_], no_keys(), np.int64(0)
        pending[0], pending_bounds[0], n_pending = 0, 0.0, 1
        while n_pending:
            n_pending -= 1
            if pending_bounds[np.uintp(n_pending)] > bound:
                continue
            node = np.uintp(pending[np.uintp(n_pending)])
            box, to_box = tree.boxes[node], 0.0
            for column in range(width):
                nearest = min(max(point[column], box[column]), box[np.uintp(width + column)])
                to_box += term(kind, point[column], nearest)
            if to_box * _ROUNDING > bound:
                continue
            while tree.nodes[node, LEFT]:
                left = tree.nodes[node, LEFT]
                value, cut = point[np.uintp(tree.nodes[node, AXIS])], tree.cuts[node]
                node = np.uintp(left + (value >= cut))
                pending[np.uintp(n_pending)] = left + (value < cut)
                pending_bounds[np.uintp(n_pending)] = term(kind, value, cut)
                n_pending += 1

            start, stop = np.int64(tree.nodes[node, START]), np.int64(tree.nodes[node, STOP])
            to_groups = _group_bounds(kind, tree, np.int64(node), point)
            limit = score_limit(kind, screen, query, bound) if is_screened else 0
            while bits(to_groups <= min(bound, _LARGEST)):  # the nearest group first
                group = lowest_bit(bits(to_groups <= smallest(to_groups)))
                to_groups = where(only_lane(to_groups, group), np.inf, to_groups)
                slot, n_visited = start + group * GROUP, n_visited + 1
                if is_screened:
                    panel = tree.nodes[node, PANEL] + group
                    biases = (load_line(screen.panels.biases, panel * GROUP),)
                    if not bits(score_tile(kind, screen, biases, query, panel)[0] <= limit):
                        continue
                n_rows = min(int(stop - slot), GROUP)
                front, back = _measure_group(kind, tree, slot, n_rows, point)
                if not _within(front, back, bound):
                    continue
                store(scratch.distances, n_waiting * GROUP, front)
                store(scratch.distances, n_waiting * GROUP + DOUBLE_LANES, back)
                scratch.slots[n_waiting] = slot
                n_waiting += 1
                if is_small_k:
                    keys = keep_smallest(keys, front, back)
                    bound = min(bound, bound_from(keys, found.k))
                if not is_small_k or n_waiting == len(scratch.slots):
                    _offer_groups(tree, request, list_, scratch, n_waiting, bound, keys)
                    bound, n_waiting = min(bound, found.bounds[list_]), np.int64(0)
        _offer_groups(tree, request, list_, scratch, n_waiting, bound, keys)
    return n_visited
