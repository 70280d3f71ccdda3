"""Reduce many distinct rows to a few weighted summaries: the hierarchy's leaves."""

from typing import NamedTuple

import numpy as np

from .._core.block import Array, Block, dense
from .._core.draws import draw_by_weight
from .._core.nearest import nearest, screened
from .._core.threads import Workers
from ._lloyd import Lloyd
from ._records import Groups

_GROWTH = 6  # of the seeds in each round; slower growth found no better leaves


class Summaries(NamedTuple):
    groups: Groups
    pivots: Array  # (n_groups, n_features) each group holds the rows that are nearest to its pivot
    labels: Array  # (n_rows,) int32, each row's group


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


def summarize(block: Block, size: int | None, workers: Workers) -> Summaries:
    """Return at most `size` summaries of distinct rows. Few rows stand for themselves."""
    if size is None or block.table.n_rows <= size:
        groups = Groups(means=dense(block.X), weights=block.weights)
        return Summaries(groups, groups.means, np.arange(block.table.n_rows, dtype=np.int32))
    block = screened(block, workers)
    run = Lloyd.on(block, spread_out(block, size, workers), workers)
    is_used = run.counts > 0
    numbers = is_used.cumsum(dtype=np.int32) - 1
    return Summaries(run.used_groups(), run.centers[is_used], numbers[run.labels()])
