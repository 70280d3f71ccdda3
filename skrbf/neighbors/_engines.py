"""Three exact ways to search a fixed set of rows, and the choice between them."""

from typing import Protocol

import numpy as np
from scipy import sparse

from .._core.block import (
    Array,
    Matrix,
    aligned_zeros,
    as_table,
    dense,
    round_up,
)
from .._core.chunks import CACHE_ITEMS, rows_within
from .._core.cost import pass_ns
from .._core.quantize import NO_FACTORS, Quantized, choose_quantizer, for_manhattan, quantize
from .._core.threads import SERIAL, Workers
from .._kernels import kdtree, scan
from .._kernels.heap import Found
from .._kernels.quantize import pack_rows
from .._kernels.scan import Points
from .._kernels.simd import DOUBLE_LANES, PAIR_LANES
from .._kernels.table import ABSOLUTES, PRODUCTS, SPARSE, Table
from .._kernels.tiles import TILE_ROWS
from ._projection import Projection, find_projection

_MAX_TREE_FEATURES = 16
_SUBTREE_LEVELS = 10  # a subtree of this depth is built within the cache
_NO_NORMS = np.empty(0)


def as_points(table: Table, kind: int, workers: Workers) -> Points:
    if kind != PRODUCTS:
        return Points(kind, table, _NO_NORMS)
    norms = np.empty(table.n_rows)
    workers.run(
        lambda start, stop: scan.square_norms(table, start, stop, norms),
        table.n_rows,
        pass_ns(table),
    )
    return Points(kind, table, norms)


def empty_found(n_queries: int, k: int, capacity: int, floor: float = -1.0) -> Found:
    distances = np.empty((n_queries, capacity))
    distances[:, :k] = np.inf
    ids, counts = (np.empty((n_queries, capacity), np.int64), np.empty(n_queries, np.int64))
    ids[:, :k], counts[:] = 0, k
    return Found(k, floor, distances, ids, counts)


def _unit_factors(points: Points, rows: Array) -> Array:
    """Return what the screens multiply each row by."""
    if points.kind != PRODUCTS:
        return np.ones(len(rows))
    norms = np.sqrt(points.squared_norms[rows])
    return 1 / np.where(norms > 0, norms, 1)


def _scatter(ids: Array) -> Array:
    """Shuffle runs of rows. In sorted data each row would beat all the rows before it."""
    n_runs = len(ids) // PAIR_LANES
    order = (np.arange(n_runs) * 0.6180339887498949 % 1).argsort()
    runs = ids[: n_runs * PAIR_LANES].reshape(n_runs, PAIR_LANES)
    return np.concatenate([runs[order].ravel(), ids[runs.size :]])


class Engine(Protocol):
    query_ns: float  # the rough cost of one query

    def search(self, queries: Points, rows: Array, first_id: int, found: Found) -> None:
        """Offer to ``found[i]`` every row that may be near query ``rows[i]``."""


def _tile_ns(n_rows: int, depth: int) -> float:
    return 200 + n_rows * (depth + 6) * 0.03 / TILE_ROWS


