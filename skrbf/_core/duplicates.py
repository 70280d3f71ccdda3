"""Find equal rows, and put rows in an order that depends on their values alone."""

from typing import NamedTuple

import numpy as np

from .._kernels import rows as kernels
from .._kernels.table import SPARSE, Table
from .block import Array, Block
from .cost import pass_ns
from .threads import Workers


class Hasher(NamedTuple):
    """Hashes rows alike however they are stored, shifted, or scaled by a power of two."""

    lowest: Array  # (n_features,) subtracted from each row
    scales: Array  # (n_features,) powers of two that then bring each column's range to about 1

    @classmethod
    def from_ranges(cls, ranges: Array) -> Hasher:
        lowest, highest = np.where(ranges[0] <= ranges[1], ranges, 0.0)  # a column may be all NaN
        exponents = np.maximum(np.frexp(highest - lowest)[1], -1000)  # keeps the scales finite
        return cls(lowest=lowest, scales=np.ldexp(1.0, -exponents))

    @classmethod
    def plain(cls, n_features: int) -> Hasher:
        """Return a hasher that is good for finding duplicates, but moves with the data."""
        return cls(lowest=np.zeros(n_features), scales=np.ones(n_features))

    def hash(self, table: Table, workers: Workers) -> Array:
        hashes = np.empty(table.n_rows, np.uint64)
        workers.run(
            lambda start, stop: kernels.hash_rows(
                table, self.lowest, self.scales, start, stop, hashes
            ),
            table.n_rows,
            pass_ns(table),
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

    return union(workers.run(measure, table.n_rows, pass_ns(table)))


def link_duplicates(table: Table, hashes: Array, tags: Array) -> tuple[Array, Array]:
    """Return each row's first duplicate and next duplicate among the rows with its tag, or -1.

    Rows with a negative tag are left out.
    """
    n_rows = table.n_rows
    slots = np.full(1 << (2 * n_rows).bit_length(), -1, np.int32)
    first, following = np.full((2, n_rows), -1, np.int32)
    kernels.link_duplicates(table, hashes, tags, slots, first, following)
    return first, following


class Merge(NamedTuple):
    """How rows collapse into the distinct ones among those with weight."""

    kept: Array  # (n_distinct,) the first row of each group of duplicates, in order of hash
    first: Array  # (n_rows,) the first row of each row's group, or -1 without weight
    row_weights: Array  # (n_rows,)
    weights: Array  # (n_distinct,) each group's total

    @classmethod
    def of(cls, block: Block, hashes: Array) -> Merge:
        tags = np.subtract(block.weights > 0, 1, dtype=np.int32)
        first = link_duplicates(block.table, hashes, tags)[0]
        totals = np.bincount(first + 1, block.weights, len(first) + 1)[1:]
        kept = totals.nonzero()[0]
        kept = kept[hashes[kept].argsort()]
        return cls(kept=kept, first=first, row_weights=block.weights, weights=totals[kept])

    def places(self) -> Array:
        """Return where each row's group is in `kept`, or -1 for a row without weight."""
        places = np.full(len(self.first) + 1, -1)
        places[self.kept] = np.arange(len(self.kept))
        return places[self.first]

    def mean(self, values: Array) -> Array:
        """Return each group's mean of the rows' `values`, exactly where those agree."""
        n_rows, means = len(self.first), values[self.kept]
        if len(self.kept) == n_rows:
            return means
        rows = (self.first >= 0).nonzero()[0]
        groups, values = self.places()[rows], values[rows]
        sums, is_disputed = np.zeros(means.shape), np.zeros(means.shape, bool)
        np.add.at(sums, groups, (values.T * self.row_weights[rows]).T)
        differing, *columns = (values != means[groups]).nonzero()
        is_disputed[groups[differing], *columns] = True
        return np.where(is_disputed, (sums.T / self.weights).T, means)
