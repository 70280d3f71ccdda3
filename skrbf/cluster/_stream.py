"""Cluster a stream through a bounded set of weighted summaries."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._core.block import Array, Block, as_table, join
from .._core.inputs import InputMap
from .._core.pairwise import Pairwise
from .._core.sample import draw_sample
from .._core.source import Source
from .._core.threads import Workers
from .._kernels.pairwise import DISTANCE
from ._fit import cluster_block, label_source
from ._lloyd import Lloyd
from ._methods import is_wide_sparse, sample_for, summarize_stream
from ._model import KMeansModel, build_model
from ._records import Clustering, Groups, Settings
from ._sphere import onto_sphere

_USUAL_MARGIN = 1.1  # a batch that costs more than this times the usual may hold a new cluster


def recluster(
    past: Groups | None, batch: Source, settings: Settings, workers: Workers
) -> Clustering:
    """Summarize the past and the batch together, and cluster them afresh."""
    block = sample_for(batch, settings, workers).block
    if past is not None:
        both = join([Block.of(past.means, past.weights), block])
        block = draw_sample(Source.of(both), both.table.n_rows, workers).block
    if is_wide_sparse(block.X):  # dense summaries of text are large, so only clusters are kept
        return cluster_block(block, settings, workers)
    summaries = summarize_stream(block, settings, workers)
    result = cluster_block(Block.of(summaries.means, summaries.weights), settings, workers)
    return result._replace(summaries=summaries)


def _total_weight(block: Block) -> float:
    return float(block.weights.sum())


def update(
    old: KMeansModel, past: Groups, batch: Source, settings: Settings, workers: Workers
) -> KMeansModel | None:
    """Add each row to its nearest summary, and let the centres follow.

    Returns None if the clusters should rather be found afresh.
    """
    spare_weight = min(old.spare_weight, past.weights.sum()) - sum(batch.map(_total_weight))
    if spare_weight <= 0:
        return None
    by_summary = Lloyd(batch, past.means, None, workers)
    added = by_summary.groups()
    weights = past.weights + added.weights
    means = past.means + (added.weights / weights)[:, None] * (added.means - past.means)
    summaries, on_sphere = Groups(means=means, weights=weights), settings.on_sphere
    if on_sphere:
        summaries = onto_sphere(summaries)
    run = Lloyd.on(Block.of(summaries.means, summaries.weights), old.centers, workers, on_sphere)
    run.run(settings.max_iter, settings.lloyd_tol)
    result = run.clustering(old.centers, settings.max_iter, summaries)
    rows = label_source(batch, result.centers, workers)
    if rows.mean_cost > _USUAL_MARGIN * old.usual_cost or result.n_empty:
        return None
    is_hierarchical = isinstance(settings.init, str) and settings.init == "hierarchical"
    return build_model(old.inputs, batch, result, rows, on_sphere, workers).replace(
        usual_cost=old.usual_cost,
        spare_weight=float(spare_weight),
        cut_scores=old.cut_scores,
        summary_linkage=settings.linkage if is_hierarchical else None,
        leaf_labels=by_summary.labels() if is_hierarchical else None,
    )


def matching_order(centers: Array, previous: Array, workers: Workers) -> Array:
    """Return the order of `centers` in which clusters best keep their previous numbers."""
    # Distances, not their squares: one centre jumps, rather than many shuffling along.
    matched = linear_sum_assignment(Pairwise(centers, DISTANCE)(as_table(previous), workers))[1]
    return np.concatenate([matched, np.setdiff1d(np.arange(len(centers)), matched)])


def _has_same_count(model: KMeansModel, settings: Settings) -> bool:
    if settings.min_clusters is None:
        return len(model.centers) == settings.n_clusters and model.cut_scores is None
    is_allowed = settings.min_clusters <= len(model.centers) <= settings.n_clusters
    return is_allowed and model.cut_scores is not None


def continue_stream(
    old: KMeansModel | None,
    inputs: InputMap,
    batch: Source,
    settings: Settings,
    forgetting_factor: float,
    workers: Workers,
) -> tuple[KMeansModel, int]:
    """Return the model after one more batch, and its number of empty clusters."""
    past = None
    if old is not None:
        past = Groups(means=old.summary_means, weights=old.summary_weights * forgetting_factor)
        past = past._replace(weights=past.weights.clip(np.finfo(float).tiny))
        batch.keep_screen(workers)
        if settings.max_leaves is not None and _has_same_count(old, settings):
            updated = update(old, past, batch, settings, workers)
            if updated is not None:
                return updated, 0
    result = recluster(past, batch, settings, workers)
    if old is not None:
        order = matching_order(result.centers, old.centers, workers)
        result = result._replace(centers=result.centers[order], seeds=result.seeds[order])
    rows = label_source(batch, result.centers, workers)
    return build_model(inputs, batch, result, rows, settings.on_sphere, workers), result.n_empty
