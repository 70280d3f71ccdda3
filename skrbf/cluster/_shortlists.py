"""K-means for many clusters: each row considers only a short list of them.

Rows are sorted into coarse *cells*, and each centre is a candidate in the few cells nearest to
it. A *round* lists each row's cheapest candidates, starts the row in the first, and then sweeps:
all rows propose a move within their lists, in parallel and on quantized rows, and the proposals
are checked and made one by one on the exact ones.

A move counts that both centres follow the row (Hartigan, 1975). In many dimensions a row draws
its own centre so near that Lloyd's steps never move it, so these end several percent lower.
"""

import numpy as np

from .._core.block import Array, Block, aligned_zeros, as_table, round_up
from .._core.chunks import CACHE_ITEMS, row_chunks, slices
from .._core.cost import pass_ns, quantized_tile_ns
from .._core.draws import draw_by_weight, waiting_times
from .._core.pairwise import Pairwise
from .._core.quantize import Screen, quantize
from .._core.threads import Workers
from .._kernels import shortlist as kernels
from .._kernels.pairwise import SQUARED_DISTANCE
from .._kernels.quantize import Quantized
from .._kernels.shortlist import LARGEST_SCORE, LIST_LENGTH, STRIDE, Candidates, Shortlists
from .._kernels.simd import PAIR_LANES
from .._kernels.tiles import TILE_ROWS
from .._kernels.transfer import Clusters, add_rows, transfer_rows
from ._records import Groups
from ._sphere import onto_sphere

_CLUSTERS_PER_CELL = 32  # so that its candidates, below, reach well beyond its own clusters
_MAX_CELLS = 512  # each cell is compared with every centre
_PILOT_ROWS_PER_CELL = 48  # they place the cells, which need only be roughly even
_CELL_ROUNDS = 2  # after one, a few cells hold most rows and many hold a single one
# A cell's candidates, which set the cost of a round. Seeds need fewer, as they move less far.
_SEEDS_PER_CELL = 96
_CENTERS_PER_CELL = 96, 256  # in the first rounds; later ones must look at all to find anything new
# Leaves come from a subsample. Twice as many rows lower the inertia by about 0.1%.
_ROWS_PER_LEAF = 8
_LEAST_LEAF_ROWS = 2**14
# Each draw goes where the earlier ones left rows far away. A single one misses small clusters.
_SEEDING_SHARES = 0.25, 0.5, 0.7, 0.85, 1.0
_LEAF_SWEEPS = 2  # without them, a leaf can span two clusters
_ROUND_TOLS = 5  # a round that gains less than this many times `tol` is the last
_TASK_ROWS = 2048  # large cells are shared between threads


def _by_label(labels: Array, n_groups: int) -> Array:
    return labels.astype(np.min_scalar_type(n_groups)).argsort(kind="stable")  # a radix sort


def members(labels: Array, n_groups: int) -> list[Array]:
    """Return the positions of each label from 0 to ``n_groups - 1``, in ascending order."""
    return np.split(
        _by_label(labels, n_groups), np.bincount(labels, minlength=n_groups).cumsum()[:-1]
    )


