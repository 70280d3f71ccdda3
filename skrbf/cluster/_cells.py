"""A hierarchy over many leaves, in about linear time.

Each round sorts the clusters into cells of near ones, builds each cell's exact hierarchy, and
keeps the cheaper half of all those merges. The next round draws other borders, so pairs that one
round kept apart meet later. In the end the merges are sorted by height, so that a cut undoes
the dearest first, whichever round made them.
"""

import math

import numpy as np

from .._core.block import Array, Block
from .._core.chunks import KEPT_ITEMS
from .._core.nearest import nearest
from .._core.threads import SERIAL, Workers
from .._kernels.simd import DOUBLE_LANES
from ._linkage import build_hierarchy, cut_hierarchy
from ._records import Groups
from ._shortlists import members
from ._summaries import summarize

_CELL_SIZE = 128  # a cell's hierarchy takes time in its square, and smaller ones have more border
_LARGEST_CELL = 4 * _CELL_SIZE
_PILOT_PER_CELL = 16  # points that place the cells, which need only be roughly even
_NEAR_THE_CUT = 1 / 8  # of the clusters; more rounds gained nothing where heights rise evenly
_JUMP = 1.5  # in height, from one round's dearest merge to the cut: the clusters stand apart
_MOST_IDLE_ROUNDS = 3  # that find no piece of a cluster, before the jump is made after all


def _cells(points: Array, workers: Workers) -> list[Array]:
    """Return the positions of the points in each cell."""
    pilot = Block.of(points[:: _CELL_SIZE // _PILOT_PER_CELL].copy())
    centers = summarize(pilot, len(points) // _CELL_SIZE, workers).groups.means
    labels, distances = nearest(Block.of(points), centers, workers)
    # In many dimensions one central cell draws most points. It is cut into shells.
    return [
        shell
        for cell in members(labels, len(centers))
        if len(cell)
        for shell in np.array_split(
            cell[distances[cell].argsort(kind="stable")], -(-len(cell) // _LARGEST_CELL)
        )
    ]


def _heights(tree: Array) -> Array:
    return np.maximum.accumulate(tree[:, 2])


def _trees(groups: Groups, cells: list[Array], linkage: str, workers: Workers) -> list[Array]:
    return workers.map(
        lambda cell: build_hierarchy(groups.means[cell], groups.weights[cell], linkage, SERIAL),
        cells,
    )


def _next_limit(heights: Array, size: int, n_clusters: int, last_limit: float) -> float:
    """Return the dearest merge to make among `size` groups, given the sorted `heights` on offer.

    A round that reached the cut would join two clusters wherever a border divides one. So the cut
    is approached in shrinking steps, until few clusters are still in pieces, or none.
    """
    n_merges, n_spare = size // 2, size - n_clusters
    if n_spare > _NEAR_THE_CUT * n_clusters:
        n_merges = min(n_merges, 3 * n_spare // 4)
    elif n_spare > 0 and 0 < _JUMP * last_limit < heights[:n_spare][-1]:
        return max(_JUMP * last_limit, float(heights[0]) / _JUMP**_MOST_IDLE_ROUNDS)
    return float(heights[:n_merges][-1])


def _merge_in_cells(
    groups: Groups,
    cells: list[Array],
    trees: list[Array],
    limit: float,
    nodes: Array,
    first_new: int,
    workers: Workers,
) -> tuple[Groups, Array, list[Array]]:
    """Make the merges of each cell's tree that are no higher than `limit`.

    `nodes` numbers the groups in the hierarchy, and new nodes count up from `first_new`. Returns
    the groups left, their nodes, and each cell's merges.
    """
    counts = [int(np.count_nonzero(_heights(tree) <= limit)) for tree in trees]
    firsts = first_new + np.cumsum([0, *counts])

    def cut(index: int) -> tuple[Array, Array, Array, Array]:
        cell, tree, count = cells[index], trees[index], counts[index]
        members = Groups(means=groups.means[cell], weights=groups.weights[cell])
        left, labels = cut_hierarchy(tree, members, len(cell) - count)
        names = np.concatenate([nodes[cell], np.arange(firsts[index], firsts[index + 1])])
        roots = np.zeros(len(left.weights), np.int64)
        np.maximum.at(roots, labels[: len(names)], names)  # a node is newer than its parts
        return left.means, left.weights, roots, _renamed(tree[:count], names)

    means, weights, roots, merges = zip(*workers.map(cut, range(len(cells))), strict=True)
    left = Groups(means=np.concatenate(means), weights=np.concatenate(weights))
    return left, np.concatenate(roots), list(merges)


def _renamed(merges: Array, names: Array) -> Array:
    return np.column_stack([names[merges[:, :2].astype(np.intp)], merges[:, 2:]])


def _sorted_by_height(merges: Array) -> Array:
    """Raise each merge to the height of its parts, count its leaves, and sort."""
    n_leaves = len(merges) + 1
    heights, sizes = [0.0] * n_leaves, [1] * n_leaves
    for a, b, height, _ in merges.tolist():
        heights.append(max(height, heights[int(a)], heights[int(b)]))
        sizes.append(sizes[int(a)] + sizes[int(b)])
    merges[:, 2], merges[:, 3] = heights[n_leaves:], sizes[n_leaves:]
    order = merges[:, 2].argsort(kind="stable")
    result = _renamed(merges[order], np.append(np.arange(n_leaves), n_leaves + order.argsort()))
    result[:, :2].sort(axis=1)
    return result


def build_in_cells(leaves: Groups, n_clusters: int, linkage: str, workers: Workers) -> Array:
    """Return the merges of dense leaves, in SciPy's format, with most care near `n_clusters`."""
    n_leaves, width = leaves.means.shape
    # The exact hierarchy takes time in the columns, and in the square of the leaves.
    n_exact = max(math.isqrt(KEPT_ITEMS // max(width, DOUBLE_LANES)), _LARGEST_CELL)
    if n_leaves <= n_exact:
        return build_hierarchy(leaves.means, leaves.weights, linkage, workers)
    groups, nodes, merges, limit = leaves, np.arange(n_leaves), [], np.inf
    while (size := len(nodes)) > n_exact:
        cells = _cells(groups.means, workers)
        trees = _trees(groups, cells, linkage, workers)
        heights = np.sort(np.concatenate(list(map(_heights, trees))))
        limit = _next_limit(heights, size, n_clusters, limit)
        first_new = 2 * n_leaves - size
        groups, nodes, made = _merge_in_cells(
            groups, cells, trees, limit, nodes, first_new, workers
        )
        merges += made
    top = build_hierarchy(groups.means, groups.weights, linkage, workers)
    names = np.append(nodes, np.arange(2 * n_leaves - len(nodes), 2 * n_leaves - 1))
    return _sorted_by_height(np.concatenate([*merges, _renamed(top, names)]))
