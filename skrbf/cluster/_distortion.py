"""The distortion curve: how far rows lie from their centres, for each number of clusters."""

import numpy as np
from scipy import sparse

from .._core.block import Array, Block
from .._core.nearest import nearest
from .._core.threads import Workers
from .._kernels import coarsen as kernels
from .._kernels.coarsen import Partition
from ._linkage import cut_labels, squared_distances
from ._records import Groups

# Distortion is the mean of this power of the distances. Squares chase outliers, and plain
# distances miss small clusters beside large ones.
_POWER = 1.5
_SETTLING_PASSES = 2


def leaf_inertias(block: Block, leaves: Groups, workers: Workers) -> Array:
    """Return the inertia of the rows nearest to each dense leaf."""
    labels, distances = nearest(block, leaves.means, workers)
    return np.bincount(labels, distances * block.weights, len(leaves.weights))


def squared_errors(
    leaves: Groups, inertias: Array, merges: Array, n_most: int, workers: Workers
) -> Array:
    """Return the mean squared distance of each leaf's rows to their centre, for 1 to `n_most`.

    The cut into `n_most` is merged down pair by pair, and leaves change sides on the way: the
    ragged borders of plain cuts would make elbows of their own.
    """
    distances, weights = squared_distances(leaves.means, workers), leaves.weights
    weights = weights / weights.max()
    labels = cut_labels(merges, n_most)
    by_cluster = sparse.csr_array((weights, (labels, np.arange(len(labels)))))
    sums = by_cluster @ distances
    partition = Partition(
        labels=labels,
        weights=by_cluster.sum(axis=1),
        inner=np.bincount(labels, weights * sums[labels, np.arange(len(labels))]) / 2,
        sums=sums,
    )
    errors, scratch = np.empty((n_most, len(labels))), np.empty((2, len(labels)))
    for n_clusters in range(n_most, 0, -1):
        for _ in range(_SETTLING_PASSES):
            kernels.settle(
                distances, weights, partition, n_clusters, scratch, errors[n_clusters - 1]
            )
        if n_clusters > 1:
            kernels.merge_cheapest(weights, partition, n_clusters, scratch[0])
    return errors + inertias / leaves.weights


def log_distortions(errors: Array, weights: Array) -> Array:
    """Return the curve, on the scale of the log of a squared distance."""
    relative = (errors / errors.max()).clip(1e-200) ** (_POWER / 2)
    return np.log(np.average(relative, 1, weights)) * 2 / _POWER + np.log(errors.max())