class Shortlister:
    """Finds clusters of dense, distinct rows in a random order.

    All the points that it takes and returns are relative to its `origin`.
    """

    def __init__(self, block: Block, n_clusters: int, on_sphere: bool, workers: Workers) -> None:
        screen = block.screen or Screen.kept(block.table, workers)
        self.block, self.workers, self.on_sphere = block._replace(screen=screen), workers, on_sphere
        quantizer, self._quantized = screen.quantizer, screen.quantized
        self.origin = np.zeros_like(quantizer.origin) if on_sphere else quantizer.origin
        self._quantizer = quantizer._replace(origin=quantizer.origin - self.origin)
        self._typical_weight = float(np.median(block.weights))
        n_rows = block.table.n_rows
        self._lists = Shortlists(
            clusters=np.empty((n_rows, LIST_LENGTH), np.int32),
            scores=np.empty(n_rows),
            unresolved=np.empty(n_rows, np.int32),
        )
        self._labels, self._all_rows = np.zeros(n_rows, np.int32), np.arange(n_rows)

        n_cells = min(-(-min(n_clusters, n_rows) // _CLUSTERS_PER_CELL), _MAX_CELLS)
        pilot = self._all_rows[: _PILOT_ROWS_PER_CELL * n_cells]
        cells = self._seeds(pilot[:n_cells])
        for _ in range(_CELL_ROUNDS):
            self._shortlist(pilot, cells)
            cells = self._leaves(pilot, block.weights, cells.means)
        self._shortlist(self._all_rows, cells._replace(weights=np.full(len(cells.means), np.inf)))
        self._cell_centers, self._cells = cells.means, self._labels.copy()
        self._cell_scores = self._lists.scores.copy()

    def summarize(self, size: int) -> Groups:
        """Return at most `size` summaries, of fewer rows drawn by their weight and distance."""
        if len(self._all_rows) <= size:
            self._labels[:] = self._all_rows
            return Groups(means=self._points(self._all_rows), weights=self.block.weights)
        self._labels[:] = -1
        rows, weights = self._subsample(max(_ROWS_PER_LEAF * size, _LEAST_LEAF_ROWS))
        picked, labels = rows[:0], np.zeros(len(rows), np.int32)
        scores = np.full(len(rows), np.inf)
        costs = self._cell_scores[rows] * weights[rows]
        for share in _SEEDING_SHARES:
            drawn = draw_by_weight(costs, int(share * size) - len(picked))
            if share < 1 and len(drawn):
                self._shortlist(rows, self._seeds(rows[drawn]), _SEEDS_PER_CELL // 3)
                is_nearer = self._lists.scores[rows] < scores
                labels[is_nearer] = len(picked) + self._labels[rows[is_nearer]]
                scores = np.minimum(scores, self._lists.scores[rows])
                scores[drawn], self._labels[:] = 0, -1
                costs = scores * weights[rows]
            picked = np.concatenate([picked, rows[drawn]])
        seeds, self._labels[rows] = self._seeds(picked), labels
        self._shortlist(rows, seeds, _SEEDS_PER_CELL)
        return self._leaves(rows, weights, seeds.means)

    def refine(self, start: Groups, leaf_clusters: Array, max_rounds: int, tol: float) -> Groups:
        """Return the centres and masses reached from `start`, a cut over the last summaries.

        Sweeps go on until one gains at most `tol` of the inertia.
        """
        rows, weights, groups = self._all_rows, self.block.weights, start
        self._labels[:] = np.append(leaf_clusters, -1)[self._labels]
        if self.on_sphere:
            groups = onto_sphere(groups)
        for n_done in self.workers.progress(range(max_rounds), "Refining"):
            self._shortlist(rows, groups, *_CENTERS_PER_CELL[n_done : n_done + 1])
            clusters = self._start(rows, weights, groups.means, self.on_sphere)
            gains = [self._sweep(rows, weights, clusters)]
            while gains[-1] > tol and len(gains) < max_rounds:
                gains.append(self._sweep(rows, weights, clusters))
            groups = Groups(means=clusters.centers, weights=clusters.masses)
            if n_done + 1 >= len(_CENTERS_PER_CELL) and sum(gains) <= _ROUND_TOLS * tol:
                break
        return groups

    def _subsample(self, size: int) -> tuple[Array, Array]:
        """Draw about `size` rows by their weight or their cost, and return them and new weights.

        This is priority sampling (Duffield, Lund and Thorup, 2007): however heavy a few rows
        are, they take only their own places.
        """
        weights = self.block.weights
        if len(weights) <= 2 * size:
            return self._all_rows, weights
        draws, chances = np.exp(-waiting_times(len(weights), seed=0)), np.zeros(len(weights))
        for importance in (weights, weights * self._cell_scores):
            threshold = np.partition(importance / draws, -3 * size // 4)[-3 * size // 4] or np.inf
            chances = np.maximum(chances, importance / threshold)
        rows, weights = (draws < chances).nonzero()[0], weights.copy()
        weights[rows] /= chances[rows].clip(max=1)
        return rows, weights

    def _points(self, rows: Array) -> Array:
        return np.subtract(self.block.X[rows], self.origin)

    def _seeds(self, rows: Array) -> Groups:
        """Return rows as clusters so heavy that only their distance counts."""
        return Groups(means=self._points(rows), weights=np.full(len(rows), np.inf))

    def _leaves(self, rows: Array, weights: Array, seeds: Array) -> Groups:
        """Return the groups that form around seeds, for which the rows have their lists."""
        clusters = self._start(rows, weights, seeds, on_sphere=False)
        for _ in range(_LEAF_SWEEPS):
            self._sweep(rows, weights, clusters)
        is_used = clusters.masses > 0
        self._labels[rows] = (is_used.cumsum() - 1)[self._labels[rows]]
        used = slice(None) if is_used.all() else is_used
        return Groups(means=clusters.centers[used], weights=clusters.masses[used])

    def _quantize(self, points: Array, stride: int = 1) -> Quantized:
        """Return points quantized and negated, with pairs padded to a multiple of `stride`."""
        table, depth = as_table(points), round_up(self._quantized.pairs.shape[1], stride)
        pairs = aligned_zeros(round_up(len(points), TILE_ROWS) * depth, np.int32)
        result = Quantized(pairs=pairs.reshape(-1, depth), half_norms=np.empty(len(points), "i4"))

        def fill(start: int, stop: int) -> None:
            part = Quantized(pairs=result.pairs[start:], half_norms=result.half_norms[start:])
            quantize(table, np.arange(start, stop), self._quantizer, -1.0, out=part)

        self.workers.run(fill, len(points), pass_ns(table, 2))
        return result

    def _list(self, rows: Array, candidates: Candidates, centers: Array) -> None:
        panel = aligned_zeros(self._quantized.pairs.shape[1] * PAIR_LANES, np.int32)
        # More lines than the kernel needs, as only large arrays are aligned.
        lines = aligned_zeros(64 * PAIR_LANES, np.int32).reshape(-1, PAIR_LANES)
        kernels.list_cheapest(
            self._quantizer, self._quantized, rows, candidates, panel, lines, self._lists
        )
        unresolved = rows[self._lists.unresolved[rows] > 0]
        if len(unresolved):
            self._list_exactly(unresolved, candidates, centers)

    def _list_exactly(self, rows: Array, candidates: Candidates, centers: Array) -> None:
        """Make the lists of rows that are too far out, or too near two centres, to be quantized."""
        numbers, lists, scale = candidates.numbers, self._lists, self._quantizer.scale
        measure = Pairwise(centers[numbers], SQUARED_DISTANCE, candidates.factors)
        n_listed = min(LIST_LENGTH, len(numbers))
        for part in row_chunks(len(rows), max(len(numbers), centers.shape[1]), CACHE_ITEMS):
            own = rows[part]
            costs = measure(as_table(self._points(own)))
            cheapest = costs.argpartition(n_listed - 1, axis=1)[:, :n_listed]
            costs = np.take_along_axis(costs, cheapest, axis=1)
            cheapest = numbers[np.take_along_axis(cheapest, costs.argsort(axis=1), axis=1)]
            lists.clusters[own], lists.clusters[own, :n_listed] = cheapest[:, :1], cheapest
            lengths = (np.sqrt(costs.min(axis=1)) * scale).clip(max=LARGEST_SCORE**0.5)
            lists.scores[own] = lengths**2 / 2

    def _candidates_by_cell(self, centers: Array, size: int) -> list[Array]:
        """Return the centres that each cell's rows choose from: its own, and the next nearest."""
        distances = Pairwise(self._cell_centers, SQUARED_DISTANCE)(as_table(centers), self.workers)
        n_own = np.bincount(distances.argmin(axis=1), minlength=distances.shape[1])
        # By plain distance, every cell would take the same few central ones.
        detours = (distances - distances.min(axis=1, keepdims=True)).T.copy()
        counts = np.maximum(size, 2 * n_own).clip(max=len(centers))
        limits = [np.partition(own, n - 1)[n - 1] for own, n in zip(detours, counts, strict=True)]
        is_candidate = detours <= np.array(limits)[:, None]
        placed = (self._labels >= 0).nonzero()[0]  # a row can always stay where it is
        is_candidate[self._cells[placed], self._labels[placed]] = True
        return [own.nonzero()[0] for own in is_candidate]

    def _shortlist(self, rows: Array, groups: Groups, n_per_cell: int | None = None) -> None:
        """Make the lists of `rows`, from about `n_per_cell` of the groups, or from all.

        Each row is labelled with the first on its list.
        """
        centers, lists = groups.means, self._lists
        # A cluster that is lighter than a row would head every list.
        factors = 1 / (1 + self._typical_weight / groups.weights.clip(self._typical_weight))
        negated = self._quantize(centers)
        everyone = Candidates(numbers=np.arange(len(centers)), negated=negated, factors=factors)
        if n_per_cell is None or len(centers) <= n_per_cell:
            self.workers.run(
                lambda start, stop: self._list(rows[start:stop], everyone, centers),
                len(rows),
                pass_ns(self.block.table) + quantized_tile_ns(*centers.shape),
            )
        else:
            by_cell = self._candidates_by_cell(centers, n_per_cell)
            tasks = [
                (rows[places[part]], by_cell[cell])
                for cell, places in enumerate(members(self._cells[rows], len(by_cell)))
                for part in slices(len(places), _TASK_ROWS)
            ]
            self.workers.map(
                lambda task: self._list(task[0], _among(everyone, task[1]), centers), tasks
            )
        self._labels[rows] = lists.clusters[rows, 0]

    def _start(self, rows: Array, weights: Array, centers: Array, on_sphere: bool) -> Clusters:
        """Return the clusters that the rows' labels make."""
        labels = self._labels
        centers, masses = centers.copy(), np.zeros(len(centers))
        means = Clusters(centers=centers, masses=masses, origin=self.origin, on_sphere=False)
        # Each cluster is added up by one thread, so the number of threads changes no sum.
        ordered = rows[_by_label(labels[rows], len(centers))]
        starts = np.append(0, np.bincount(labels[rows], minlength=len(centers)).cumsum())
        self.workers.run(
            lambda first, last: add_rows(
                self.block.table, weights, ordered[starts[first] : starts[last]], labels, means
            ),
            len(centers),
            pass_ns(self.block.table) * len(rows) / len(centers),
        )
        if not on_sphere:
            return means
        groups = onto_sphere(Groups(means=centers, weights=masses))
        return means._replace(centers=groups.means, masses=groups.weights, on_sphere=True)

    def _sweep(self, rows: Array, weights: Array, clusters: Clusters) -> float:
        """Move rows within their lists, and return roughly the share of the inertia gained."""
        labels, lists, table = self._labels, self._lists, self.block.table
        scale = self._quantizer.scale
        negated, targets = self._quantize(clusters.centers, STRIDE), np.empty_like(labels)

        def propose(start: int, stop: int) -> Array:
            own, padded = rows[start:stop], np.zeros(negated.pairs.shape[1], np.int32)
            kernels.propose(
                table,
                scale,
                self._quantized,
                weights,
                own,
                labels,
                lists,
                negated,
                clusters,
                padded,
                targets,
            )
            return own[targets[own] != labels[own]]

        movers = np.concatenate(self.workers.run(propose, len(rows), 2 * pass_ns(table)))
        gain = transfer_rows(table, weights, movers, targets, labels, clusters)
        # Scores are bounded, so that no outlier makes the other rows' gains look small.
        inertia = 2 * lists.scores[rows].sum() * self._typical_weight
        return gain * scale * scale / max(inertia, 1e-300)


def _among(everyone: Candidates, numbers: Array) -> Candidates:
    padded = np.resize(numbers, round_up(len(numbers), TILE_ROWS))
    negated = everyone.negated
    return Candidates(
        numbers=numbers,
        negated=Quantized(
            pairs=negated.pairs.take(padded, 0), half_norms=negated.half_norms[numbers]
        ),
        factors=everyone.factors[numbers],
    )
