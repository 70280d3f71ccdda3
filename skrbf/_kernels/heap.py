"""Each query's nearest rows so far: a max-heap of k, then the rows tied with its top."""

from typing import NamedTuple

import numpy as np

from .jit import DoubleBuffer2D, LongBuffer, LongBuffer2D, helper, kernel

FEW_TIES = 48


class Found(NamedTuple):
    """Neighbour lists. A count above the capacity means that some ties were dropped."""

    k: int
    floor: float  # rows at this distance or less are passed over
    distances: DoubleBuffer2D  # (n_queries, capacity), the first k start at infinity
    ids: LongBuffer2D
    counts: LongBuffer  # start at k


@helper
def _sink(found: Found, query: int, size: int, hole: int, distance: float, id_: int) -> None:
    """Put an entry into `hole` or below it, keeping the largest (distance, id) on top."""
    distances, ids = found.distances[query], found.ids[query]
    at = np.uintp(hole)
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
def offer(found: Found, query: int, distance: float, id_: int) -> float:
    """Consider one row, and return the query's k-th distance."""
    bound = found.distances[query, 0]
    if distance > bound or distance <= found.floor:
        return bound
    if distance < bound:
        evicted = found.ids[query, 0]
        _sink(found, query, found.k, np.int64(0), distance, id_)
        if found.distances[query, 0] < bound or bound == np.inf:
            found.counts[query] = found.k
            return found.distances[query, 0]
        id_ = evicted
    at = found.counts[query]
    found.counts[query] = at + 1
    if at < found.ids.shape[1]:
        found.distances[query, at], found.ids[query, at] = bound, id_
    return bound


@kernel
def sort_found(found: Found) -> int:
    """Sort each list by (distance, id), and return the capacity that all would fit.

    More than `FEW_TIES` entries past the k-th are left for a faster sort of their ids.
    """
    needed = 0
    for query in range(len(found.counts)):
        distances, ids = found.distances[query], found.ids[query]
        size = found.counts[query]
        needed = max(needed, size)
        if size > len(ids):
            continue
        if size > found.k + FEW_TIES:
            size = found.k
        elif size > found.k:
            for hole in range(size // 2 - 1, -1, -1):
                _sink(found, query, size, hole, distances[hole], ids[hole])
        for last in range(size - 1, 0, -1):
            distance, id_ = distances[last], ids[last]
            distances[last], ids[last] = distances[0], ids[0]
            _sink(found, query, last, np.int64(0), distance, id_)
        while size and distances[size - 1] == np.inf:  # fewer than k rows exist
            size -= 1
            found.counts[query] = size
    return needed
