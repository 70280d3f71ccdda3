"""Reduce many distinct rows to a few weighted summaries: the hierarchy's leaves."""

import numpy as np

from .._core.block import Array, Block, dense
from .._core.draws import draw_by_weight
from .._core.nearest import nearest, screened
from .._core.threads import Workers
from ._lloyd import Lloyd
from ._records import Groups

_GROWTH = 6  # of the seeds in each round; slower growth found no better leaves


def spread_out(block: Block, size: int, workers: Workers) -> Array:
    """Pick `size` rows in a few rounds, each favouring rows far from those picked so far."""
    picked = [draw_by_weight(block.weights, 1 + size // _GROWTH**3)]
    distances = np.full(block.table.n_rows, np.inf)
    while (n_picked := sum(map(len, picked))) < size and len(picked[-1]):
        latest = nearest(block, dense(block.X[picked[-1]]), workers)[1]
        np.minimum(distances, latest, out=distances)
        n_more = min((_GROWTH - 1) * n_picked, size - n_picked)
        picked.append(draw_by_weight(distances * block.weights, n_more))
    return dense(block.X[np.concatenate(picked)])


def summarize(block: Block, size: int | None, workers: Workers) -> Groups:
    """Return at most `size` summaries of distinct rows. Few rows stand for themselves."""
    if size is None or block.table.n_rows <= size:
        return Groups(means=dense(block.X), weights=block.weights)
    block = screened(block, workers)
    return Lloyd.on(block, spread_out(block, size, workers), workers).used_groups()
