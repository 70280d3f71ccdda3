"""A bounded, weighted sample that stands in for all the rows.

Whether a row is drawn depends on its hash. So the sample is the same for any row order
or block layout, and for weights in place of repeats. Rows that would otherwise be
missed (far ones, heavy ones, those of rare classes) are drawn more often, and weigh
less in proportion. Those come last, so the first third of a sample is a uniform one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .block import Array, Block, as_table, dense, find_middle, gather, join
from .duplicates import Hasher, Merge, column_ranges, union
from .nearest import distances_to_point
from .source import Source
from .threads import SERIAL, Workers

_PILOT_ROWS = 1024  # estimates the number of distinct rows to about 3%
_PILOT_MARGIN = 1.25  # eight times that error: `size` rows are complete, with a pilot or without
_BUCKET_BITS = 16
_HEAVY_SHARE = 2.0**-10  # a bucket of hashes with this share of the weight is kept whole
_MAX_IMPORTANCE = 4096.0  # bounds the sample when many rows are far away
_WEIGHT_STEP = 2.0**-6  # multiples of it keep whole weights exact, so that they add up in any order
_LARGEST_VARIANCE = 1e200  # its weighted sums stay finite

Encoder = Callable[[Block], Array]


class Sample(NamedTuple):
    block: Block  # distinct rows, in an order that is random but depends only on them
    n_distinct: float  # in all the data: an estimate, unless the sample is complete
    is_complete: bool
    ranges: Array  # (2, n_features) each column's lowest and highest value in all the data
    inflations: Array  # (n_rows,) by how much sampling has multiplied each row's weight
    places: Array | None = None  # of each of the source's rows in `block`, if all are there


class _Part(NamedTuple):
    """Rows drawn from one block or from several."""

    block: Block
    hashes: Array  # (n_rows,)
    inflations: Array  # (n_rows,)
    merge: Merge | None = None  # the one that made these rows

    def merged(self, workers: Workers = SERIAL) -> _Part:
        """Return the distinct rows with weight, in order of hash, with their mean targets."""
        block, merge = self.block, Merge.of(self.block, self.hashes)
        rows = Block.of(gather(block.X, merge.kept, workers), merge.weights)
        inflations = self.inflations[merge.kept]
        if block.targets is not None:
            # Duplicates differ in their chances only by their class, which makes targets.
            rows, inflations = (
                rows._replace(targets=merge.mean(block.targets)),
                merge.mean(self.inflations),
            )
        if block.variances is not None:
            means = np.zeros(block.targets.shape)
            means[merge.kept] = rows.targets
            with np.errstate(over="ignore"):
                squares = block.variances + (block.targets - means[merge.first]) ** 2
            rows = rows._replace(variances=merge.mean(squares.clip(max=_LARGEST_VARIANCE)))
        return _Part(block=rows, hashes=self.hashes[merge.kept], inflations=inflations, merge=merge)


def _join(parts: list[_Part]) -> _Part:
    if len(parts) == 1:
        return parts[0]
    return _Part(
        block=join([part.block for part in parts]),
        hashes=np.concatenate([part.hashes for part in parts]),
        inflations=np.concatenate([part.inflations for part in parts]),
    ).merged()


class _Chances(NamedTuple):
    """How likely each row is to be drawn: a mixture of uniform, far and rare rows."""

    rate: float
    origin: Array  # (n_features,) a point amid the rows
    spread: float  # the mean squared distance from it, without the farthest rows
    is_heavy: Array  # (n_buckets,)
    class_boosts: Array | None  # (n_classes,)

    def of(self, block: Block, hashes: Array, workers: Workers) -> Array:
        chances = distances_to_point(block.table, self.origin, workers)
        chances = np.nan_to_num(chances.clip(max=self.spread * _MAX_IMPORTANCE), nan=self.spread)
        chances /= self.spread
        chances += 1 if self.class_boosts is None else 1 + self.class_boosts[block.codes]
        chances *= self.rate
        if self.is_heavy.any():
            chances[self.is_heavy[_buckets(hashes)]] = 1
        return chances


def _buckets(hashes: Array) -> Array:
    return (hashes & np.uint64(2**_BUCKET_BITS - 1)).view(np.int64)


def _pilot(block: Block, hasher: Hasher, workers: Workers) -> tuple[_Part, Array]:
    """Return the distinct rows with the lowest hashes, and the weight in each bucket."""
    hashes = hasher.hash(block.table, workers)
    has_weight = block.weights > 0
    # Sorting few candidates is enough, unless most rows are duplicates.
    for share in (2 * _PILOT_ROWS / len(hashes), 64 * _PILOT_ROWS / len(hashes), 1.0):
        limit = np.uint64(min(int(share * 2**64), 2**64 - 1))
        rows = ((hashes <= limit) & has_weight).nonzero()[0]
        lowest, first = np.unique(hashes[rows], return_index=True)
        if len(lowest) >= _PILOT_ROWS:
            break
    pilot = Block.of(block.X[rows[first[:_PILOT_ROWS]]])
    part = _Part(block=pilot, hashes=lowest[:_PILOT_ROWS], inflations=pilot.weights)
    return part, np.bincount(_buckets(hashes), block.weights, 2**_BUCKET_BITS)


def _plan(
    source: Source, size: int, hasher: Hasher, class_totals: Array | None, workers: Workers
) -> tuple[_Chances | None, float]:
    """Return the chances that draw `size` rows, or None for all, and the distinct rows' number."""
    parts, buckets = zip(*source.map(_pilot, hasher, workers), strict=True)
    pilot = _join(list(parts))
    if len(pilot.hashes) < _PILOT_ROWS:
        return None, len(pilot.hashes)
    n_distinct = _PILOT_ROWS * 2.0**64 / float(pilot.hashes[_PILOT_ROWS - 1])
    if n_distinct <= _PILOT_MARGIN * size:
        return None, n_distinct
    rows = pilot.block.X[:_PILOT_ROWS].copy()
    np.nan_to_num(rows if isinstance(rows, np.ndarray) else rows.data, copy=False)
    origin = find_middle(as_table(dense(rows[:15])))[0]  # sparse rows are densified, so few
    distances = distances_to_point(as_table(rows), origin, workers)
    weights, boosts, n_shares = np.sum(buckets, axis=0), None, 2.0
    if class_totals is not None:  # a class of average size gets half a share more
        boosts = class_totals.mean() / 2 / np.where(class_totals > 0, class_totals, 1)
        n_shares += 0.5
    chances = _Chances(
        rate=size / n_distinct / n_shares,
        origin=origin,
        spread=float(np.minimum(distances, np.quantile(distances, 0.99)).mean()) or 1.0,
        is_heavy=weights > _HEAVY_SHARE * weights.sum(),
        class_boosts=boosts,
    )
    return chances, n_distinct


