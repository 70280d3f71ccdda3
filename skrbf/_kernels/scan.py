"""Nearest rows by exhaustive scans: screen by a lower bound, then decide exactly."""

from typing import Any, NamedTuple

import numpy as np

from .heap import Found, offer
from .jit import (
    DoubleBuffer,
    IntBuffer,
    IntBuffer2D,
    Ints2D,
    LongBuffer,
    Longs,
    helper,
    kernel,
)
from .quantize import UNREACHED, Quantizer
from .simd import (
    DOUBLE_LANES,
    PAIR_LANES,
    bits,
    full_like,
    load_line,
    lowest_bit,
    only_lane,
    smallest,
    store,
    where,
)
from .table import ABSOLUTES, PRODUCTS, SPARSE, Table, dense_sum, mixed_sum, power_below, span
from .tiles import TILE_ROWS, absolute_tile, any_within, as_tile, product_tile, store_tile


class Points(NamedTuple):
    """Rows under a metric: SQUARES, ABSOLUTES, or PRODUCTS for the cosine distance."""

    kind: int
    table: Table
    squared_norms: DoubleBuffer  # for the cosine distance only


class Panels(NamedTuple):
    """Dense training rows, packed for tiles."""

    ids: LongBuffer  # the row in each slot
    is_ordered: bool  # the exact rows are stored by slot, not by id
    pairs: IntBuffer
    biases: IntBuffer  # half the squared norms, or 0 for ABSOLUTES


class Postings(NamedTuple):
    """Sparse training rows by column, at unit length for the cosine distance."""

    ids: LongBuffer
    starts: LongBuffer
    slots: IntBuffer
    values: DoubleBuffer
    biases: DoubleBuffer  # infinite in the padding
    margin: float
    is_positive: bool


@kernel
def square_norms(table: Table, start: int, stop: int, out: DoubleBuffer) -> None:
    for row in range(start, stop):
        if table.storage == SPARSE:
            out[row] = mixed_sum(np.int64(PRODUCTS), table, row, table, row)
        else:
            out[row] = dense_sum(np.int64(PRODUCTS), table, row, table, row)


@helper
def _factor(points: Points, row: int) -> float:
    """Return what the screens multiply a row by: for the cosine, to unit length."""
    if points.kind == PRODUCTS and points.squared_norms[row] > 0:
        return 1 / np.sqrt(points.squared_norms[row])
    return 1.0


@helper
def _distance(exact: float, a: Points, row: int, b: Points, other: int) -> float:
    """Turn the exact sum over two rows into their distance."""
    if a.kind != PRODUCTS:
        return exact
    a_size, b_size = a.squared_norms[row], b.squared_norms[other]
    if min(a_size, b_size) < 2.0**-1022:
        return 1.0
    # One rounded division of exact products: on integer data, equal angles tie exactly.
    # The powers of two only keep those products in range.
    a_scale, b_scale = 1 / power_below(a_size), 1 / power_below(b_size)
    square = (exact * a_scale) * (exact * b_scale) / ((a_size * a_scale) * (b_size * b_scale))
    cosine = np.sqrt(min(square, 1.0))
    return 1 - cosine if exact > 0 else 1 + cosine


@helper
def _screen_bound(points: Points, bound: float) -> float:
    """Express a cosine distance as a squared distance between unit rows."""
    if points.kind == PRODUCTS:  # |u - v|^2 = 2 (1 - cos), up to rounding of the norms
        return 2 * bound + (points.table.n_features + 16) * 2.0**-49
    return bound


