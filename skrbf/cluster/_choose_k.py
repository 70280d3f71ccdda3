"""Score the cuts of one hierarchy, to choose the number of clusters.

A cut's score is the mean log-likelihood that it gains over a single cluster, with each
row drawn from its own cluster's Gaussian and all clusters sharing one covariance, less
twice the BIC penalty, since the labels are fitted too. Tighter clusters must pay for the entropy of their labels, which no
split of a single blob can do.
"""

import numpy as np

from .._core.block import Array, Block, find_middle, as_table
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
    offsets = centers - origin
    offsets /= np.linalg.norm(offsets, axis=1, keepdims=True).clip(np.finfo(float).tiny)
    basis = np.linalg.svd(offsets, full_matrices=False)[2][:n_directions].T
    return (block.X - origin) @ basis if is_dense else block.X @ basis - origin @ basis


def score_cuts(block: Block, leaves: Leaves, merges: Array, max_k: int, workers: Workers) -> Array:
    """Return the scores of the cuts into 1 to at most `max_k` clusters."""
    n_rows = block.table.n_rows
    max_k = min(max_k, max(n_rows // 3, 1))
    centers, node_labels = cut_hierarchy(merges, *leaves, max_k)
    if len(centers) == 1:
        return np.zeros(1)
    labels = nearest_labels(block.table, centers, workers)
    shares = block.weights / block.weights.sum()
    with SERIAL.blas():
        rows = _project(block, centers)
        weights = np.bincount(labels, shares, len(centers)).clip(1e-150)
        means = np.array([np.bincount(labels, shares * x, len(centers)) for x in rows.T]).T
        means /= weights[:, None]
        residuals = (rows - means[labels]) * np.sqrt(shares)[:, None]
        spreads, axes = np.linalg.eigh(residuals.T @ residuals)
        floor = _FLOOR * (spreads.mean() or np.abs(means).max() ** 2)
        means = means @ (axes / np.sqrt(spreads.clip(0) + floor))

        # Redo the last merges. Each adds one outer product to the shared covariance.
        steps, entropy_drops = np.zeros_like(means), np.zeros(len(means))
        pairs = node_labels[merges[1 - len(means) :, :2].astype(np.intp)].tolist()
        for step, (a, b) in enumerate(pairs, start=1):
            total, offset = weights[a] + weights[b], means[b] - means[a]
            steps[step] = offset * np.sqrt(weights[a] * weights[b] / total)
            entropy_drops[step] = weights[[a, b]] @ np.log(total / weights[[a, b]])
            means[a] += offset * (weights[b] / total)
            weights[a] = total
        added = (steps[:, :, None] * steps[:, None, :]).cumsum(axis=0)
        log_volumes = np.log1p(np.linalg.eigvalsh(added).clip(0)).sum(axis=1) / 2
    scores = (entropy_drops.cumsum() - log_volumes)[::-1]
    penalty = (rows.shape[1] + 1) * np.log(n_rows) / n_rows
    return scores - scores[0] - penalty * np.arange(len(scores))