class TileEngine:
    """A 16-bit screen over all dense rows, in fewer dimensions where that prunes well."""

    def __init__(self, X: Matrix, train: Points, ids: Array, workers: Workers) -> None:
        self.train, width = train, X.shape[1]
        picked = ids[:: len(ids) // 64 + 1]
        quantizer = choose_quantizer(
            as_table(dense(X[picked]) * _unit_factors(train, picked)[:, None])
        )
        is_manhattan = train.kind == ABSOLUTES
        self.quantizer = for_manhattan(quantizer) if is_manhattan else quantizer
        self.projection: Projection | None = None
        depth = width
        if not is_manhattan:
            self.projection = find_projection(lambda rows: self._quantize(train, rows), ids, width)
        if self.projection:
            depth = self.projection.depth
            self.quantizer = quantizer._replace(
                slack=quantizer.slack + self.projection.quantizer.slack
            )

        n_slots = round_up(len(ids), PAIR_LANES)
        pairs = aligned_zeros(n_slots * ((depth + 1) // 2), np.int32)
        self.panels = scan.Panels(ids, False, pairs, np.zeros(n_slots, np.int32))

        def pack(start: int, stop: int) -> None:
            quantized = self._quantize(train, ids[start:stop])
            pack_rows(quantized.pairs, stop - start, pairs, start)
            if not is_manhattan:
                self.panels.biases[start:stop] = quantized.half_norms

        workers.run(
            pack, len(ids), pass_ns(train.table, 4), max_chunk=rows_within(CACHE_ITEMS, width)
        )
        self.query_ns = _tile_ns(len(ids), depth * (1 + is_manhattan)) + 10 * width

    def _quantize(self, points: Points, rows: Array, sign: float = 1.0) -> Quantized:
        factors = _unit_factors(points, rows) if points.kind == PRODUCTS else NO_FACTORS
        if self.projection:
            return self.projection(quantize(points.table, rows, self.quantizer, 1.0, factors), sign)
        return quantize(points.table, rows, self.quantizer, sign, factors)

    def _pose(self, queries: Points, rows: Array, first_id: int, found: Found) -> scan.Search:
        pairs, half_norms = self._quantize(
            queries, rows, 1.0 if queries.kind == ABSOLUTES else -1.0
        )
        return scan.Search(
            self.train,
            self.panels,
            first_id,
            self.quantizer,
            queries,
            rows,
            pairs,
            half_norms,
            found,
        )

    def search(self, queries: Points, rows: Array, first_id: int, found: Found) -> None:
        limits = np.empty(len(rows) + TILE_ROWS, np.int32)
        limits[len(rows) :] = -1
        scratch = np.empty(TILE_ROWS * PAIR_LANES, np.int32)
        scan.scan_panels(self._pose(queries, rows, first_id, found), limits, scratch)


def _grow_tree(table: Table, ids: Array, leaf_panels: int, workers: Workers) -> kdtree.Tree:
    depth = max((len(ids) // (leaf_panels * PAIR_LANES)).bit_length() - 1, 0)
    tree = kdtree.Tree(
        depth,
        ids.astype(np.int32),
        np.empty(1 << depth, np.int32),
        np.empty(1 << depth),
        np.empty((2 << depth, 2 * table.n_features)),
        np.empty((len(ids), table.n_features)),
    )
    keys = np.empty(len(ids))
    top = max(depth - _SUBTREE_LEVELS, int(depth > 6))

    def split(node: int) -> None:
        kdtree.split_nodes(tree, table, keys, node, node.bit_length() - 1, 1)

    def finish(node: int) -> None:
        kdtree.split_nodes(tree, table, keys, node, top, depth - top)
        kdtree.fill_boxes(tree, table, node, top, depth - top + 1)

    for level in range(top):
        workers.map(split, range(1 << level, 2 << level))
    workers.map(finish, range(1 << top, 2 << top))
    kdtree.fill_boxes(tree, table, 1, 0, top)
    return tree


class TreeEngine(TileEngine):
    """The same screen over the few leaves that a k-d tree cannot rule out."""

    def __init__(self, X: Matrix, train: Points, ids: Array, workers: Workers) -> None:
        width = X.shape[1]
        self.tree = _grow_tree(train.table, ids, 2 if width <= 5 else 4, workers)
        rows = self.tree.rows
        super().__init__(rows, train._replace(table=as_table(rows)), np.arange(len(ids)), workers)
        self.panels = self.panels._replace(ids=self.tree.ids.astype(np.int64), is_ordered=True)
        probes = np.ascontiguousarray(ids[:: len(ids) // 16 + 1])
        n_leaves = self._visit(train, probes, 0, empty_found(len(probes), 6, 6))
        leaf_ns = 40 + 3 * width + 0.02 * (width + 6) * (len(ids) >> self.tree.depth)
        self.query_ns = 800 + n_leaves / len(probes) * leaf_ns

    def _visit(self, queries: Points, rows: Array, first_id: int, found: Found) -> int:
        scratch = np.empty(queries.table.n_features), np.empty(64, np.int64), np.empty(64)
        return kdtree.search_tree(self._pose(queries, rows, first_id, found), self.tree, *scratch)

    def search(self, queries: Points, rows: Array, first_id: int, found: Found) -> None:
        self._visit(queries, rows, first_id, found)

    def visiting_order(self, queries: Table) -> Array:
        """Return an order in which successive queries find their leaves in the cache."""
        nodes = np.ones(queries.n_rows, np.int32)
        kdtree.locate(self.tree, queries, min(max(self.tree.depth - 4, 0), 15), nodes)
        return nodes.astype(np.uint16).argsort(kind="stable")  # a radix sort


class PostingsEngine:
    """An inverted index over sparse rows."""

    def __init__(self, X: Matrix, train: Points, ids: Array) -> None:
        self.train = train
        ids = _scatter(ids)
        by_column = sparse.csc_array(X[ids])
        slots = by_column.indices.astype(np.int32, copy=False)
        values = by_column.data * _unit_factors(train, ids)[slots]
        margin = (X.shape[1] + 16) * 2.0**-49
        biases = np.full(round_up(len(ids), DOUBLE_LANES), np.inf)
        sizes = np.abs(values) if train.kind == ABSOLUTES else values**2
        biases[: len(ids)] = (1 - margin) * np.bincount(slots, sizes, len(ids))
        starts = by_column.indptr.astype(np.int64)
        is_positive = bool((values > 0).all())
        self.postings = scan.Postings(ids, starts, slots, values, biases, margin, is_positive)
        self.query_ns = 2000 + len(ids) + (np.diff(starts) ** 2.0).sum() / len(ids)

    def search(self, queries: Points, rows: Array, first_id: int, found: Found) -> None:
        shared = np.zeros(len(self.postings.biases))
        scan.scan_postings(self.train, self.postings, first_id, queries, rows, found, shared)


def build_engine(
    X: Matrix, kind: int, ids: Array, algorithm: str, workers: Workers = SERIAL
) -> Engine:
    """Return the engine that should search rows `ids` of `X` fastest."""
    train = as_points(as_table(X), kind, workers)
    n_rows, width = len(ids), X.shape[1]
    if train.table.storage == SPARSE:
        return PostingsEngine(X, train, ids)
    if kind != PRODUCTS and width <= _MAX_TREE_FEATURES and algorithm != "brute":
        forced = algorithm != "auto"
        if forced or n_rows >= 500 * width:
            tree = TreeEngine(X, train, ids, workers)
            if forced or width <= 4 or tree.query_ns < _tile_ns(n_rows, width):
                return tree
    return TileEngine(X, train, _scatter(ids), workers)
