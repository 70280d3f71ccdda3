"""Leaves, a hierarchy, its cut, and refinement: for few clusters, for many, and for text."""

import functools

import numpy as np
from scipy import sparse

from .._core.block import Array, Block, Matrix, dense
from .._core.chunks import CACHE_ITEMS, KEPT_ITEMS, TEMPORARY_ITEMS
from .._core.nearest import nearest_in_groups, nearest_labels, screened
from .._core.sample import Sample, draw_sample
from .._core.source import Source
from .._core.threads import Workers
from .._kernels.simd import DOUBLE_LANES
from ._cells import build_in_cells
from ._choose_k import choose_k
from ._distortion import leaf_inertias
from ._linkage import build_hierarchy, check_memory, cut_hierarchy, cut_labels
from ._lloyd import Lloyd
from ._records import Clustering, Groups, Hierarchy, Settings
from ._refine import refine, transfer_rows
from ._shortlists import Shortlister
from ._sparse import (
    SparseClusters,
    keeps_precision,
    nearest_sparse_leaf,
    summarize_sparse,
    used_columns,
)
from ._sphere import directions, onto_sphere
from ._summaries import summarize

_FEW_CLUSTERS = 128  # up to here, passes over all the centres are cheap enough to repeat
_WIDE_COLUMNS = 1024  # from here on, dense leaves cost more than sparse rows do
_SAMPLE_ITEMS = 2**20  # narrow rows are cheap, so they get a larger sample
_SAMPLE_ROWS = 2**14, 2**16  # they only pick the optimum: Lloyd's steps on all rows settle in it
_SAMPLE_ROWS_PER_CLUSTER = 256  # a mean is then known to a sixteenth of its cluster's spread
_MOVED_SAMPLE_ROWS = 2**17  # where single rows move, all rows get just one more step
_MIN_LEAVES = 256  # their exact hierarchy takes about as long as summarizing them would
_LEAVES_PER_CLUSTER = 8  # with too few, small clusters get none
_MIN_REFINED_LEAVES = 64  # refinement mends a coarse cut: 256 gave no lower inertia on 42 tables
_LEAVES_PER_MOVED_CLUSTER = 2  # moves of single rows make up for a coarser hierarchy
_LEAF_ITEMS_PER_CLUSTER = 2**9  # with many clusters; narrow leaves are cheap
_STREAM_ITEMS = 2**15  # a stream gains up to 1% from more leaves, but only on narrow rows
_SEED_STEPS = 3  # before refinement, which would undo the work of any more
# With tol="auto", sweeps over narrow rows go on longer: they are cheap, and gain more slowly.
_SWEEP_TOL_PER_COLUMN = 1e-5
_SWEEP_TOLS = 4e-4, 2e-3


def _has_many_clusters(settings: Settings) -> bool:
    is_given = settings.min_clusters is None
    return is_given and settings.n_clusters > _FEW_CLUSTERS and settings.max_leaves is not None


def is_wide_sparse(X: Matrix) -> bool:
    return sparse.issparse(X) and X.shape[1] >= _WIDE_COLUMNS