@kernel
def project_rows(quantized: Ints2D, basis: IntBuffer, out: IntBuffer2D) -> None:
    """Multiply quantized rows by a basis packed in panels, into `out` (n_rows, depth)."""
    depth = out.shape[1]
    zeros = full_like(load_line(basis, 0), 0)
    for panel in range(depth // PAIR_LANES):
        for row in range(0, len(quantized), TILE_ROWS):
            tile = product_tile(as_tile(zeros), quantized, row, basis, panel)
            store_tile(tile, out, row * depth + panel * PAIR_LANES, depth)


class Search(NamedTuple):
    """A chunk of queries, quantized too, against one engine's rows."""

    train: Points
    panels: Panels
    first_id: int
    quantizer: Quantizer
    queries: Points
    rows: LongBuffer
    quantized: IntBuffer2D
    half_norms: IntBuffer
    found: Found


@helper
def score_limit(search: Search, query: int) -> int:
    """Return the highest score that a row within the query's k-th distance can have."""
    bound, quantizer = search.found.distances[query, 0], search.quantizer
    if search.train.kind == ABSOLUTES:
        limit = bound * quantizer.scale + quantizer.slack
    else:
        reach = np.sqrt(_screen_bound(search.train, bound)) * quantizer.scale + quantizer.slack
        limit = reach * reach / 2 - search.half_norms[query]
    return int(min(limit + 1, UNREACHED - 1))


@helper
def score_tile(search: Search, initial: Any, top: int, panel: int) -> Any:
    if search.train.kind == ABSOLUTES:
        return absolute_tile(initial, search.quantized, top, search.panels.pairs, panel)
    return product_tile(initial, search.quantized, top, search.panels.pairs, panel)


@helper
def offer_line(search: Search, query: int, panel: int, scores: Any, limit: int) -> int:
    """Offer a panel's rows within `limit`, the most promising first. Return the new limit."""
    train, queries, ids = search.train, search.queries, search.panels.ids
    while bits(scores <= limit):
        index = lowest_bit(bits(scores <= smallest(scores)))
        scores = where(only_lane(scores, index), UNREACHED, scores)
        slot, row = panel * PAIR_LANES + index, search.rows[query]
        if slot < len(ids):
            other = slot if search.panels.is_ordered else ids[slot]
            exact = dense_sum(train.kind, queries.table, row, train.table, other)
            distance = _distance(exact, queries, row, train, other)
            offer(search.found, query, distance, search.first_id + ids[slot])
            limit = score_limit(search, query)
    return limit


@kernel
def scan_panels(search: Search, limits: IntBuffer, scratch: IntBuffer) -> None:
    """Offer each query the dense rows that quantized distances cannot rule out."""
    n_queries, biases = len(search.rows), search.panels.biases
    for query in range(n_queries):
        limits[query] = score_limit(search, query)
    for panel in range(len(biases) // PAIR_LANES):
        initial = as_tile(load_line(biases, panel * PAIR_LANES))
        for top in range(0, n_queries, TILE_ROWS):
            tile = score_tile(search, initial, top, panel)
            if any_within(tile, limits, top):
                store_tile(tile, scratch, 0, PAIR_LANES)
                for query in range(top, min(top + TILE_ROWS, n_queries)):
                    scores = load_line(scratch, (query - top) * PAIR_LANES)
                    limit = np.int64(limits[query])
                    limits[query] = offer_line(search, query, panel, scores, limit)


@kernel
def scan_postings(
    train: Points,
    postings: Postings,
    first_id: int,
    queries: Points,
    rows: Longs,
    found: Found,
    shared: DoubleBuffer,
) -> None:
    """Offer each query the sparse rows that their shared columns cannot rule out.

    Every metric is ``size(q) + size(x) - 2 shared(q, x)``. `shared` starts at zero.
    """
    table = queries.table
    for query in range(len(rows)):
        row = rows[query]
        factor, size = _factor(queries, row), 0.0
        start, stop = span(table, row)
        cannot_cancel = train.kind == PRODUCTS and postings.is_positive
        for at in range(start, stop):
            value, column = table.doubles[at] * factor, table.columns[at]
            cannot_cancel &= value > 0
            size += abs(value) if train.kind == ABSOLUTES else value * value
            for entry in range(postings.starts[column], postings.starts[column + 1]):
                posted = postings.values[np.uintp(entry)]
                if train.kind == ABSOLUTES:
                    common = (abs(value) + abs(posted) - abs(value - posted)) / 2
                else:
                    common = value * posted
                shared[np.uintp(postings.slots[np.uintp(entry)])] += common
        bias = (1 - postings.margin) * size
        limit = min(_screen_bound(train, found.distances[query, 0]) - bias, 1e308)
        for slot in range(0, len(shared), DOUBLE_LANES):
            overlaps = load_line(shared, slot)
            line = load_line(postings.biases, slot) - overlaps * 2.0
            at_right_angles = bits(overlaps <= 0.0) * cannot_cancel  # short rows mostly are
            store(shared, slot, full_like(line, 0.0))
            left = -1
            while left & bits(line <= limit):
                left &= bits(line <= limit)
                other, distance = postings.ids[slot + lowest_bit(left)], 1.0
                if not left & -left & at_right_angles:
                    exact = mixed_sum(train.kind, table, row, train.table, other)
                    distance = _distance(exact, queries, row, train, other)
                left &= left - 1
                bound = offer(found, query, distance, first_id + other)
                limit = min(_screen_bound(train, bound) - bias, 1e308)
