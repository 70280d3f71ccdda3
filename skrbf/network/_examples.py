"""Turn a sample into examples that can stand for new rows when they are left out.

Two kinds of data would mislead that validation. Readings of one thing tell each other's
targets, so they are merged. In a table of counts new rows repeat known ones, so a row that
recurs is split in two, and each half is predicted from the other.
"""

from typing import NamedTuple

import numpy as np

from .._core.block import Array, Block, Matrix, dense, join
from .._core.chunks import CACHE_ITEMS, row_chunks
from .._core.draws import waiting_times
from .._core.near_duplicates import N_NEIGHBORS, count_near_duplicates, first_of_group
from .._core.threads import Workers
from ._units import Radial

_MIN_SCORED_ROWS = 2048  # enough to calibrate a few numbers,
_MAX_SCORED_ROWS = 8192  # unless mistakes are rare, as they become with many rows

_GROUP_ROWS = 256  # near duplicates are looked for within groups of about this size
_PROBED_ROWS = 128
_NOTABLE_SHARE = 0.03  # of rows with near duplicates; fewer cannot sway a fit
_SAME_TARGET = 0.1  # in deviations of a target, or as a difference of class shares
_N_ROUNDS = 2  # each parts about one set of readings in twenty between its groups

_MIN_COUNT = 3  # a table of counts has this many rows for each distinct one,
_MIN_COVERAGE = 0.01  # and a random combination of its values is often a known row


class Examples(NamedTuple):
    rows: Block  # with a typical weight of 1, and the task's own targets
    n_distinct: int  # the first rows. Any others are second halves of these
    scored_weights: Array  # (n_scored,) for the last rows, so that they stand for all

    @property
    def scored(self) -> Block:
        rows = self.rows.take(slice(-len(self.scored_weights), None))
        return rows._replace(weights=self.scored_weights)


def _near_pairs(
    distances: Array, rows: Array, others: Array, targets: Array
) -> tuple[Array, Array]:
    """Return pairs of near duplicates with like targets, from squared `distances` to `others`."""
    distances[rows[:, None] == others] = np.inf
    n_nearest = min(N_NEIGHBORS, len(others))
    nearest = np.argpartition(distances, n_nearest - 1, axis=1)[:, :n_nearest]
    order = np.take_along_axis(distances, nearest, 1).argsort(axis=1, kind="stable")
    nearest = np.take_along_axis(nearest, order, 1)
    counts = count_near_duplicates(np.sqrt(np.take_along_axis(distances, nearest, 1)))
    at, rank = (np.arange(n_nearest) < counts[:, None]).nonzero()
    a, b = rows[at], others[nearest[at, rank]]
    # Rows that disagree are separate evidence. One such neighbour shows that the group is real.
    disagree = np.abs(targets[a] - targets[b]).max(axis=1, initial=0) > _SAME_TARGET
    is_alike = ~np.isin(a, a[disagree])
    return a[is_alike], b[is_alike]


def first_readings(points: Block, n_smooth: int, workers: Workers) -> Array:
    """Return for each row the first of its near duplicates. `points` are in the starting space."""
    X, targets, n_rows = points.X, points.targets, len(points.weights)
    caps, everyone = np.ones(X.shape[1] - n_smooth), np.arange(n_rows)

    def to(rows: Array | slice, others: Matrix) -> Array:
        return Radial(X[rows], caps)(others, workers)

    probes = everyone[:_PROBED_ROWS]
    if n_rows <= N_NEIGHBORS:
        return everyone
    found = _near_pairs(to(probes, X).T.copy(), probes, everyone, targets)[0]
    if len(np.unique(found)) <= _NOTABLE_SHARE * len(probes):
        return everyone
    pairs, n_groups = [], n_rows // _GROUP_ROWS + 1
    for start in range(0, n_groups * (_N_ROUNDS if n_groups > 1 else 1), n_groups):
        anchors = Radial(X[start : start + n_groups], caps)
        parts = row_chunks(n_rows, n_groups)
        groups = np.concatenate([anchors(X[part], workers).argmin(axis=1) for part in parts])

        def search(members: Array) -> list[tuple[Array, Array]]:
            radial, parts = (
                Radial(X[members], caps),
                row_chunks(len(members), len(members), CACHE_ITEMS),
            )
            return [_near_pairs(radial(X[members[p]]), members[p], members, targets) for p in parts]

        by_group = np.split(groups.argsort(kind="stable"), np.bincount(groups).cumsum()[:-1])
        for found_pairs in workers.map(search, [m for m in by_group if len(m) > 2]):
            pairs += found_pairs
    return first_of_group(n_rows, *map(np.concatenate, zip(*pairs, strict=True)))


def merge_readings(rows: Block, first: Array) -> Block:
    """Keep the first of each group of readings, with the weight of them all."""
    totals = np.bincount(first, rows.weights, len(first))
    kept = totals.nonzero()[0]
    return rows if len(kept) == len(first) else rows.take(kept)._replace(weights=totals[kept])


def is_table_of_counts(rows: Block) -> bool:
    """Tell whether all the distinct rows, with their counts, are few and will recur."""
    n_rows, total = len(rows.weights), rows.weights.sum()
    if n_rows > _MIN_SCORED_ROWS or total < _MIN_COUNT * n_rows:
        return False
    chances = np.ones(n_rows)
    for column in range(rows.X.shape[1]):
        codes = np.unique(dense(rows.X[:, [column]]), return_inverse=True)[1].ravel()
        chances *= np.bincount(codes, rows.weights / total)[codes]
        if chances.sum() < _MIN_COVERAGE:
            return False
    return True


def split_counts(rows: Block, deviations: Array) -> Examples:
    """Split each recurring row into halves whose mean targets differ as two samples would.

    `deviations` (n_rows, n_outputs) is how far one observation typically lies from its row's mean.
    """
    recurs = rows.weights >= 2
    shifts = deviations * (recurs / np.sqrt(rows.weights))[:, None]
    halves = rows._replace(weights=rows.weights / (1 + recurs))
    both = join(
        [
            halves._replace(targets=rows.targets + shifts),
            halves._replace(targets=rows.targets - shifts).take(recurs),
        ]
    )
    return Examples(rows=both, n_distinct=len(recurs), scored_weights=both.weights)


def count_scored(n_rows: int) -> int:
    return min(max(n_rows // 4, _MIN_SCORED_ROWS), _MAX_SCORED_ROWS, n_rows)


def arrange(rows: Block, chances: Array) -> Examples:
    """Scale the weights, and move the rows to score, drawn by `chances`, to the end."""
    # A few heavy rows must not silence the others, but a heavy class may.
    typical = rows.weights.clip(max=np.quantile(rows.weights, 0.9, method="lower")).mean()
    rows, n_rows = rows._replace(weights=(rows.weights / typical).clip(1e-100)), len(chances)
    n_scored = count_scored(n_rows)
    if n_scored == n_rows:
        return Examples(rows=rows, n_distinct=n_rows, scored_weights=rows.weights)
    times = waiting_times(n_rows, seed=1) / chances
    deadline = np.partition(times, n_scored)[n_scored]
    order = np.argsort(times < deadline, kind="stable")
    scored = order[-n_scored:]
    weights = rows.weights[scored] / -np.expm1(-deadline * chances[scored])
    return Examples(
        rows=rows.take(order), n_distinct=n_rows, scored_weights=weights / weights.mean()
    )
