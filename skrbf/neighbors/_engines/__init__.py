"""Exact ways to search a fixed set of rows, and the choice between them."""

import numpy as np

from ..._core.block import Array, Matrix, as_table
from ..._core.cost import BRANCH_NS, pass_ns
from ..._core.threads import SERIAL, Workers
from ..._kernels.byte_scan import HAS_BYTE_PRODUCTS
from ..._kernels.measure import Points
from ..._kernels.table import ABSOLUTES, PRODUCTS, SPARSE
from . import cells, tree
from .base import Engine, as_points, empty_lists, request_for, scatter
from .postings import PostingsEngine
from .scans import ByteScan, ShortScan, as_shorts, scan_ns
from .tree import TreeEngine

_TREE_ROWS_PER_FEATURE = 500  # on fewer rows a scan is faster, even where a tree prunes well
_MIN_BYTE_ROWS = 4096  # on fewer, bytes save less than their trial costs
_N_TRIAL_ROWS = 1024
_N_TRIAL_QUERIES = 16


def _waste_ns(screen: type[ByteScan | ShortScan], X: Matrix, train: Points, ids: Array) -> float:
    """Return the time that a query would lose on rows that a screen fails to rule out."""
    sample = ids[np.arange(_N_TRIAL_ROWS) * len(ids) // _N_TRIAL_ROWS]
    is_query = np.arange(_N_TRIAL_ROWS) % (_N_TRIAL_ROWS // _N_TRIAL_QUERIES) == 0
    request = request_for(train, sample[is_query], empty_lists(_N_TRIAL_QUERIES, 1))
    n_wasted = screen(X, train, sample[~is_query], SERIAL).count_waste(request)
    share = n_wasted / (_N_TRIAL_ROWS * _N_TRIAL_QUERIES)
    return share * len(ids) * (2 * BRANCH_NS + pass_ns(train.table))


def _may_use_bytes(kind: int, n_rows: int, width: int) -> bool:
    is_faster = HAS_BYTE_PRODUCTS and as_shorts(width) < width
    return is_faster and kind != ABSOLUTES and n_rows >= _MIN_BYTE_ROWS


def _scans(X: Matrix, train: Points, ids: Array, workers: Workers) -> list[tuple[Array, Engine]]:
    """Return the fastest scan of some rows, after cutting them into cells if they need it."""
    n_rows, width = len(ids), X.shape[1]
    if _may_use_bytes(train.kind, n_rows, width):
        saved_ns = scan_ns(n_rows, width) - scan_ns(n_rows, as_shorts(width))
        if _waste_ns(ByteScan, X, train, ids) < saved_ns:
            return [(ids, ByteScan(X, train, ids, workers))]
    if n_rows >= _N_TRIAL_ROWS and _waste_ns(ShortScan, X, train, ids) > scan_ns(n_rows, width):
        sides = cells.split(X, train, ids)
        if len(sides) == 2:
            return [cell for side in sides for cell in _scans(X, train, side, workers)]
    return [(ids, ShortScan(X, train, ids, workers))]


def build_engine(X: Matrix, kind: int, ids: Array, algorithm: str, workers: Workers) -> Engine:
    """Return the engine that should search rows `ids` of `X` fastest."""
    train = as_points(as_table(X), kind, workers)
    n_rows, width = len(ids), X.shape[1]
    if train.table.storage == SPARSE:
        return PostingsEngine(X, train, scatter(ids))
    if kind != PRODUCTS and width <= tree.MAX_FEATURES and algorithm != "brute":
        is_sure = algorithm != "auto" or width <= tree.FEW_FEATURES
        if is_sure or n_rows >= _TREE_ROWS_PER_FEATURE * width:
            engine = TreeEngine(X, train, ids, workers)
            n_shorts: float = 2 * width if kind == ABSOLUTES else width
            if _may_use_bytes(kind, n_rows, width):
                n_shorts = as_shorts(width)
            if is_sure or engine.query_ns < scan_ns(n_rows, n_shorts):
                return engine
    scans = _scans(X, train, scatter(ids), workers)
    return scans[0][1] if len(scans) == 1 else cells.CellEngine(X, train, scans)