def n_leaves(settings: Settings, n_features: int) -> int | None:
    """Return the most dense leaves."""
    if settings.max_leaves != "auto":
        return settings.max_leaves
    fewest = _LEAVES_PER_MOVED_CLUSTER * settings.n_clusters
    if _has_many_clusters(settings):
        n_each = min(_LEAF_ITEMS_PER_CLUSTER // n_features, _LEAVES_PER_CLUSTER)
        return max(n_each * settings.n_clusters, fewest, _LEAVES_PER_CLUSTER * _FEW_CLUSTERS)
    # Leaves are dense, so very wide rows get fewer.
    wanted = max(
        _LEAVES_PER_CLUSTER * settings.n_clusters, min(_MIN_LEAVES, CACHE_ITEMS // n_features)
    )
    return max(min(wanted, TEMPORARY_ITEMS // n_features), fewest)


def _enough_leaves(settings: Settings, size: int) -> int:
    """Return how many leaves will do in place of `size`, if refinement follows the cut."""
    if settings.max_leaves == "auto" and settings.refine and settings.min_clusters is None:
        return min(size, max(_LEAVES_PER_CLUSTER * settings.n_clusters, _MIN_REFINED_LEAVES))
    return size


def sample_for(source: Source, settings: Settings, workers: Workers) -> Sample:
    """Draw the rows on which centres are seeded and refined."""
    size = min(max(_SAMPLE_ITEMS // source.n_features, _SAMPLE_ROWS[0]), _SAMPLE_ROWS[1])
    if is_wide_sparse(source.X):
        size = _MOVED_SAMPLE_ROWS
    elif _has_many_clusters(settings):
        size = min(_MOVED_SAMPLE_ROWS, KEPT_ITEMS // source.n_features)
    size = max(size, _SAMPLE_ROWS_PER_CLUSTER * settings.n_clusters)
    most_leaves = n_leaves(settings, source.n_features)
    size = source.n_rows if most_leaves is None else max(size, 4 * most_leaves)
    sample = draw_sample(source, size, workers)
    if not sample.block.table.n_rows:
        raise ValueError("metric='cosine' needs a row that has weight and is not all zeros.")
    return sample


def pad(centers: Array, n_clusters: int) -> Array:
    """Repeat centres if there were too few distinct rows. Only the first of them is used."""
    if len(centers) == n_clusters:
        return centers
    return np.resize(centers, (n_clusters, centers.shape[1]))


def nearest_leaf(means: Array, block: Block, workers: Workers) -> Array:
    return nearest_labels(block.table, means, workers, block.screen)


def _nearest_own_leaf(means: Array, clusters: Array, block: Block, workers: Workers) -> Array:
    """Return each row's nearest leaf among those whose `clusters` are the row's code."""
    return nearest_in_groups(block.table, block.codes, means, clusters, workers)


def _seeds(means: Array, settings: Settings, n_clusters: int) -> Array:
    return pad(directions(means) if settings.on_sphere else means, n_clusters)


def _iterate(block: Block, start: Clustering, settings: Settings, workers: Workers) -> Clustering:
    """Return a clustering after Lloyd's steps."""
    run = Lloyd.on(screened(block, workers), start.centers, workers, settings.on_sphere)
    run.run(settings.max_iter, settings.lloyd_tol, "Iterating")
    return run.clustering(start.seeds, settings.max_iter)._replace(hierarchy=start.hierarchy)


def _unpolished(groups: Groups, seeds: Array, hierarchy: Hierarchy) -> Clustering:
    """Return clusters that no Lloyd step has touched. They are their own summaries."""
    return Clustering(
        centers=groups.means,
        seeds=seeds,
        summaries=groups,
        gains=[],
        n_empty=0,
        hierarchy=hierarchy,
    )


def _few_clusters(block: Block, settings: Settings, workers: Workers) -> Clustering:
    block = screened(block, workers)
    n_rows, width = block.X.shape
    size, n_clusters, scores = n_leaves(settings, width), settings.n_clusters, None
    if size and n_rows > size:
        size = _enough_leaves(settings, size)
    check_memory(min(size or n_rows, n_rows), width, settings)
    leaves, pivots, leaf_labels = summarize(block, size, workers)
    merges = build_hierarchy(leaves.means, leaves.weights, settings.linkage, workers)
    if settings.min_clusters is not None:
        inertias, limits = (
            leaf_inertias(block, leaves, workers),
            (settings.min_clusters, n_clusters),
        )
        choice = choose_k(block, leaves, inertias, merges, limits, workers)
        n_clusters, scores = choice.n_clusters, choice.scores
    seeds = _seeds(cut_hierarchy(merges, leaves, n_clusters)[0].means, settings, n_clusters)
    run, tol = Lloyd.on(block, seeds, workers, settings.on_sphere), settings.lloyd_tol
    if settings.refine:
        run.run(min(_SEED_STEPS, settings.max_iter), tol)
        run = refine(block, run, settings.max_iter, workers)
        run = transfer_rows(block, run, settings.max_iter, tol, workers)
    result = run.run(settings.max_iter, tol, "Iterating").clustering(
        seeds, settings.max_iter, leaves
    )
    find_leaves = functools.partial(nearest_leaf, pivots)
    hierarchy = Hierarchy(merges=merges, find_leaves=find_leaves, scores=scores)
    return result._replace(
        hierarchy=hierarchy, known_labels=lambda: run.finish()._replace(leaves=leaf_labels)
    )


def _shortlister(block: Block, settings: Settings, workers: Workers) -> Shortlister:
    if not isinstance(block.X, np.ndarray):
        block = Block.of(dense(block.X), block.weights)
    return Shortlister(block, settings.n_clusters, settings.on_sphere, workers)


def _many_clusters(block: Block, settings: Settings, workers: Workers) -> Clustering:
    n_clusters, size = settings.n_clusters, n_leaves(settings, block.table.n_features) or 0
    search = _shortlister(block, settings, workers)
    has_own_leaves = block.table.n_rows <= size
    leaves = search.summarize(size)
    merges = build_in_cells(leaves, n_clusters, settings.linkage, workers)
    groups, labels = cut_hierarchy(merges, leaves, n_clusters)
    seeds = _seeds(groups.means + search.origin, settings, n_clusters)
    means, is_whole = leaves.means + search.origin, len(groups.means) == n_clusters
    find_leaves = functools.partial(nearest_leaf, means)
    if is_whole and not has_own_leaves:  # comparing with all leaves would outlast the fit
        find_leaves = functools.partial(_nearest_own_leaf, means, labels[: len(means)])
    hierarchy = Hierarchy(merges=merges, find_leaves=find_leaves)
    if not (settings.refine and is_whole) or block.table.n_rows == n_clusters:
        start = _unpolished(groups._replace(means=seeds), seeds, hierarchy)
        return _iterate(search.block, start, settings, workers)
    tol = settings.tol
    if tol is None:
        tol = min(
            max(_SWEEP_TOL_PER_COLUMN * block.table.n_features, _SWEEP_TOLS[0]), _SWEEP_TOLS[1]
        )
    groups = search.refine(groups, labels[: len(means)], settings.max_iter, tol)
    result = _unpolished(groups._replace(means=groups.means + search.origin), seeds, hierarchy)
    if settings.tol is None and groups.weights.all():
        return result
    return _iterate(search.block, result, settings, workers)


def _dense_groups(groups: Groups, on_sphere: bool) -> Groups:
    groups = groups._replace(means=dense(groups.means))
    return onto_sphere(groups) if on_sphere else groups


def _wide_sparse(block: Block, settings: Settings, workers: Workers) -> Clustering:
    n_rows, n_clusters, scores = block.table.n_rows, settings.n_clusters, None
    size = settings.max_leaves
    if size == "auto":
        size = _LEAVES_PER_MOVED_CLUSTER * max(n_clusters, DOUBLE_LANES)
    size = min(size, n_rows)
    check_memory(size, int(np.count_nonzero(used_columns(block))), settings)
    grouped = summarize_sparse(block, size)
    leaves = grouped.means()
    merges = build_hierarchy(leaves.means, leaves.weights, settings.linkage, workers)
    if settings.min_clusters is not None:
        limits = settings.min_clusters, n_clusters
        choice = choose_k(block, leaves, grouped.inertias(), merges, limits, workers)
        n_clusters, scores = choice.n_clusters, choice.scores
    find_leaves = functools.partial(nearest_sparse_leaf, grouped.sums)
    hierarchy = Hierarchy(merges=merges, find_leaves=find_leaves, scores=scores)
    labels = cut_labels(merges, n_clusters)[grouped.labels]
    clusters = SparseClusters(block, labels, min(n_clusters, n_rows), settings.on_sphere)
    groups = _dense_groups(clusters.means(), settings.on_sphere)
    seeds = pad(groups.means, n_clusters)
    if not settings.refine or n_rows <= n_clusters:
        start = _unpolished(groups._replace(means=seeds), seeds, hierarchy)
        return _iterate(block, start, settings, workers)
    least_gain = settings.lloyd_tol * clusters.inertias().sum()
    for _ in workers.progress(range(settings.max_iter), "Refining"):
        if clusters.sweep() <= least_gain:
            break
    result = _unpolished(_dense_groups(clusters.means(), settings.on_sphere), seeds, hierarchy)
    return result if settings.tol is None else _iterate(block, result, settings, workers)


def cluster_hierarchically(block: Block, settings: Settings, workers: Workers) -> Clustering:
    """Cluster distinct rows in a fixed, random order, by the method that suits them."""
    if is_wide_sparse(block.X):
        is_summarized = settings.max_leaves is not None and keeps_precision(block)
        method = _wide_sparse if is_summarized else _few_clusters
    else:
        method = _many_clusters if _has_many_clusters(settings) else _few_clusters
    return method(block, settings, workers)


def summarize_stream(block: Block, settings: Settings, workers: Workers) -> Groups:
    """Return the dense summaries that a stream keeps of some distinct rows."""
    size = n_leaves(settings, block.table.n_features)
    if size and block.table.n_rows > size and _has_many_clusters(settings):
        search = _shortlister(block, settings, workers)
        groups = search.summarize(size)
        groups = groups._replace(means=groups.means + search.origin)
    else:
        if size:  # each update reads them all
            n_cheap = _STREAM_ITEMS // block.table.n_features
            size = min(size, max(_enough_leaves(settings, size), n_cheap))
        groups = summarize(block, size, workers).groups
    return _dense_groups(groups, settings.on_sphere)


def merges_over(leaves: Groups, n_clusters: int, linkage: str, workers: Workers) -> Array:
    """Return the hierarchy over dense leaves that are already known."""
    if n_clusters > _FEW_CLUSTERS:
        return build_in_cells(leaves, n_clusters, linkage, workers)
    return build_hierarchy(leaves.means, leaves.weights, linkage, workers)
