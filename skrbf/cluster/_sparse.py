"""K-means for wide sparse rows, such as text, in time that follows the stored items.

Dense leaves and centres would cost more than the rows themselves. So clusters are kept as sums
over the columns in use, and rows move one at a time, each to the cluster where it costs least
once the centres have followed it (Hartigan, 1975).
"""

import numpy as np
from scipy import sparse

from .._core.block import Array, Block, aligned_zeros, as_matrix, round_up
from .._core.chunks import KEPT_ITEMS, row_chunks
from .._core.cost import SCATTERED_NS, row_items
from .._core.threads import Workers
from .._kernels import sparse_sums as kernels
from .._kernels.simd import DOUBLE_LANES
from .._kernels.sparse_sums import Sums
from ._records import Groups

_MAX_CANCELLATION = 2.0**26  # leaves half the digits


def keeps_precision(block: Block) -> bool:
    """Tell whether products resolve the rows, with no huge offset, outlier or weight in them."""
    X, weights = block.X, block.weights
    rows = np.repeat(np.arange(len(weights)), np.diff(X.indptr))
    norms = np.bincount(rows, X.data**2, len(weights))
    mean = X.T @ (weights / weights.sum())
    spread = np.average(norms, weights=weights) - np.square(mean).sum()
    typical = min(spread, np.median(norms[norms > 0])) if X.nnz else 0.0
    return (weights * norms).max() < _MAX_CANCELLATION * typical * np.median(weights)


def used_columns(block: Block) -> Array:
    """Return the mask of the columns that have a stored item."""
    is_used = np.zeros(block.table.n_features, bool)
    is_used[block.table.columns] = True
    return is_used


def group_means(block: Block, labels: Array, n_groups: int) -> Groups:
    """Return the sparse means of the rows with each label."""
    totals = np.bincount(labels, block.weights, n_groups)
    entries = block.weights / totals[labels], (labels, np.arange(len(labels), dtype=np.int32))
    shares = sparse.csr_array(entries, shape=(n_groups, len(labels)))
    return Groups(means=shares @ block.X, weights=totals)


class SparseClusters:
    """Distinct rows in a random order, each in one of some clusters."""

    def __init__(self, block: Block, labels: Array, n_clusters: int, on_sphere: bool) -> None:
        """Start from `labels`, which leave no cluster empty. Rows labelled -1 join in a sweep."""
        is_used = used_columns(block)
        self.block, self.labels = block, labels.astype(np.int32)
        n_slots = round_up(n_clusters, DOUBLE_LANES)
        self.sums = Sums(
            n_clusters=n_clusters,
            places=is_used.cumsum(dtype=np.int32) * is_used,
            columns=aligned_zeros((int(is_used.sum()) + 1) * n_slots, float).reshape(-1, n_slots),
            squared_norms=np.zeros(n_slots),
            weights=np.zeros(n_slots),
            on_sphere=on_sphere,
        )
        kernels.add_rows(block.table, block.weights, self.labels, self.sums)

    def sweep(self) -> float:
        """Move each row to its best cluster, and return the inertia gained."""
        table, weights, sums = self.block.table, self.block.weights, self.sums
        products, gains = np.empty((2, len(sums.weights)))
        return sum(
            kernels.sweep(table, weights, rows.start, rows.stop, self.labels, sums, products, gains)
            for rows in row_chunks(table.n_rows, row_items(table) * len(gains), KEPT_ITEMS)
        )

    def inertias(self) -> Array:
        """Return each cluster's inertia around its mean."""
        X, sums, used = self.block.X, self.sums, slice(self.sums.n_clusters)
        counts = np.diff(X.indptr)
        squares = X.data**2 * self.block.weights.repeat(counts)
        around_origin = np.bincount(self.labels.repeat(counts), squares, sums.n_clusters)
        return (around_origin - sums.squared_norms[used] / sums.weights[used]).clip(0)

    def means(self) -> Groups:
        return group_means(self.block, self.labels, self.sums.n_clusters)


def summarize_sparse(block: Block, size: int) -> SparseClusters:
    """Return the rows in `size` leaves, which grow from the first rows."""
    rows = np.arange(block.table.n_rows)
    leaves = SparseClusters(block, np.where(rows < size, rows, -1), size, on_sphere=False)
    leaves.sweep()
    return leaves


def nearest_sparse_leaf(sums: Sums, block: Block, workers: Workers) -> Array:
    """Return each row's nearest leaf, up to rounding."""
    table = block.table
    if isinstance(block.X, np.ndarray):  # a stream may mix dense and sparse batches
        table = Block.of(as_matrix(sparse.csr_array(block.X))).table
    leaves, n_slots = np.zeros(table.n_rows, np.int32), len(sums.weights)
    workers.run(
        lambda start, stop: kernels.nearest_mean(
            table, start, stop, sums, np.empty(n_slots), leaves
        ),
        table.n_rows,
        n_slots * (1 + SCATTERED_NS * row_items(table) / DOUBLE_LANES),
    )
    return leaves
