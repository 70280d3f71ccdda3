"""Test whether rows cluster better than a single blob with the same columns would.

The blob is a Gaussian seen through an increasing function of each column, so it can have any
skew, and discrete columns. This is the gap statistic (Tibshirani, Walther and Hastie, 2001)
with a Gaussian copula for its reference.
"""

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from .._core.block import Array, Block, Matrix, dense
from .._core.limits import serial_blas
from .._core.nearest import screened
from .._core.threads import Workers
from ._distortion import leaf_inertias, log_distortions, squared_errors
from ._linkage import build_hierarchy
from ._summaries import summarize

_MAX_COLUMNS = 512  # the blob takes time in their square
_N_CLUSTERS = 32  # gentle elbows, which alone are tested, lie at few clusters
_N_LEAVES = 4 * _N_CLUSTERS


def narrow(X: Matrix) -> Array:
    """Return rows as a dense array. Wide ones are folded, which roughly keeps their distances."""
    width = X.shape[1]
    if width <= _MAX_COLUMNS:
        return dense(X)
    rng = np.random.default_rng(0)
    entries = rng.choice([-1.0, 1.0], width), rng.permutation(width) % _MAX_COLUMNS
    if isinstance(X, np.ndarray):
        X = np.subtract(X, X[0], dtype=float)  # so that no offset swamps another column
    return dense(X @ sparse.csr_array((*entries, np.arange(width + 1))))


def _normal_scores(X: Array, shares: Array) -> Array:
    """Return each value's rank as a normal quantile, times its column's deviation.

    This takes out the skew, whose outliers would add more noise than there is evidence.
    """
    result = np.empty_like(X)
    for column, scores in zip(X.T, result.T, strict=True):
        places = np.unique(column, return_inverse=True)[1]
        totals = np.bincount(places, shares)
        scores[:] = ndtri((totals.cumsum() - totals / 2).clip(1e-12, 1 - 1e-12))[places]
    return (result - np.average(result, 0, shares)) * X.std(axis=0)


def _blob_like(X: Array, shares: Array) -> Array:
    """Return rows with the values and the correlations of centred normal scores."""
    noise = np.random.default_rng(0).standard_normal((len(X), min(X.shape)))
    with serial_blas():
        mixing = np.linalg.qr(X * np.sqrt(shares)[:, None], mode="r")
        gaussian = np.linalg.qr(noise - noise.mean(axis=0))[0] @ mixing
    result = np.empty_like(X)
    for column, drawn, out in zip(X.T, gaussian.T, result.T, strict=True):
        by_value, by_draw = column.argsort(), drawn.argsort()
        ranks = shares[by_draw].cumsum() - shares[by_draw] / 2
        places = shares[by_value].cumsum().searchsorted(ranks).clip(max=len(X) - 1)
        out[by_draw] = column[by_value[places]]
    return result


def _curve(X: Array, weights: Array, workers: Workers) -> Array:
    block = screened(Block.of(X, weights), workers)
    leaves = summarize(block, _N_LEAVES, workers).groups
    merges = build_hierarchy(leaves.means, leaves.weights, "ward", workers)
    n_most = min(_N_CLUSTERS, len(X) // 3, len(leaves.weights))
    errors = squared_errors(leaves, leaf_inertias(block, leaves, workers), merges, n_most, workers)
    return log_distortions(errors + np.finfo(float).tiny, leaves.weights)


def evidence_of_clusters(X: Array, weights: Array, workers: Workers) -> float:
    """Return by how much rows lie nearer to their centres than the blob's, in units of chance."""
    shares = weights / weights.sum()
    scores = _normal_scores(X, shares)
    own, blob = (_curve(rows, weights, workers) for rows in (scores, _blob_like(scores, shares)))
    n_both = min(len(own), len(blob))
    return float(np.median(blob[:n_both] - own[:n_both]) / 2 * np.sqrt(X.size))
