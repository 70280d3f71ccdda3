"""Build a hierarchy over weighted points, and cut it."""

import numpy as np

from .._core.block import Array, aligned_zeros, as_table, find_middle
from .._core.pairwise import Pairwise
from .._core.threads import Workers
from .._kernels import linkage as kernels
from .._kernels.pairwise import DISTANCE, SQUARED_DISTANCE

LINKAGES = {
    "single": kernels.SINGLE,
    "complete": kernels.COMPLETE,
    "average": kernels.AVERAGE,
    "centroid": kernels.CENTROID,
    "ward": kernels.WARD,
}

_MAX_BYTES = 2**32
_STEP_ITEMS = 2**27  # work between two chances for Ctrl-C
_EMPTY = np.empty((0, 0))


def _needs_matrix(n_leaves: int, width: int, linkage: str) -> bool:
    # Centroids take linear memory, but on wide data one tiled matrix is much faster.
    return linkage not in ("ward", "centroid") or (width >= 32 and n_leaves <= 8192)


def check_memory(n_leaves: int, width: int, linkage: str) -> None:
    needed = 8 * n_leaves * (width + n_leaves * _needs_matrix(n_leaves, width, linkage))
    if needed > _MAX_BYTES:
        raise ValueError(
            f"A {linkage}-linkage hierarchy over {n_leaves:,} leaves of {width:,} columns "
            f"needs {needed / 2**30:.1f} GiB of memory, and the limit is "
            f"{_MAX_BYTES >> 30} GiB. Set max_leaves to 'auto' or a smaller number. "
            "linkage='ward' and 'centroid' need no distance matrix."
        )


def build_hierarchy(leaves: Array, weights: Array, linkage: str, workers: Workers) -> Array:
    """Return the merges of distinct, C-ordered float64 points, in SciPy's format."""
    n_leaves, width = leaves.shape
    capacity, table = kernels.capacity_for(n_leaves), as_table(leaves)
    centroids = matrix = _EMPTY
    if _needs_matrix(n_leaves, width, linkage):
        measure = DISTANCE if linkage == "average" else SQUARED_DISTANCE
        matrix = Pairwise(leaves, measure)(table, workers)
    else:
        centroids = aligned_zeros(width * capacity, np.float64).reshape(width, capacity)
        # Centred on values from the data, so that a shift does not break ties differently.
        np.subtract(leaves, find_middle(table)[0], out=centroids[:, :n_leaves].T)
    n_nodes = 2 * n_leaves - 1
    forest = kernels.Forest(
        LINKAGES[linkage],
        centroids,
        matrix,
        aligned_zeros(5 * capacity, np.float64).reshape(5, capacity),
        np.zeros((3, capacity), np.int64),
        np.empty(n_nodes, np.int64),
        np.empty((n_leaves - 1, 4)),
    )
    size, step = 0, _STEP_ITEMS // (n_leaves * (len(centroids) or 16)) + 1
    for start in workers.progress(range(0, n_nodes, step), "Merging" * (step < n_nodes)):
        size = kernels.agglomerate(forest, weights, size, start, min(start + step, n_nodes))
    if linkage != "average":
        heights = forest.merges[:, 2]
        np.sqrt(2 * heights if linkage == "ward" else heights, out=heights)
    return forest.merges


def cut_hierarchy(
    merges: Array, leaves: Array, weights: Array, n_clusters: int
) -> tuple[Array, Array]:
    """Return the means of the clusters left before the last merges, and each node's label.

    Undoing the j-th merge from the end gives its newer side the label j.
    """
    n_clusters = min(n_clusters, len(leaves))
    means = np.zeros((n_clusters, leaves.shape[1]))
    labels = np.zeros(2 * len(leaves) - 1, np.int64)
    kernels.cut_tree(merges, leaves, weights, labels, np.zeros(n_clusters), means)
    return means, labels
