"""From rows to final centres: sample, seed, iterate, refine, and polish on all rows."""

import functools
from typing import Any

import numpy as np
from sklearn.cluster import kmeans_plusplus

from .._core.block import Array, Block, as_table, dense, find_middle, take
from .._core.nearest import nearest, screened
from .._core.source import Source
from .._core.threads import Workers
from ._lloyd import Lloyd, labelling, totals
from ._methods import cluster_hierarchically, nearest_leaf, pad, sample_for
from ._records import Clustering, Labelling, Settings

_REMOTE_STEPS = 3  # passes over a Dask array, once the sample has converged


def _random_seeds(block: Block, settings: Settings) -> Array:
    rng, n_rows = settings.random_state, block.table.n_rows
    n_seeds = min(settings.n_clusters, n_rows)
    if settings.init == "random":
        rows = rng.choice(n_rows, n_seeds, False, block.weights / block.weights.sum())
    else:
        X = block.X
        if isinstance(X, np.ndarray):  # scikit-learn's distances need centred rows
            X = X - find_middle(as_table(X))[0]
        rows = kmeans_plusplus(X, n_seeds, sample_weight=block.weights, random_state=rng)[1]
    return pad(dense(block.X[rows]), settings.n_clusters)


def cluster_block(block: Block, settings: Settings, workers: Workers) -> Clustering:
    """Cluster distinct rows that are in a fixed, random order."""
    init = settings.init
    if isinstance(init, str) and init == "hierarchical":
        return cluster_hierarchically(block, settings, workers)
    block = screened(block, workers)

    def restart() -> tuple[Lloyd, Array]:
        if isinstance(init, str):
            seeds = _random_seeds(block, settings)
        else:
            seeds = init(block) if callable(init) else init
        run = Lloyd.on(block, seeds, workers, settings.on_sphere)
        return run.run(settings.max_iter, settings.lloyd_tol, "Iterating"), seeds

    starts = (restart() for _ in range(settings.n_init))
    run, seeds = next(starts) if settings.n_init == 1 else min(starts, key=lambda s: s[0].inertia())
    return run.clustering(seeds, settings.max_iter)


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
    return cluster_block(Block.of(rows.X, rows.weights), settings, workers).centers


def _label_block(block: Block, centers: Array, workers: Workers) -> Array:
    """Return each row's nearest centre. Dask graphs saved in format 1 call this by name."""
    return nearest_leaf(centers, block, workers)


def _label_and_cost(block: Block, _: None, centers: Array, workers: Workers) -> Any:
    labels, distances = nearest(block, centers, workers)
    return labels, totals(block, distances)


def label_source(source: Source, centers: Array, workers: Workers) -> Labelling:
    """Return each row's nearest centre, and the inertia."""
    labels, parts = source.advance(_label_and_cost, None, centers, workers)
    return labelling(source, labels, parts)


def _label_by_distinct(
    distinct: Block, places: Array, result: Clustering, workers: Workers
) -> Labelling:
    """Label rows through their `places` among the distinct ones, which are already screened."""
    if result.known_labels is not None:
        rows = result.known_labels()
    else:
        rows = label_source(Source.of(distinct), result.centers, workers)
        if result.hierarchy is not None:
            labelled = distinct._replace(codes=rows.labels)
            rows = rows._replace(leaves=result.hierarchy.find_leaves(labelled, workers))
    return rows._replace(labels=rows.labels[places], leaves=take(rows.leaves, places))


def _cost(block: Block, centers: Array, workers: Workers) -> float:
    return _label_and_cost(block, None, centers, workers)[1][0]


def source_inertia(source: Source, centers: Array, workers: Workers) -> float:
    """Return the inertia alone, which gathers no labels from Dask's workers."""
    return sum(source.map(_cost, centers, workers))


def cluster_source(
    source: Source, settings: Settings, workers: Workers
) -> tuple[Clustering, Labelling]:
    """Cluster any number of rows."""
    sample = functools.cache(lambda: sample_for(source, settings, workers))
    start, max_iter = None, settings.max_iter
    if not isinstance(settings.init, np.ndarray):
        block, places = screened(sample().block, workers), sample().places
        start = cluster_block(block, settings, workers)
        if sample().is_complete:
            if places is None:
                rows = label_source(source, start.centers, workers)
            else:
                rows = _label_by_distinct(block, places, start, workers)
            # Only Lloyd's steps restart a cluster that has no nearest row.
            if start.gains or np.bincount(rows.labels, minlength=len(start.centers)).all():
                return start, rows
        if not start.gains:  # further steps would cost more than all the moves of single rows
            max_iter = 1
        elif not source.is_local:
            max_iter = min(max_iter, _REMOTE_STEPS)
    source.keep_screen(workers)
    centers = settings.init if start is None else start.centers
    run = Lloyd(source, centers, lambda: sample().block, workers, settings.on_sphere)
    result = run.run(max_iter, settings.lloyd_tol, "Iterating").clustering(centers, max_iter)
    if start is not None:
        summaries = start.summaries if start.hierarchy else result.summaries
        result = result._replace(seeds=start.seeds, summaries=summaries, hierarchy=start.hierarchy)
    return result, run.finish()
