"""Cluster a stream through a bounded set of weighted summaries."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._core.block import Array, Block, as_table, join
from .._core.pairwise import Pairwise
from .._core.sample import draw_sample
from .._core.source import Source
from .._core.threads import Workers
from .._kernels.pairwise import SQUARED_DISTANCE
from ._fit import Settings, sample_for
from ._summaries import Leaves, summarize


def absorb(past: Leaves | None, batch: Source, settings: Settings, workers: Workers) -> Leaves:
    """Return summaries of the past and the batch together."""
    block = sample_for(batch, settings, workers).block
    if past is not None:
        both = join([Block.of(*past), block])
        block = draw_sample(Source.of(both), both.table.n_rows, workers).block
    return summarize(block, settings.n_leaves(batch.n_features), workers)


def matching_order(centers: Array, previous: Array) -> Array:
    """Return the order of `centers` in which clusters best keep their previous numbers."""
    costs = Pairwise(centers, SQUARED_DISTANCE)(as_table(np.ascontiguousarray(previous)))
    # Distances, not their squares: one centre jumps, rather than many shuffling along.
    matched = linear_sum_assignment(np.sqrt(costs))[1]
    return np.concatenate([matched, np.setdiff1d(np.arange(len(centers)), matched)])
