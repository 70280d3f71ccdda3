"""Exact ways to search a fixed set of rows, and the choice between them."""

import numpy as np

from ..._core.block import Array, Matrix, as_table
from ..._core.cost import BRANCH_NS, pass_ns
from ..._core.threads import SERIAL, Workers
from ..._kernels.byte_scan import HAS_BYTE_PRODUCTS
from ..._kernels.measure import Points
from ..._kernels.table import ABSOLUTES, PRODUCTS, SPARSE
from . import cells, tree
from .base import Engine, as_points, empty_lists, request_for, scatter, screen_ns
from .postings import PostingsEngine
from .scans import ByteScan, ShortScan, scan_ns
from .tree import TreeEngine

_TREE_ROWS_PER_FEATURE = 500  # on fewer rows a scan is faster, even where a tree prunes well
_SURELY_TREE_FEATURES = 4
_N_TRIAL_ROWS = 1024
_N_TRIAL_QUERIES = 16


def _waste_ns(screen: type[ByteScan | ShortScan], X: Matrix, train: Points, ids: Array) -> float:
    """Return the time lost on rows that a screen fails to rule out, per row and query."""
    sample = ids[np.arange(_N_TRIAL_ROWS) * len(ids) // _N_TRIAL_ROWS]
    is_query = np.arange(_N_TRIAL_ROWS) % (_N_TRIAL_ROWS // _N_TRIAL_QUERIES) == 0
    request = request_for(train, sample[is_query], empty_lists(_N_TRIAL_QUERIES, 1))
    n_wasted = screen(X, train, sample[~is_query], SERIAL).count_waste(request)
    return n_wasted / (_N_TRIAL_ROWS * _N_TRIAL_QUERIES) * (2 * BRANCH_NS + pass_ns(train.table))


def _may_use_bytes(kind: int) -> bool:
    return HAS_BYTE_PRODUCTS and kind != ABSOLUTES


def _scans(X: Matrix, train: Points, ids: Array, workers: Workers) -> list[tuple[Array, Engine]]:
    """Return the fastest scan of some rows, after cutting them into cells if they need it."""
    if len(ids) >= _N_TRIAL_ROWS:
        short_ns, byte_ns = screen_ns(1, X.shape[1]), screen_ns(1, X.shape[1] / 2)
        if _may_use_bytes(train.kind) and byte_ns + _waste_ns(ByteScan, X, train, ids) < short_ns:
            return [(ids, ByteScan(X, train, ids, workers))]
        if _waste_ns(ShortScan, X, train, ids) > short_ns:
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
        is_sure = algorithm != "auto" or width <= _SURELY_TREE_FEATURES
        if is_sure or n_rows >= _TREE_ROWS_PER_FEATURE * width:
            engine = TreeEngine(train, ids, workers)
            n_shorts = width / 2 if _may_use_bytes(kind) else width * (1 + (kind == ABSOLUTES))
            if is_sure or engine.query_ns < scan_ns(n_rows, n_shorts):
                return engine
    scans = _scans(X, train, scatter(ids), workers)
    return scans[0][1] if len(scans) == 1 else cells.CellEngine(X, train, scans)