def _draw(
    block: Block, hasher: Hasher, chances: _Chances | None, encode: Encoder | None, workers: Workers
) -> _Part:
    hashes = hasher.hash(block.table, workers)
    inflations = np.ones(len(hashes))
    if chances is not None:
        chance = chances.of(block, hashes, workers)
        rows = ((hashes >> np.uint64(11)).view(np.int64) < chance * 2.0**53).nonzero()[0]
        inflations = (1 / _WEIGHT_STEP / chance[rows].clip(max=1)).round() * _WEIGHT_STEP
        block, hashes = block.take(rows), hashes[rows]
        block = block._replace(weights=block.weights * inflations)
    if block.targets is not None and block.variances is None:
        block = block._replace(variances=np.zeros(block.targets.shape))
    if encode is not None:
        block = block._replace(targets=encode(block))
    return _Part(block=block, hashes=hashes, inflations=inflations).merged(workers)


def draw_sample(
    source: Source,
    size: int,
    workers: Workers,
    encode: Encoder | None = None,
    class_totals: Array | None = None,
) -> Sample:
    """Return about `size` distinct rows, or all of them if there are not many more.

    `encode` gives a block's targets, which are averaged over duplicates. Real targets also get
    their variances.
    """
    ranges = union(source.map(column_ranges, workers))
    hasher = Hasher.from_ranges(ranges)
    chances, n_distinct = None, 0.0
    if source.n_rows > size:
        chances, n_distinct = _plan(source, size, hasher, class_totals, workers)
    parts = source.map(_draw, hasher, chances, encode, workers)
    drawn, places = _join(parts), None
    if chances is None and len(parts) == 1 and drawn.merge and drawn.merge.first.min() >= 0:
        places = drawn.merge.places()
    return Sample(
        block=drawn.block,
        n_distinct=n_distinct if chances else drawn.block.table.n_rows,
        is_complete=chances is None,
        ranges=ranges,
        inflations=drawn.inflations,
        places=places,
    )
