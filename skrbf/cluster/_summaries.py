"""Reduce many distinct rows to a few weighted summaries: the hierarchy's leaves."""

import functools
from typing import NamedTuple

import numpy as np

from .._core.block import Array, Block, dense
from .._core.nearest import nearest, screened
from .._core.threads import Workers
from ._lloyd import Lloyd

_GROWTH = 3
_POLISH_STEPS = 2
_STOCK_ROWS = 2**16


class Leaves(NamedTuple):
    means: Array
    weights: Array


@functools.cache
def _stock_of_times() -> Array:
    return np.random.default_rng(0).standard_exponential(2 * _STOCK_ROWS)


def waiting_times(n_rows: int, seed: int) -> Array:
    """Return fixed random numbers. The largest ``weight / time`` is a draw by weight."""
    if n_rows > _STOCK_ROWS:
        return np.random.default_rng(seed).standard_exponential(n_rows)
    return _stock_of_times()[seed * 40_503 % _STOCK_ROWS :][:n_rows]


def draw_by_weight(weights: Array, size: int) -> Array:
    """Draw up to `size` rows in proportion to their weight, the same on every call."""
    keys = weights / waiting_times(len(weights), seed=size)
    size = min(size, int(np.count_nonzero(keys)))
    return np.sort(np.argpartition(keys, -size)[len(keys) - size :])


def spread_out(block: Block, size: int, workers: Workers) -> Array:
    """Pick `size` rows in a few rounds, each favouring rows far from those picked so far."""
    picked = [draw_by_weight(block.weights, 1 + size // _GROWTH**4)]
    distances = np.full(block.table.n_rows, np.inf)
    while (n_picked := sum(map(len, picked))) < size and len(picked[-1]):
        latest = nearest(block, dense(block.X[picked[-1]]), workers)[1]
        np.minimum(distances, latest, out=distances)
        n_more = min((_GROWTH - 1) * n_picked, size - n_picked)
        picked.append(draw_by_weight(distances * block.weights, n_more))
    return dense(block.X[np.concatenate(picked)])


def summarize(block: Block, size: int | None, workers: Workers) -> Leaves:
    """Return at most `size` summaries of distinct rows. Few rows stand for themselves."""
    if size is None or block.table.n_rows <= size:
        return Leaves(dense(block.X), block.weights)
    block = screened(block, workers)
    run = Lloyd.on(block, spread_out(block, size, workers), workers)
    run.run(_POLISH_STEPS - 1, 0.0)
    means, weights, is_used = run.means(), run.cluster_weights, run.counts > 0
    return Leaves(means[is_used], weights[is_used])
