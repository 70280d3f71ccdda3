"""Find equal rows, and put rows in an order that depends on their values alone."""

from typing import NamedTuple

import numpy as np

from .._kernels import rows as kernels
from .._kernels.table import SPARSE, Table
from .block import Array, Block, row_items
from .threads import Workers


class Hasher(NamedTuple):
    """Hashes rows alike however they are stored, shifted, or scaled by a power of two."""

    lowest: Array
    scales: Array

    @classmethod
    def from_ranges(cls, ranges: Array) -> "Hasher":
        lowest, highest = ranges
        return cls(lowest, np.ldexp(1.0, -np.maximum(np.frexp(highest - lowest)[1], -1000)))

    @classmethod
    def plain(cls, n_features: int) -> "Hasher":
        """Return a hasher that is good for finding copies, but moves with the data."""
        return cls(np.zeros(n_features), np.ones(n_features))

    def hash(self, table: Table, workers: Workers) -> Array:
        hashes = np.empty(table.n_rows, np.uint64)
        workers.run(
            lambda start, stop: kernels.hash_rows(table, *self, start, stop, hashes),
            table.n_rows,
            0.5 * row_items(table) + 3,
        )
        return hashes


def union(ranges: list[Array]) -> Array:
    if len(ranges) == 1:
        return ranges[0]
    parts = np.array(ranges)
    return np.array([parts[:, 0].min(axis=0), parts[:, 1].max(axis=0)])


def column_ranges(block: Block, workers: Workers) -> Array:
    """Return the lowest and the highest value of each column, over rows with weight."""
    table = block.table

    def measure(start: int, stop: int) -> Array:
        ranges = np.zeros((3, table.n_features))
        ranges[0], ranges[1] = np.inf, -np.inf
        kernels.widen_ranges(table, block.weights, start, stop, ranges)
        if table.storage == SPARSE:
            has_zero = ranges[2] < np.count_nonzero(block.weights[start:stop])
            np.minimum(ranges[0], 0, out=ranges[0], where=has_zero)
            np.maximum(ranges[1], 0, out=ranges[1], where=has_zero)
        return ranges[:2]

    return union(workers.run(measure, table.n_rows, 0.5 * row_items(table)))


def link_copies(table: Table, hashes: Array, tags: Array) -> tuple[Array, Array]:
    """Return each row's first copy and next copy among the rows with its tag, or -1.

    Rows with a negative tag are left out.
    """
    n_rows = table.n_rows
    slots = np.full(1 << (2 * n_rows).bit_length(), -1, np.int32)
    first, following = np.full((2, n_rows), -1, np.int32)
    kernels.link_copies(table, hashes, tags, slots, first, following)
    return first, following


def merge_copies(block: Block, hashes: Array) -> tuple[Block, Array]:
    """Return the distinct rows with weight, and their hashes, in the order of those.

    A merged row has the total weight of its copies, and their mean `y`, which must be 2-D.
    """
    n_rows = block.table.n_rows
    tags = np.subtract(block.weights > 0, 1, dtype=np.int32)
    first = link_copies(block.table, hashes, tags)[0] + 1  # bin 0 takes the weightless
    totals = np.bincount(first, block.weights, n_rows + 1)[1:]
    kept = totals.nonzero()[0]
    kept = kept[hashes[kept].argsort()]
    weights, y = totals[kept], None
    if block.y is not None:
        y = block.y[kept]
        if len(kept) < n_rows:  # copies that agree keep their exact value
            sums = np.zeros((n_rows + 1, y.shape[1]))
            np.add.at(sums, first, block.y * block.weights[:, None])
            rows, columns = (block.y != block.y[first - 1]).nonzero()
            is_disputed = np.zeros(sums.shape, bool)
            is_disputed[first[rows], columns] = True
            y = np.where(is_disputed[kept + 1], sums[kept + 1] / weights[:, None], y)
    return Block.of(block.X[kept], weights, y), hashes[kept]
