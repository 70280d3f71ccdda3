"""Lloyd's iterations over any source of rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.block import Array, Block, as_table, dense, find_middle
from .._core.cost import ITEM_NS, pass_ns
from .._core.nearest import Assignment, describe, measure, nearest
from .._core.source import Source
from .._core.threads import Workers
from .._kernels import lloyd as kernels
from .._kernels.assign import Centers
from .._kernels.lloyd import Tally
from .._kernels.table import two_sum
from ._records import Clustering, Groups, Labelling
from ._sphere import directions, lengths

# A row that outweighs the rest of its cluster by this much leaves its rounding errors in
# the sums when it moves away, so they are added up afresh.
_MAX_CANCELLATION = 2.0**40
_PART_NS = 400e3  # the least work that is worth a tally of its own
_MAX_PARTS = 8
_PASSES_PER_MOVE = 5  # two distances, and two sums of twice the width
_PASSES_PER_TALLY = 150  # allocating one and adding it to the rest, in NumPy


class _State(NamedTuple):
    assignment: Assignment
    tally: Tally


def _blank_tally(centers: Centers) -> Tally:
    n_centers, width = centers.table.n_rows, centers.table.n_features + 1
    sums = np.zeros((2, n_centers, width))
    return Tally(high=sums[0], low=sums[1], statistics=np.zeros((4, n_centers)))


def _step(block: Block, state: Any, centers: Centers, workers: Workers) -> tuple[_State, Tally]:
    assignment, tally = state or (Assignment.blank(block.table.n_rows), _blank_tally(centers))
    tally.statistics[kernels.MOVED_WEIGHT :] = 0
    moves = assignment.update(block.table, block.screen, centers, workers)
    rows, old = moves[0] if len(moves) == 1 else map(np.concatenate, zip(*moves, strict=True))
    # The parts depend on the moves alone, so that no sum depends on the thread count.
    work_ns = len(rows) * _PASSES_PER_MOVE * pass_ns(block.table)
    part_ns = _PART_NS + _PASSES_PER_TALLY * ITEM_NS * tally.high.size
    n_parts = 2 * int(min(work_ns / part_ns, _MAX_PARTS) // 2) or 1

    def add_up(part: int) -> Tally:
        sums = _blank_tally(centers) if part else tally
        own = slice(len(rows) * part // n_parts, len(rows) * (part + 1) // n_parts)
        labels = assignment.labels
        kernels.apply_moves(block.table, block.weights, centers, labels, rows[own], old[own], sums)
        return sums

    tally = add_up(0) if n_parts == 1 else _combine(workers.map(add_up, range(n_parts)))
    return _State(assignment, tally), tally


def _combine(tallies: list[Tally]) -> Tally:
    total = tallies[0]
    for other in tallies[1:]:
        high, error = two_sum.py_func(total.high, other.high)  # type: ignore[attr-defined]
        low, statistics = total.low + other.low + error, total.statistics + other.statistics
        total = Tally(high=high, low=low, statistics=statistics)
    return total


def totals(block: Block, distances: Array) -> tuple[float, float]:
    """Return a block's inertia and weight, given its rows' squared distances."""
    return float((distances * block.weights).sum()), float(block.weights.sum())


def labelling(source: Source, labels: Any, parts: list[tuple[float, float]]) -> Labelling:
    """Join each block's labels and `totals`."""
    inertia, weight = map(sum, zip(*parts, strict=True))
    return Labelling(labels=source.join_states(labels), inertia=inertia, weight=weight)


def _labels(block: Block, state: _State) -> tuple[Array, None]:
    return state.assignment.labels, None


def _finish(block: Block, state: _State, centers: Centers, workers: Workers) -> tuple[Array, Any]:
    labels = state.assignment.labels
    return labels, totals(block, measure(block.table, centers, labels, workers))


