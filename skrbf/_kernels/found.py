"""What a search has found so far: each query's nearest rows, or all pairs within a radius.

Rows are ranked by distance and then by id, so the order in which they are offered never
changes a result.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .jit import DoubleBuffer, DoubleBuffer2D, LongBuffer, LongBuffer2D, helper, kernel
from .simd import emit_address, emit_splat

BLOCK = 8  # a sorted list holds whole blocks of this many places
MAX_SORTED = 256  # inserting takes time in a list's length, so longer lists are heaps
ID_BITS = 32


class Found(NamedTuple):
    """Lists of rows, one for each query of a chunk.

    With k > 0, a list keeps its `capacity` best rows. Empty places are at infinite distance.

    With k = 0 the search is by radius. `distances` and `ids` then have a single row, a log that
    all lists share, and an id there is ``list << ID_BITS | row``.
    """

    k: int
    bounds: DoubleBuffer  # (n_lists,) no farther row is needed: the k-th distance, or the radius
    distances: DoubleBuffer2D  # (n_lists, capacity)
    ids: LongBuffer2D  # (n_lists, capacity)
    n_logged: LongBuffer  # (1,) pairs within the radius, even those that the log had no room for


@intrinsic
def _insert_in_block(typing: Any, distances: Any, ids: Any, at: Any, new: Any, carry: Any) -> Any:
    """Insert `new`, a (distance, id), into a sorted list: the step for the block at `at`.

    Places that rank before `new` stay, and the others move up by one. `carry` moves into this
    block's first place, and the result into the next block's.
    """

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = [
            emit_address(context, builder, kind, array, values[2], BLOCK)
            for kind, array in zip((distances, ids), values[:2], strict=True)
        ]
        old = [builder.load(address, align=8) for address in addresses]
        added = [emit_splat(builder, builder.extract_value(values[3], i), BLOCK) for i in (0, 1)]
        wins_tie = builder.and_(
            builder.fcmp_ordered("==", old[0], added[0]), builder.icmp_signed("<", old[1], added[1])
        )
        stays = builder.or_(builder.fcmp_ordered("<", old[0], added[0]), wins_tie)
        up_by_one = ir.Constant(ir.VectorType(ir.IntType(32), BLOCK), [BLOCK, *range(BLOCK - 1)])
        result = values[4]
        for field in (0, 1):
            moving = builder.select(stays, added[field], old[field])
            first = emit_splat(builder, builder.extract_value(values[4], field), BLOCK)
            moved = builder.shuffle_vector(moving, first, up_by_one)
            builder.store(builder.select(stays, old[field], moved), addresses[field], align=8)
            last = builder.extract_element(moving, ir.IntType(32)(BLOCK - 1))
            result = builder.insert_value(result, last, field)
        return result

    return carry(distances, ids, types.int64, new, carry), codegen


@helper
def _sink(found: Found, list_: int, size: int, distance: float, id_: int) -> None:
    """Replace the top of a heap that has the worst (distance, id) on top."""
    distances, ids = found.distances[list_], found.ids[list_]
    at = np.uintp(0)
    while True:
        left = 2 * np.int64(at) + 1
        if left >= size:
            break
        child, right = np.uintp(left), np.uintp(left + (left + 1 < size))
        if (distances[right] > distances[child]) | (
            (distances[right] == distances[child]) & (ids[right] > ids[child])
        ):
            child = right
        if (distances[child] < distance) | ((distances[child] == distance) & (ids[child] <= id_)):
            break
        distances[at], ids[at] = distances[child], ids[child]
        at = child
    distances[at], ids[at] = distance, id_


@helper
def offer(found: Found, list_: int, distance: float, id_: int) -> None:
    """Consider one row for a list, and lower the list's bound."""
    capacity, at = found.ids.shape[1], np.uintp(list_)
    if found.k == 0:
        if distance <= found.bounds[at]:
            place = found.n_logged[0]
            found.n_logged[0] = place + 1
            if place < capacity:
                found.distances[0, place], found.ids[0, place] = distance, list_ << ID_BITS | id_
    elif capacity <= MAX_SORTED:  # without a branch on the distance, which is hard to predict
        carry = new = distance, np.int64(id_)
        place = list_ * capacity
        while place < (list_ + 1) * capacity:
            carry = _insert_in_block(found.distances, found.ids, place, new, carry)
            place += BLOCK
        found.bounds[at] = found.distances[at, np.uintp(found.k - 1)]
    else:
        worst = found.distances[at, 0]
        if distance < worst or (distance == worst and id_ < found.ids[at, 0]):
            _sink(found, list_, capacity, distance, id_)
            found.bounds[at] = found.distances[at, 0]


@helper
def put_at(found: Found, list_: int, rank: int, distance: float, id_: int) -> None:
    """Write a row into a sorted list that is being filled in any order, and has gaps till then.

    `rank` rows are known to be nearer. Rows that share a rank sort themselves out behind it.
    """
    distances, ids, at = found.distances[list_], found.ids[list_], np.uintp(rank)
    while at < len(ids):
        if distances[at] == np.inf:
            distances[at], ids[at] = distance, id_
            return
        if distance < distances[at] or (distance == distances[at] and id_ < ids[at]):
            distances[at], ids[at], distance, id_ = distance, id_, distances[at], ids[at]
        at += np.uintp(1)


@kernel
def sort_heaps(found: Found) -> None:
    """Sort lists that are longer than `MAX_SORTED`."""
    for list_ in range(len(found.ids)):
        distances, ids = found.distances[list_], found.ids[list_]
        for last in range(len(ids) - 1, 0, -1):
            distance, id_ = distances[last], ids[last]
            distances[last], ids[last] = distances[0], ids[0]
            _sink(found, list_, last, distance, id_)


@kernel
def group_log(found: Found, starts: LongBuffer, distances: DoubleBuffer, ids: LongBuffer) -> None:
    """Sort a complete log by list, into `distances` and `ids` (n_pairs,).

    `starts` (n_lists + 1,) comes as zeros, and gets the place where each list starts.
    """
    for at in range(len(ids)):
        starts[found.ids[0, at] >> ID_BITS] += 1
    for list_ in range(1, len(starts)):
        starts[list_] += starts[list_ - 1]
    for at in range(len(ids)):  # each list fills from its end
        list_ = found.ids[0, at] >> ID_BITS
        starts[list_] -= 1
        distances[starts[list_]] = found.distances[0, at]
        ids[starts[list_]] = found.ids[0, at] - (list_ << ID_BITS)
