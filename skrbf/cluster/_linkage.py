"""Build a hierarchy over weighted points, and cut it."""

import numpy as np

from .._core.block import Array, Matrix, aligned_zeros, as_table, dense, find_middle
from .._core.chunks import KEPT_ITEMS, rows_within
from .._core.pairwise import Pairwise
from .._core.threads import Workers
from .._kernels import linkage as kernels
from .._kernels.pairwise import SQUARED_DISTANCE
from .._kernels.simd import DOUBLE_LANES
from ._records import Groups, Settings

LINKAGES = {
    "single": kernels.SINGLE,
    "complete": kernels.COMPLETE,
    "average": kernels.AVERAGE,
    "centroid": kernels.CENTROID,
    "ward": kernels.WARD,
}

_MAX_BYTES = 2**32
_EMPTY = np.empty((0, 0))


def _needs_matrix(n_leaves: int, width: int, linkage: str) -> bool:
    # Centroids take linear memory, but on wide data one tiled matrix is much faster.
    return linkage not in ("ward", "centroid") or (width >= 32 and n_leaves**2 <= KEPT_ITEMS)


def check_memory(n_leaves: int, width: int, settings: Settings) -> None:
    """Refuse an exact hierarchy over dense leaves that would not fit."""
    is_choosing = settings.min_clusters is not None
    has_matrix = is_choosing or _needs_matrix(n_leaves, width, settings.linkage)
    needed = 8 * n_leaves * (width + n_leaves * has_matrix)
    if needed <= _MAX_BYTES:
        return
    advice = "Set max_leaves to 'auto' or a smaller number."
    if settings.max_leaves == "auto":
        advice = f"Lower {'max_clusters' if is_choosing else 'n_clusters'}."
    if has_matrix and not is_choosing:
        advice += " linkage='ward' and 'centroid' need no distance matrix."
    raise ValueError(
        f"A {settings.linkage}-linkage hierarchy over {n_leaves:,} leaves of {width:,} columns "
        f"needs {needed / 2**30:.1f} GiB of memory, and the limit is {_MAX_BYTES >> 30} GiB. "
        + advice
    )


def squared_distances(points: Matrix, workers: Workers) -> Array:
    """Return the matrix of all pairs. That of sparse points is only good to rounding."""
    if isinstance(points, np.ndarray):
        return Pairwise(points, SQUARED_DISTANCE)(as_table(points), workers)
    products = dense(points @ points.T)
    norms = products.diagonal()
    return (norms + norms[:, None] - 2 * products).clip(0)


def build_hierarchy(leaves: Matrix, weights: Array, linkage: str, workers: Workers) -> Array:
    """Return the merges of distinct points, sparse or C-ordered float64, in SciPy's format."""
    n_leaves, width = leaves.shape
    capacity, centroids, matrix = kernels.capacity_for(n_leaves), _EMPTY, _EMPTY
    if not isinstance(leaves, np.ndarray) or _needs_matrix(n_leaves, width, linkage):
        matrix = squared_distances(leaves, workers)
        if linkage == "average":
            np.sqrt(matrix, out=matrix)
    else:
        centroids = aligned_zeros(width * capacity, np.float64).reshape(width, capacity)
        # Centred on values from the data, so that a shift does not break ties differently.
        np.subtract(leaves, find_middle(as_table(leaves))[0], out=centroids[:, :n_leaves].T)
    n_nodes = 2 * n_leaves - 1
    forest = kernels.Forest(
        linkage=LINKAGES[linkage],
        centroids=centroids,
        matrix=matrix,
        numbers=aligned_zeros(5 * capacity, np.float64).reshape(5, capacity),
        links=np.zeros((3, capacity), np.int64),
        slot_of=np.empty(n_nodes, np.int64),
        merges=np.empty((n_leaves - 1, 4)),
    )
    # Each step ends in a chance for Ctrl-C.
    size, step = 0, rows_within(KEPT_ITEMS, n_leaves * (len(centroids) or DOUBLE_LANES))
    for start in workers.progress(range(0, n_nodes, step), "Merging" * (step < n_nodes)):
        size = kernels.agglomerate(forest, weights, size, start, min(start + step, n_nodes))
    if linkage != "average":
        heights = forest.merges[:, 2]
        np.sqrt(2 * heights if linkage == "ward" else heights, out=heights)
    return forest.merges


def cut_hierarchy(merges: Array, leaves: Groups, n_clusters: int) -> tuple[Groups, Array]:
    """Return the clusters of dense leaves that precede the last merges, and each node's label.

    Undoing the j-th merge from the end gives its newer side the label j.
    """
    n_leaves, width = leaves.means.shape
    n_clusters = min(n_clusters, n_leaves)
    means, weights = np.zeros((n_clusters, width)), np.zeros(n_clusters)
    labels = np.zeros(2 * n_leaves - 1, np.int64)
    kernels.cut_tree(merges, leaves.means, leaves.weights, labels, weights, means)
    return Groups(means=means, weights=weights), labels


def cut_labels(merges: Array, n_clusters: int) -> Array:
    """Return only the leaves' labels under a cut."""
    n_leaves = len(merges) + 1
    leaves = Groups(means=np.empty((n_leaves, 0)), weights=np.ones(n_leaves))
    return cut_hierarchy(merges, leaves, n_clusters)[1][:n_leaves]
