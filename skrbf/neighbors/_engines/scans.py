"""Full scans of dense rows, behind a screen of 16-bit or of 8-bit integers."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ..._core.block import Array, Matrix, aligned_zeros, as_table, dense, find_middle, round_up
from ..._core.chunks import CACHE_ITEMS, rows_within
from ..._core.cost import NEIGHBOR_NS, pass_ns, quantized_tile_ns
from ..._core.quantize import NO_FACTORS, Quantized, choose_quantizer, for_manhattan, quantize
from ..._core.threads import SERIAL, Workers
from ..._kernels import byte_scan, scan
from ..._kernels.byte_scan import ERROR, SQUARED_NORM, STEP, SUM
from ..._kernels.measure import Points, Request
from ..._kernels.quantize import RADIUS, UNREACHED, pack_rows
from ..._kernels.simd import PAIR_LANES
from ..._kernels.table import ABSOLUTES, PRODUCTS, Table
from ..._kernels.tiles import TILE_ROWS
from .base import narrowed, screen_factors
from .projection import Projection, find_projection

_N_SAMPLED = 64  # rows that set a screen's origin and scale
_PULLED = (0.99 * RADIUS) ** 2 / 2  # half the squared norm of a row that was pulled into the ball
_MAX_DOUBTFUL = 1024  # rows that one query can put off
_FLOAT32_ROUNDING = 2.0**-20  # covers the few operations in a score
_HIGH_BITS = np.int32(-0x7F7F7F80)  # flipping them adds 128 to each signed byte


def scan_ns(n_rows: int, n_shorts: float) -> float:
    """Return one query's cost, for rows of `n_shorts` 16-bit columns.

    Besides the screen, its list changes about 2 log(n) times as the bound falls.
    """
    screen_ns = quantized_tile_ns(n_rows, n_shorts) * 2 / TILE_ROWS  # taller tiles, wider lanes
    return screen_ns + NEIGHBOR_NS * 2 * math.log(n_rows + 1)


def as_shorts(n_bytes: int) -> float:
    """Return how many 16-bit columns take as long to screen. Bytes have a step to multiply by."""
    return n_bytes / 2 + 5


def _sample(X: Matrix, train: Points, ids: Array) -> Table:
    picked = ids[:: len(ids) // _N_SAMPLED + 1]
    return as_table(dense(X[picked]) * screen_factors(train, picked)[:, None])


def _scratch(n_queries: int, dtype: Any) -> tuple[Array, Array]:
    return aligned_zeros(n_queries * PAIR_LANES, dtype), np.empty(n_queries, np.int32)


class ByteScan:
    """Screens with 8-bit rows. `_kernels/byte_scan.py` derives the bounds."""

    def __init__(self, X: Matrix, train: Points, ids: Array, workers: Workers) -> None:
        self.train, width = train, X.shape[1]
        origin, typical_norm, _ = find_middle(_sample(X, train, ids))
        # The largest of d normal values is about sqrt(2 log d), and it should round to 127.
        max_norm = min(127 * math.sqrt(width / (2 * math.log(width + 1))), RADIUS)
        self.grid = byte_scan.Grid(origin=origin, scale=1 / typical_norm, max_norm=max_norm)
        n_slots = round_up(len(ids), PAIR_LANES)
        self.panels = panels = byte_scan.BytePanels(
            ids=ids,
            quads=aligned_zeros(n_slots * round_up(width, 8) // 4, np.int32),
            biases=np.full(n_slots, np.inf, np.float32),
            steps=np.zeros(n_slots, np.float32),
        )

        def pack(start: int, stop: int) -> float:
            quads, sizes = self._round(train, ids[start:stop])
            quads ^= _HIGH_BITS
            pack_rows(quads, stop - start, panels.quads, start)
            biases = sizes[SQUARED_NORM] * (0.5 - _FLOAT32_ROUNDING)
            panels.biases[start:stop] = np.where(sizes[STEP] > 0, biases, -np.inf)
            panels.steps[start:stop] = -sizes[STEP]
            return float(sizes[ERROR].max())

        chunk = rows_within(CACHE_ITEMS, width) + PAIR_LANES
        self.max_error = max(workers.run(pack, len(ids), pass_ns(train.table, 2), max_chunk=chunk))
        self.query_ns = scan_ns(len(ids), as_shorts(width))

    def _round(self, points: Points, rows: Array) -> tuple[Array, Array]:
        width = round_up(points.table.n_features, 8)
        quads = np.zeros((round_up(len(rows), TILE_ROWS), width // 4), np.int32)
        sizes = np.empty((4, len(rows)))
        byte_scan.round_rows(points, rows, self.grid, np.zeros(width), quads, sizes)
        return quads, sizes

    def count_waste(self, request: Request) -> int:
        """Search, and return the number of rows that were measured in vain."""
        n_queries, max_norm = len(request.rows), self.grid.max_norm
        quads, sizes = self._round(request.queries, request.rows)
        norms = np.sqrt(sizes[SQUARED_NORM]) / np.where(sizes[STEP] > 0, sizes[STEP], 1)
        margins = sizes[ERROR] * max_norm + (norms + sizes[ERROR]) * self.max_error
        margins = np.ceil(margins + 2 * _FLOAT32_ROUNDING * (max_norm + self.max_error) ** 2)
        queries = byte_scan.ByteQueries(
            quads=quads,
            offsets=np.zeros(len(quads), np.int32),
            steps=np.zeros(len(quads), np.float32),
            squared_norms=sizes[SQUARED_NORM],
            doubts=sizes[STEP] * margins,
            limits=np.full(len(quads), np.nan, np.float32),
        )
        queries.offsets[:n_queries] = (margins - 128 * sizes[SUM]).astype(np.int64)  # may wrap
        queries.steps[:n_queries] = sizes[STEP]
        shape = _MAX_DOUBTFUL if request.found.k else 0, n_queries  # a radius never falls
        doubtful = byte_scan.Doubtful(
            counts=np.zeros(n_queries, np.int32),
            slots=np.empty(shape, np.int32),
            scores=np.empty(shape, np.float32),
        )
        scores, hits = _scratch(len(quads), np.float32)
        return byte_scan.scan_bytes(
            self.train, self.grid, self.panels, request, queries, doubtful, scores, hits
        )

    def search(self, request: Request) -> None:
        self.count_waste(request)


class ShortScan:
    """Screens with 16-bit rows, in fewer dimensions where that prunes well."""

    def __init__(self, X: Matrix, train: Points, ids: Array, workers: Workers) -> None:
        self.X, self.train, width = X, train, X.shape[1]
        is_manhattan = train.kind == ABSOLUTES
        self.quantizer = choose_quantizer(_sample(X, train, ids))
        self.projection: Projection | None = None
        if is_manhattan:
            self.quantizer = for_manhattan(self.quantizer)
        else:
            self.projection = find_projection(lambda rows: self._quantize(train, rows), ids, width)
        depth = width
        if self.projection:
            depth, slack = self.projection.depth, self.projection.quantizer.slack
            self.quantizer = self.quantizer._replace(slack=self.quantizer.slack + slack)
        n_slots = round_up(len(ids), PAIR_LANES)
        self.panels = panels = scan.Panels(
            ids=ids,
            pairs=aligned_zeros(n_slots * ((depth + 1) // 2), np.int32),
            biases=np.zeros(n_slots, np.int32),
        )

        def pack(start: int, stop: int) -> None:
            quantized = self._quantize(train, ids[start:stop])
            pack_rows(quantized.pairs, stop - start, panels.pairs, start)
            if not is_manhattan:
                panels.biases[start:stop] = quantized.half_norms

        chunk = rows_within(CACHE_ITEMS, width) + PAIR_LANES
        workers.run(pack, len(ids), pass_ns(train.table, 3), max_chunk=chunk)
        self.query_ns = scan_ns(len(ids), depth * (1 + is_manhattan))

    def _quantize(self, points: Points, rows: Array, sign: float = 1.0) -> Quantized:
        factors = screen_factors(points, rows) if points.kind == PRODUCTS else NO_FACTORS
        if self.projection:
            return self.projection(quantize(points.table, rows, self.quantizer, 1.0, factors), sign)
        return quantize(points.table, rows, self.quantizer, sign, factors)

    @cached_property
    def _for_far_queries(self) -> ByteScan:
        return ByteScan(self.X, self.train, self.panels.ids, SERIAL)

    def screen(self, request: Request) -> scan.ScanRows:
        sign = 1.0 if self.train.kind == ABSOLUTES else -1.0
        queries = self._quantize(request.queries, request.rows, sign)
        return scan.ScanRows(quantizer=self.quantizer, panels=self.panels, queries=queries)

    def count_waste(self, request: Request) -> int:
        """Search, and return the number of rows that were measured in vain."""
        screen = self.screen(request)
        if self.train.kind != ABSOLUTES and screen.queries.half_norms.max() > _PULLED:
            # A query that was pulled in would seem near enough to every row.
            is_far = screen.queries.half_norms > _PULLED
            n_wasted = self._for_far_queries.count_waste(narrowed(request, is_far))
            return n_wasted + (0 if is_far.all() else self.count_waste(narrowed(request, ~is_far)))
        limits = np.full(len(screen.queries.pairs), -UNREACHED, np.int32)
        scores, hits = _scratch(len(limits), np.int32)
        return scan.scan_panels(self.train, screen, request, limits, scores, hits)

    def search(self, request: Request) -> None:
        self.count_waste(request)
