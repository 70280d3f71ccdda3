"""A k-d tree, for dense rows of few columns."""

import numpy as np

from ..._core.block import Array, Matrix, aligned_zeros, as_table, stack
from ..._core.cost import BRANCH_NS, NEIGHBOR_NS, PRODUCT_NS, SCATTERED_NS
from ..._core.quantize import Quantized, euclidean_quantizer
from ..._core.threads import Workers
from ..._kernels import kdtree
from ..._kernels.kdtree import GROUP, LEFT, MAX_DEPTH, MIN_LEAF, PANEL, START, STOP, Tree
from ..._kernels.measure import Points, Request
from ..._kernels.scan import Panels, ScanRows
from ..._kernels.simd import DOUBLE_LANES
from ..._kernels.table import Table
from .base import empty_lists, request_for
from .scans import ShortScan

MAX_FEATURES = 16
# Up to here a query visits a handful of groups. Beyond, boxes rule out less and less, so groups
# are screened before they are measured.
FEW_FEATURES = 4

_MAX_TASK_ROWS = 2**20  # Ctrl-C waits for a task
_MIN_TASK_ROWS = 2**14  # a smaller subtree is not worth waking a thread
_N_PROBES = 16
_PROBE_K = 6  # the usual 5, and the probe itself
_N_WAITING = 64  # groups whose distances are kept until the bound is final

_NO_INTEGERS = np.empty(0, np.int32)
_NO_SCREEN = ScanRows(
    quantizer=euclidean_quantizer(np.empty(0), 1.0),
    panels=Panels(ids=np.empty(0, np.int64), pairs=_NO_INTEGERS, biases=_NO_INTEGERS),
    queries=Quantized(pairs=np.empty((0, 0), np.int32), half_norms=_NO_INTEGERS),
)


def _grow(table: Table, ids: Array, workers: Workers) -> tuple[Tree, Array]:
    """Return a tree over rows `ids`, and its leaves."""
    n_rows, width = len(ids), table.n_features
    task_rows = min(max(n_rows // workers.n_threads * 2 // 3, _MIN_TASK_ROWS), _MAX_TASK_ROWS)
    # Each task numbers its nodes within a range of its own. Few of them are ever touched.
    n_nodes = 2 * (n_rows // MIN_LEAF) + 2
    tree = Tree(
        ids=ids.astype(np.int32),
        nodes=np.empty((n_nodes, 5), np.int32),
        cuts=np.empty(n_nodes),
        boxes=np.empty((n_nodes, 2 * width)),
        group_boxes=aligned_zeros(n_nodes * 2 * width * DOUBLE_LANES, float),
        values=np.empty(n_rows * width + GROUP),
    )
    tree.nodes[0] = 0, 0, 0, n_rows, 0
    tree.values[-GROUP:] = 0
    spare = np.empty(n_rows, np.int32)

    def size(node: int) -> int:
        return int(tree.nodes[node, STOP] - tree.nodes[node, START])

    def grow(task: tuple[int, int], max_nodes: int) -> int:
        pending = np.empty(MAX_DEPTH, np.int64)
        return kdtree.grow(tree, table, *task, max_nodes, spare, pending)

    def finish(task: tuple[int, int]) -> Array:
        root, first = task
        last = grow(task, n_nodes)
        kdtree.fill(tree, table, first, last)
        return np.append(np.arange(first, last), root)

    # The top levels are split node by node, and then each subtree is one task.
    roots, n_top = [0], 1
    while large := [node for node in roots if size(node) > task_rows]:
        children = range(n_top, n_top + 2 * len(large))
        workers.map(lambda task: grow(task, 2), list(zip(large, children[::2], strict=True)))
        roots, n_top = [node for node in roots if node not in large] + [*children], children.stop
    roots.sort(key=size, reverse=True)
    firsts = np.cumsum([n_top] + [max(2 * (size(node) // MIN_LEAF) - 2, 0) for node in roots])
    nodes = stack(workers.map(finish, list(zip(roots, firsts.tolist(), strict=False))))
    kdtree.fill(tree, table, 0, n_top)
    return tree, nodes[tree.nodes[nodes, LEFT] == 0]


def _assign_panels(tree: Tree, leaves: Array) -> Array:
    """Give each group a panel, and return the panels' rows. A short group repeats its last."""
    leaves = leaves[tree.nodes[leaves, START].argsort()]
    sizes = tree.nodes[leaves, STOP] - tree.nodes[leaves, START]
    n_panels = (sizes + GROUP - 1) // GROUP
    tree.nodes[leaves, PANEL] = n_panels.cumsum() - n_panels
    n_repeats = np.ones(len(tree.ids), np.int64)
    n_repeats[tree.nodes[leaves, STOP] - 1] += n_panels * GROUP - sizes
    return tree.ids.astype(np.int64).repeat(n_repeats)


class TreeEngine:
    """Measures the few leaves that a k-d tree cannot rule out."""

    def __init__(self, X: Matrix, train: Points, ids: Array, workers: Workers) -> None:
        self.X, self.scan = X, None
        self.tree, leaves = _grow(train.table, ids, workers)
        n_groups = float(X.shape[1])  # about right for few columns, which always get a tree
        if X.shape[1] > FEW_FEATURES:
            self.scan = ShortScan(X, train, _assign_panels(self.tree, leaves), workers)
            probes = ids[:: len(ids) // _N_PROBES + 1].copy()
            request = request_for(train, probes, empty_lists(len(probes), _PROBE_K))
            n_groups = self._visit(request) / len(probes)
        group_ns = 3 * BRANCH_NS + PRODUCT_NS * GROUP * X.shape[1] / 2
        self.query_ns = NEIGHBOR_NS + n_groups * group_ns

    def _visit(self, request: Request) -> int:
        scratch = kdtree.Scratch(
            points=np.empty((len(request.rows), request.queries.table.n_features)),
            pending=np.empty(MAX_DEPTH, np.int64),
            pending_bounds=np.empty(MAX_DEPTH),
            slots=np.empty(_N_WAITING, np.int64),
            distances=aligned_zeros(_N_WAITING * GROUP, float),
        )
        screen = self.scan.screen(request) if self.scan else _NO_SCREEN
        return kdtree.search_tree(self.tree, screen, request, scratch)

    def search(self, request: Request) -> None:
        self._visit(request)

    def visiting_order(self, X: Matrix, workers: Workers) -> Array:
        """Return an order in which successive queries find their leaves in the cache."""
        if X is self.X and len(X) == len(self.tree.ids):  # a graph: the slots are in order
            return self.tree.ids.astype(np.int64)
        queries = as_table(X)
        slots, n_bits = np.empty(queries.n_rows, np.int32), len(self.tree.ids).bit_length()
        n_levels = max(n_bits - 8, 0)  # down to about the leaves
        workers.run(
            lambda start, stop: kdtree.locate(
                self.tree, queries, start, n_levels, slots[start:stop]
            ),
            queries.n_rows,
            SCATTERED_NS * (n_levels + 1),
        )
        return (slots >> max(n_bits - 16, 0)).astype(np.uint16).argsort(kind="stable")  # by radix
