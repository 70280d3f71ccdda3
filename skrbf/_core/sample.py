"""A bounded, weighted sample that stands in for all the rows.

Whether a row is drawn depends on its hash. So the sample is the same for any row order
or block layout, and for weights in place of repeats. Rows that would otherwise be
missed (far ones, heavy ones, those of rare classes) are drawn more often, and weigh
less in proportion. Those come last, so the first third of a sample is a uniform one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._kernels.table import Table
from .block import Array, Block, as_table, dense, find_middle, join
from .copies import Hasher, column_ranges, merge_copies, union
from .nearest import distances_to_point
from .source import Source
from .threads import Workers

_PILOT_ROWS = 1024  # estimates the number of distinct rows to about 3%
_BUCKET_BITS = 16
_HEAVY_SHARE = 2.0**-10  # a bucket of hashes with this share of the weight is kept whole
_MAX_IMPORTANCE = 4096.0  # bounds the sample when many rows are far away


class Sample(NamedTuple):
    block: Block  # distinct rows, in an order that is random but depends only on them
    n_distinct: float  # in all the data: an estimate, unless the sample is complete
    is_complete: bool
    ranges: Array  # each column's lowest and highest value in all the data
    factors: Array | None = None  # how many rows each stands for; only kept along with targets


class _Odds(NamedTuple):
    """How likely each row is to be drawn."""

    rate: float
    origin: Array
    spread: float
    is_heavy: Array  # by bucket
    class_boosts: Array | None

    def of(self, block: Block, hashes: Array, workers: Workers) -> Array:
        odds = distances_to_point(block.table, self.origin, workers)
        odds = np.minimum(odds, self.spread * _MAX_IMPORTANCE, out=odds)
        odds /= self.spread
        odds += 1 if self.class_boosts is None else 1 + self.class_boosts[block.y]
        odds *= self.rate
        if self.is_heavy.any():
            odds[self.is_heavy[_buckets(hashes)]] = 1
        return odds


def _buckets(hashes: Array) -> Array:
    return (hashes & np.uint64(2**_BUCKET_BITS - 1)).view(np.int64)


def _merge_parts(parts: list[tuple[Block, Array]]) -> tuple[Block, Array]:
    if len(parts) == 1:
        return parts[0]
    blocks, hashes = zip(*parts, strict=True)
    return merge_copies(join(list(blocks)), np.concatenate(hashes))


def _pilot(block: Block, hasher: Hasher, workers: Workers) -> tuple[Any, Array]:
    """Return the distinct rows with the lowest hashes, and the weight in each bucket."""
    hashes = hasher.hash(block.table, workers)
    has_weight = block.weights > 0
    for share in (2 * _PILOT_ROWS / len(hashes), 64 * _PILOT_ROWS / len(hashes), 1.0):
        limit = np.uint64(min(int(share * 2**64), 2**64 - 1))
        rows = ((hashes <= limit) & has_weight).nonzero()[0]
        lowest, first = np.unique(hashes[rows], return_index=True)
        if len(lowest) >= _PILOT_ROWS:
            break
    pilot = Block.of(block.X[rows[first[:_PILOT_ROWS]]]), lowest[:_PILOT_ROWS]
    return pilot, np.bincount(_buckets(hashes), block.weights, 2**_BUCKET_BITS)


def _spread(table: Table, origin: Array, workers: Workers) -> float:
    distances = distances_to_point(table, origin, workers)
    return float(np.minimum(distances, np.quantile(distances, 0.99)).mean()) or 1.0


def _draw(
    block: Block, hasher: Hasher, odds: _Odds | None, targets: Any, workers: Workers
) -> tuple[Block, Array]:
    hashes = hasher.hash(block.table, workers)
    factors = np.ones(len(hashes))
    if odds is not None:
        chances = odds.of(block, hashes, workers)
        rows = ((hashes >> np.uint64(11)).view(np.int64) < chances * 2.0**53).nonzero()[0]
        # In 64ths, so that whole weights stay exact and add up alike in any order.
        factors = (64 / chances[rows].clip(max=1)).round() / 64
        block, hashes = block.take(rows), hashes[rows]
        block = block._replace(weights=block.weights * factors)
    if block.y is not None:  # the factors ride along, to be averaged over copies too
        block = block._replace(y=np.column_stack([targets(block.y), factors]))
    return merge_copies(block, hashes)


def draw_sample(
    source: Source,
    size: int,
    workers: Workers,
    targets: Callable[[Any], Array] = np.asarray,
    class_totals: Array | None = None,
) -> Sample:
    """Return about `size` distinct rows, or all of them if there are not many more.

    `targets` turns a block's `y` into the 2-D values that are averaged over copies.
    """
    ranges = union(source.map(column_ranges, workers))
    hasher = Hasher.from_ranges(ranges)
    odds, n_distinct = None, 0.0
    if source.n_rows > size:
        parts, buckets = zip(*source.map(_pilot, hasher, workers), strict=True)
        pilot, hashes = _merge_parts(list(parts))
        if len(hashes) >= _PILOT_ROWS:
            n_distinct = _PILOT_ROWS * 2.0**64 / float(hashes[_PILOT_ROWS - 1])
        # With this margin, `size` rows are complete whether or not they get a pilot.
        if n_distinct > 1.25 * size:
            origin = find_middle(as_table(dense(pilot.X[:15])))[0]
            spread = _spread(as_table(pilot.X[:_PILOT_ROWS]), origin, workers)
            weights = np.sum(buckets, axis=0)
            boosts = None
            if class_totals is not None:  # a class of average size gets half a share more
                boosts = class_totals.mean() / 2 / np.where(class_totals > 0, class_totals, 1)
            rate = size / n_distinct / (2 if boosts is None else 2.5)
            odds = _Odds(rate, origin, spread, weights > _HEAVY_SHARE * weights.sum(), boosts)
    block = _merge_parts(source.map(_draw, hasher, odds, targets, workers))[0]
    facts = n_distinct if odds else block.table.n_rows, odds is None, ranges
    if block.y is None:
        return Sample(block, *facts)
    return Sample(block._replace(y=block.y[:, :-1]), *facts, block.y[:, -1])
