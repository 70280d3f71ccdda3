"""From rows to final centres: sample, seed, iterate, refine, and polish on all rows."""

import functools
from typing import Any, NamedTuple

import numpy as np
from sklearn.cluster import kmeans_plusplus

from .._core.block import Array, Block, as_table, dense, find_middle
from .._core.chunks import TEMPORARY_ITEMS
from .._core.nearest import nearest, nearest_labels, screened
from .._core.sample import Sample, draw_sample
from .._core.source import Source
from .._core.threads import Workers
from ._choose_k import score_cuts
from ._linkage import build_hierarchy, check_memory, cut_hierarchy
from ._lloyd import Lloyd
from ._refine import refine, transfer_rows
from ._summaries import Leaves, summarize

_SAMPLE_ITEMS = 2**20  # narrow rows are cheap, so they get a larger sample
_SAMPLE_ROWS = 2**14, 2**16
_SAMPLE_ROWS_PER_CLUSTER = 256
_LEAVES_PER_CLUSTER = 8
_MIN_LEAVES = 256
_SEED_STEPS = 10  # before refinement, which would undo the work of any more
_REMOTE_STEPS = 3  # passes over a Dask array, once the sample has converged


class Settings(NamedTuple):
    """The estimator's parameters, resolved."""

    n_clusters: int  # with `choose_k`, the most to consider
    linkage: str
    max_leaves: Any
    refine: bool
    max_iter: int
    tol: float
    choose_k: bool = False
    init: Any = "hierarchical"
    n_init: int = 1
    random_state: Any = None

    def n_leaves(self, n_features: int) -> int | None:
        if self.max_leaves != "auto":
            return self.max_leaves
        wanted = max(_LEAVES_PER_CLUSTER * self.n_clusters, _MIN_LEAVES)
        # Leaves are dense, so very wide data gets fewer.
        return max(min(wanted, TEMPORARY_ITEMS // n_features), 2 * self.n_clusters)


class Hierarchy(NamedTuple):
    leaves: Leaves
    merges: Array
    scores: Array | None


class Clustering(NamedTuple):
    run: Lloyd
    seeds: Array
    hierarchy: Hierarchy | None


def sample_for(source: Source, settings: Settings, workers: Workers) -> Sample:
    """Draw the rows on which centres are seeded and refined."""
    size = min(max(_SAMPLE_ITEMS // source.n_features, _SAMPLE_ROWS[0]), _SAMPLE_ROWS[1])
    size = max(size, _SAMPLE_ROWS_PER_CLUSTER * settings.n_clusters)
    n_leaves = settings.n_leaves(source.n_features)
    size = source.n_rows if n_leaves is None else max(size, 4 * n_leaves)
    return draw_sample(source, size, workers)


def _pad(centers: Array, n_clusters: int) -> Array:
    """Repeat centres if there were too few distinct rows. Only the first of them is used."""
    if len(centers) == n_clusters:
        return centers
    return np.resize(centers, (n_clusters, centers.shape[1]))


def _hierarchical(block: Block, settings: Settings, workers: Workers) -> Clustering:
    n_rows, width = block.X.shape
    n_leaves = settings.n_leaves(width)
    check_memory(min(n_leaves or n_rows, n_rows), width, settings.linkage)
    leaves = summarize(block, n_leaves, workers)
    merges = build_hierarchy(*leaves, settings.linkage, workers)
    n_clusters, scores = settings.n_clusters, None
    if settings.choose_k:
        scores = score_cuts(block, leaves, merges, n_clusters, workers)
        n_clusters = int(scores.argmax()) + 1
    seeds = _pad(cut_hierarchy(merges, *leaves, n_clusters)[0], n_clusters)
    run = Lloyd.on(block, seeds, workers)
    if settings.refine:
        run.run(min(_SEED_STEPS, settings.max_iter), settings.tol)
        run = refine(block, run, settings.max_iter, workers)
        run = transfer_rows(block, run, settings.max_iter, settings.tol, workers)
    run.run(settings.max_iter, settings.tol, "Iterating")
    return Clustering(run, seeds, Hierarchy(leaves, merges, scores))


def _random_seeds(block: Block, settings: Settings) -> Array:
    rng, n_rows = settings.random_state, block.table.n_rows
    n_seeds = min(settings.n_clusters, n_rows)
    if callable(settings.init):
        return np.asarray(settings.init(block.X, settings.n_clusters, random_state=rng))
    if settings.init == "random":
        rows = rng.choice(n_rows, n_seeds, False, block.weights / block.weights.sum())
    else:
        X = block.X
        if isinstance(X, np.ndarray):  # scikit-learn's distances need centred rows
            X = X - find_middle(as_table(X))[0]
        rows = kmeans_plusplus(X, n_seeds, sample_weight=block.weights, random_state=rng)[1]
    return _pad(dense(block.X[rows]), settings.n_clusters)


def cluster_block(block: Block, settings: Settings, workers: Workers) -> Clustering:
    """Cluster distinct rows that are in a fixed order."""
    block = screened(block, workers)
    if isinstance(settings.init, str) and settings.init == "hierarchical":
        return _hierarchical(block, settings, workers)

    def restart() -> Clustering:
        is_given = isinstance(settings.init, np.ndarray)
        seeds = settings.init if is_given else _random_seeds(block, settings)
        run = Lloyd.on(block, seeds, workers).run(settings.max_iter, settings.tol, "Iterating")
        return Clustering(run, seeds, None)

    if settings.n_init == 1:
        return restart()
    return min((restart() for _ in range(settings.n_init)), key=lambda c: c.run.finish()[1])


def find_centers(
    rows: Block, n_clusters: int, workers: Workers, *, linkage: str, max_leaves: int, max_iter: int
) -> Array:
    """Return the centres that plain Lloyd steps reach from a cut, on distinct rows."""
    settings = Settings(
        n_clusters=n_clusters,
        linkage=linkage,
        max_leaves=max_leaves,
        refine=False,
        max_iter=max_iter,
        tol=0.0,
    )
    return cluster_block(Block.of(rows.X, rows.weights), settings, workers).run.centers


def _label_block(block: Block, centers: Array, workers: Workers) -> Array:
    """Return each row's nearest centre. Dask graphs saved in format 1 call this by name."""
    return nearest_labels(block.table, centers, workers, block.screen)


def _label_and_cost(block: Block, _: None, centers: Array, workers: Workers) -> Any:
    labels, distances = nearest(block, centers, workers)
    return labels, float((distances * block.weights).sum())


def label_source(source: Source, centers: Array, workers: Workers) -> tuple[Any, float]:
    """Return each row's nearest centre, and the inertia."""
    labels, costs = source.advance(_label_and_cost, None, centers, workers)
    return source.join_states(labels), sum(costs)


def _cost(block: Block, centers: Array, workers: Workers) -> float:
    return _label_and_cost(block, None, centers, workers)[1]


def source_inertia(source: Source, centers: Array, workers: Workers) -> float:
    """Return the inertia alone, which gathers no labels from Dask's workers."""
    return sum(source.map(_cost, centers, workers))


def leaf_labels(source: Source, hierarchy: Hierarchy, workers: Workers) -> Any:
    return source.label_rows(_label_block, hierarchy.leaves.means, workers)


class Labelling(NamedTuple):
    """What a clustering makes of the rows."""

    labels: Any
    inertia: float
    leaves: Any = None  # if they were found on the way


def cluster_source(
    source: Source, settings: Settings, workers: Workers
) -> tuple[Clustering, Labelling]:
    """Cluster any number of rows."""
    max_iter = settings.max_iter
    if isinstance(settings.init, np.ndarray):
        source.keep_screen(workers)
        spare_rows = functools.cache(lambda: sample_for(source, settings, workers).block)
        run = Lloyd(source, settings.init, spare_rows, workers)
        result = Clustering(run, settings.init, None)
    else:
        sample = sample_for(source, settings, workers)
        result = cluster_block(sample.block, settings, workers)
        run, _, hierarchy = result
        # Where every row is a leaf, its leaf tells its cluster.
        is_plain = sample.is_complete and source.is_local and source.weights is None
        if hierarchy and is_plain and len(hierarchy.leaves.means) == sample.n_distinct:
            leaves, (labels, inertia) = leaf_labels(source, hierarchy, workers), run.finish()
            return result, Labelling(labels[leaves], inertia, leaves)
        source.keep_screen(workers)
        if sample.is_complete:
            return result, Labelling(*label_source(source, run.centers, workers))
        run = Lloyd(source, run.centers, lambda: sample.block, workers)
        max_iter = max_iter if source.is_local else min(max_iter, _REMOTE_STEPS)
    run.run(max_iter, settings.tol, "Iterating")
    return result._replace(run=run), Labelling(*run.finish())
