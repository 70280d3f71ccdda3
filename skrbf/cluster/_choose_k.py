"""Score the cuts of one hierarchy, to choose the number of clusters.

A cut's score is the mean log-likelihood that it gains over a single cluster, with each
row drawn from its own cluster's Gaussian and all clusters sharing one covariance, less
twice the BIC penalty, since the labels are fitted too. Tighter clusters must pay for the
entropy of their labels, which no split of a single blob can do.
"""

import numpy as np

from .._core.block import Array, Block, as_table, find_middle
from .._core.nearest import nearest_labels
from .._core.threads import SERIAL, Workers
from ._linkage import cut_hierarchy
from ._summaries import Leaves

_MAX_DIRECTIONS = 32
_ROWS_PER_DIRECTION = 16  # with fewer, any cut looks tight in some direction
_FLOOR = 1e-6  # keeps directions without any spread from deciding the score


def _project(block: Block, centers: Array) -> Array:
    """Return the rows in the few directions along which the centres differ most."""
    origin = find_middle(as_table(centers))[0]
    is_dense = isinstance(block.X, np.ndarray)
    n_directions = min(block.table.n_rows // _ROWS_PER_DIRECTION + 2, _MAX_DIRECTIONS)
    if block.table.n_features <= n_directions:
        return (block.X if is_dense else block.X.toarray()) - origin
    # Centres are numbered as they split off, so the first ones span the main splits.
    basis = np.linalg.qr((centers[1 : n_directions + 1] - centers[0]).T)[0]
    return (block.X - origin) @ basis if is_dense else block.X @ basis - origin @ basis


def _split_gains(means: Array, weights: Array, pairs: Array) -> Array:
    """Redo the merges of `pairs`, and return what undoing each gains in log-likelihood.

    `means` are in units of the finest cut's covariance, and are overwritten.
    """
    offsets, sides, totals = (np.empty((len(pairs), means.shape[1])), [], weights.tolist())
    for offset, (a, b) in zip(offsets, pairs.tolist(), strict=True):
        sides.append((totals[a], totals[b]))
        totals[a] += totals[b]
        means[a] += np.subtract(means[b], means[a], out=offset) * (totals[b] / totals[a])
    shares = np.array(sides)
    merged = shares.sum(axis=1)
    reduced = shares.prod(axis=1) / merged
    # Each merge adds an outer product to the covariance. This triangular factor holds
    # the square root of how much each one multiplies its determinant.
    stacked = np.vstack([np.eye(len(pairs)), offsets.T * np.sqrt(reduced)])
    growth = np.abs(np.diagonal(np.linalg.qr(stacked, mode="r")))
    # A few far rows may be a heavy tail. They earn at most twice what it would cost to
    # give them a wider Gaussian around the same centre.
    width = means.shape[1]
    as_tail = shares.min(axis=1) * width * np.log1p((growth**2 - 1).clip(0) / reduced / width)
    entropy = (shares * np.log(merged[:, None] / shares)).sum(axis=1)
    return np.minimum(np.log(growth), as_tail) - entropy


def score_cuts(block: Block, leaves: Leaves, merges: Array, max_k: int, workers: Workers) -> Array:
    """Return the scores of the cuts into 1 to at most `max_k` clusters."""
    n_rows = block.table.n_rows
    max_k = min(max_k, max(n_rows // 3, 1))
    centers, node_labels = cut_hierarchy(merges, *leaves, max_k)
    if len(centers) == 1:
        return np.zeros(1)
    labels = nearest_labels(block.table, centers, workers, block.screen)
    shares = block.weights / block.weights.sum()
    with SERIAL.blas():
        rows = _project(block, centers)
        weights = np.bincount(labels, shares, len(centers)).clip(1e-150)
        sums = [np.bincount(labels, shares * column, len(centers)) for column in rows.T]
        means = np.transpose(sums) / weights[:, None]
        residuals = (rows - means[labels]) * np.sqrt(shares)[:, None]
        spreads, axes = np.linalg.eigh(residuals.T @ residuals)
        floor = _FLOOR * (spreads.mean() or np.abs(means).max() ** 2)
        means = means @ (axes / np.sqrt(spreads.clip(0) + floor))

        pairs = node_labels[merges[1 - len(means) :, :2].astype(np.intp)]
        gains = _split_gains(means, weights, pairs)
    penalty = (rows.shape[1] + 1) * np.log(n_rows) / n_rows
    return np.append(0.0, gains[::-1] - penalty).cumsum()