class Lloyd:
    """A run of k-means. After each step every row is labelled by its nearest centre.

    `spare_rows` gives distinct rows in a fixed order, on which to restart empty clusters.
    With `on_sphere` the centres have length 1, and keep it.
    """

    def __init__(
        self,
        source: Source,
        centers: Array,
        spare_rows: Callable[[], Block] | None,
        workers: Workers,
        on_sphere: bool = False,
    ) -> None:
        self.source, self.spare_rows, self.workers = source, spare_rows, workers
        self.on_sphere = on_sphere
        self.centers = np.array(centers, float, order="C")
        self.gains: list[float] = []  # how much each step lowered the inertia
        self._spread = 0.0  # of the first centres; found when they first move
        self._states: Any = None
        self._assign(None)

    @classmethod
    def on(cls, block: Block, centers: Array, workers: Workers, on_sphere: bool = False) -> Lloyd:
        """Start a run on distinct rows in a fixed order."""
        return cls(Source.of(block), centers, lambda: block, workers, on_sphere)

    def restart(self, centers: Array) -> Lloyd:
        """Start another run on the same rows, from means that may lie off the sphere."""
        centers = directions(centers) if self.on_sphere else centers
        return Lloyd(self.source, centers, self.spare_rows, self.workers, self.on_sphere)

    def _assign(self, previous: Array | None) -> float:
        self._packed = describe(self.centers, previous)
        self._states, tallies = self.source.advance(_step, self._states, self._packed, self.workers)
        self._tally = tallies[0] if len(tallies) == 1 else _combine(tallies)
        summary = kernels.summarize_step(self._tally, self._spread)
        gain, self._churn, self._cancellation, self.n_empty = summary
        return gain

    def _restart_empty(self, centers: Array, spare: Block) -> None:
        is_empty = self.counts == 0
        distances = nearest(spare, centers[~is_empty], self.workers)[1]
        farthest = np.argsort(-distances, kind="stable")[: self.n_empty]
        farthest = farthest[distances[farthest] > 0]
        centers[is_empty] = centers[is_empty.argmin()]  # if distinct rows run out
        centers[is_empty.nonzero()[0][: len(farthest)]] = dense(spare.X[farthest])

    def run(self, max_iter: int, tol: float, label: str = "") -> Lloyd:
        """Step until the churn is at most `tol`, or `max_iter` steps in all are done."""
        for _ in self.workers.progress(range(len(self.gains), max_iter), label):
            if self.gains and self._churn <= tol and self._cancellation <= _MAX_CANCELLATION:
                break
            if self._cancellation > _MAX_CANCELLATION:
                self._states = None
                self._assign(None)
            self._spread = self._spread or find_middle(as_table(self.centers))[1]
            previous, self.centers = self.centers, self.centers.copy()
            gain = kernels.move_to_means(self._tally, self.centers)
            if self.on_sphere:  # a row's cost rises by the squared step from its mean to its centre
                gain -= float((self.cluster_weights * (1 - lengths(self.centers)) ** 2).sum())
                self.centers = directions(self.centers)
            if self.n_empty and self.spare_rows:
                self._restart_empty(self.centers, self.spare_rows())
            self.gains.append(gain + self._assign(previous))
        return self

    @property
    def counts(self) -> Array:
        return self._tally.statistics[kernels.COUNT]

    @property
    def cluster_weights(self) -> Array:
        return (self._tally.high[:, -1] + self._tally.low[:, -1]) * (self.counts > 0)

    def groups(self) -> Groups:
        """Return the mean and the weight of each cluster's rows. An empty one has its centre."""
        means, weights = self.centers.copy(), self.cluster_weights
        if self.on_sphere:
            sums = self._tally.high[:, :-1] + self._tally.low[:, :-1]
            np.divide(sums, weights[:, None], out=means, where=weights[:, None] > 0)
        else:
            kernels.move_to_means(self._tally, means)
        return Groups(means=means, weights=weights)

    def used_groups(self) -> Groups:
        groups, is_used = self.groups(), self.counts > 0
        if not self.n_empty:
            return groups
        return Groups(means=groups.means[is_used], weights=groups.weights[is_used])

    def row_costs(self) -> tuple[Array, Array]:
        """Return each row's label and its share of the inertia, for a run on one block."""
        (block,), labels = self.source.blocks(), self._states[0].assignment.labels
        return labels, measure(block.table, self._packed, labels, self.workers) * block.weights

    def labels(self) -> Array:
        return self.source.join_states(self.source.advance(_labels, self._states)[0])

    def finish(self) -> Labelling:
        labels, parts = self.source.advance(_finish, self._states, self._packed, self.workers)
        return labelling(self.source, labels, parts)

    def inertia(self) -> float:
        return self.finish().inertia

    def clustering(
        self, seeds: Array, max_iter: int, summaries: Groups | None = None
    ) -> Clustering:
        """Return the result. As in KMeans, the step that finds nothing to move counts as one."""
        # Without a gain, the last step was that one.
        is_settled = self._churn == 0 and self.gains[-1] > 0
        idle_steps = [0.0] * (is_settled and len(self.gains) < max_iter)
        return Clustering(
            centers=self.centers,
            seeds=seeds,
            summaries=summaries or self.used_groups(),
            gains=self.gains + idle_steps,
            n_empty=self.n_empty,
        )
