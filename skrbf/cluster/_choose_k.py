"""Score the cuts of one hierarchy, to choose the number of clusters.

A cut's score is the mean log-likelihood that it gains over a single cluster, with each
row drawn from its own cluster's Gaussian and all clusters sharing one covariance, less
twice the BIC penalty, since the labels are fitted too. Tighter clusters must pay for the
entropy of their labels, which no split of a single blob can do.

A cut's borders are ragged where clusters overlap. So the few best cuts are also credited
with what they gain when the leaves go to their nearest means.
"""

from collections.abc import Callable

import numpy as np

from .._core.block import Array, Block, Matrix, as_table, dense, find_middle
from .._core.limits import serial_blas
from .._core.nearest import nearest_labels, screened
from .._core.threads import Workers
from ._linkage import cut_hierarchy
from ._lloyd import Lloyd
from ._summaries import Leaves

_MAX_DIRECTIONS = 32
_ROWS_PER_DIRECTION = 16  # with fewer, any cut looks tight in some direction
_N_SMOOTHED = 6
_SMOOTHED_MARGIN = 0.15  # cuts further behind cannot catch up
_SMOOTHING_STEPS = 4
_LEAF_SPREAD = 0.5  # about the variance inside a leaf, in that of the finest cut
_CREDITED = 0.8  # smooth cuts of a uniform box would tie with no cut
_FLOOR = 1e-6  # keeps directions without any spread from deciding the score


def _projector(block: Block, centers: Array) -> Callable[[Matrix], Array]:
    """Return the map to the few directions along which the centres differ most."""
    origin = find_middle(as_table(centers))[0]
    n_directions = min(block.table.n_rows // _ROWS_PER_DIRECTION + 2, _MAX_DIRECTIONS)
    if block.table.n_features <= n_directions:
        return lambda X: dense(X) - origin
    # Centres are numbered as they split off, so the first ones span the main splits.
    basis = np.linalg.qr((centers[1 : n_directions + 1] - centers[0]).T)[0]
    return lambda X: (
        (X - origin) @ basis if isinstance(X, np.ndarray) else X @ basis - origin @ basis
    )


def _group(rows: Array, shares: Array, labels: Array, size: int) -> tuple[Array, Array, Array]:
    """Return the groups' means and weights, and the covariance within them."""
    weights = np.bincount(labels, shares, size).clip(1e-150)
    means = np.transpose([np.bincount(labels, shares * x, size) for x in rows.T]) / weights[:, None]
    residuals = (rows - means[labels]) * np.sqrt(shares)[:, None]
    return means, weights, residuals.T @ residuals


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


def _smoothing_gains(
    points: Array, leaves: Leaves, merges: Array, sizes: Array, workers: Workers
) -> Array:
    """Return what cuts gain when the leaves, at `points` once whitened, change sides."""
    block, shares = (
        screened(Block.of(leaves.means, leaves.weights), workers),
        leaves.weights / leaves.weights.sum(),
    )

    def score(labels: Array, size: int) -> float:
        _, weights, covariance = _group(points, shares, labels, size)
        covariance += _LEAF_SPREAD * np.eye(len(covariance))
        return weights @ np.log(weights) - np.linalg.slogdet(covariance)[1] / 2

    gains = []
    for size in sizes:
        seeds, labels = cut_hierarchy(merges, *leaves, size)
        smoothed = Lloyd.on(block, seeds, workers).run(_SMOOTHING_STEPS, 0.0).finish()[0]
        gains.append(max(score(smoothed, size) - score(labels[: len(points)], size), 0.0))
    return np.array(gains)


def score_cuts(block: Block, leaves: Leaves, merges: Array, max_k: int, workers: Workers) -> Array:
    """Return the scores of the cuts into 1 to at most `max_k` clusters."""
    n_rows = block.table.n_rows
    max_k = min(max_k, max(n_rows // 3, 1))
    centers, node_labels = cut_hierarchy(merges, *leaves, max_k)
    if len(centers) == 1:
        return np.zeros(1)
    labels = nearest_labels(block.table, centers, workers, block.screen)
    shares = block.weights / block.weights.sum()
    with serial_blas():
        project = _projector(block, centers)
        means, weights, covariance = _group(project(block.X), shares, labels, len(centers))
        spreads, axes = np.linalg.eigh(covariance)
        floor = _FLOOR * (spreads.mean() or np.abs(means).max() ** 2)
        whiten = axes / np.sqrt(spreads.clip(0) + floor)

        pairs = node_labels[merges[1 - len(means) :, :2].astype(np.intp)]
        gains = _split_gains(means @ whiten, weights, pairs)
        penalty = (len(whiten) + 1) * np.log(n_rows) / n_rows
        scores = np.append(0.0, gains[::-1] - penalty).cumsum()

        close = (-scores).argsort(kind="stable")[:_N_SMOOTHED]
        close = close[scores[close] > scores.max() - _SMOOTHED_MARGIN]
        if len(close) > 1:
            points, close = project(leaves.means) @ whiten, close[close > 0]
            credits = _smoothing_gains(points, leaves, merges, close + 1, workers)
            least = credits.min()
            scores[1:] += _CREDITED * least  # so that the curve has no ledge
            scores[close] += _CREDITED * (credits - least)
    return scores
