"""Nearest rows by exhaustive scans: screen by a lower bound, then decide exactly."""

from typing import NamedTuple

import numpy as np

from .heap import Found, offer
from .jit import (
    DoubleBuffer,
    IntBuffer,
    IntBuffer2D,
    Ints,
    Ints2D,
    LongBuffer,
    Longs,
    helper,
    kernel,
)
from .screen import UNREACHED, Frame
from .simd import DOUBLE_LANES, PAIR_LANES, bits, full_like, load_line, lowest_bit, store
from .table import ABSOLUTES, PRODUCTS, SPARSE, Table, dense_sum, mixed_sum, power_below, span
from .tiles import TILE_ROWS, absolute_tile, any_within, product_tile, store_tile


class Points(NamedTuple):
    """Rows under a metric: SQUARES, ABSOLUTES, or PRODUCTS for the cosine distance."""

    kind: int
    table: Table
    squared_norms: DoubleBuffer  # for the cosine distance only


class Panels(NamedTuple):
    """Dense training rows, packed for tiles."""

    ids: LongBuffer  # the row in each slot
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
    a_unit, b_unit = 1 / power_below(a_size), 1 / power_below(b_size)
    square = (exact * a_unit) * (exact * b_unit) / ((a_size * a_unit) * (b_size * b_unit))
    cosine = np.sqrt(min(square, 1.0))
    return 1 - cosine if exact > 0 else 1 + cosine


@helper
def _screen_bound(points: Points, bound: float) -> float:
    """Express a cosine distance as a squared distance between unit rows."""
    if points.kind == PRODUCTS:  # |u - v|^2 = 2 (1 - cos), up to rounding of the norms
        return 2 * bound + (points.table.n_features + 16) * 2.0**-49
    return bound


@kernel
def project_rows(copies: Ints2D, basis: IntBuffer, out: IntBuffer2D) -> None:
    """Multiply copies by a basis packed in panels."""
    depth = out.shape[1]
    zeros = full_like(load_line(basis, 0), 0)
    for panel in range(depth // PAIR_LANES):
        for row in range(0, len(copies), TILE_ROWS):
            tile = product_tile(zeros, copies, row, basis, panel)
            store_tile(tile, out, row * depth + panel * PAIR_LANES, depth)


@helper
def _limit(points: Points, bound: float, frame: Frame, half: int) -> int:
    """Return the highest score that a row within `bound` of a query can have."""
    if points.kind == ABSOLUTES:
        limit = bound * frame.scale + frame.slack
    else:
        limit = (np.sqrt(_screen_bound(points, bound)) * frame.scale + frame.slack) ** 2 / 2 - half
    return int(min(limit + 1, UNREACHED))


@kernel
def scan_panels(
    train: Points,
    panels: Panels,
    first_id: int,
    frame: Frame,
    queries: Points,
    rows: Longs,
    copies: Ints2D,
    halves: Ints,
    found: Found,
    limits: IntBuffer,
    scratch: IntBuffer,
) -> None:
    """Offer each query the dense rows that its copy cannot rule out."""
    for query in range(len(rows)):
        limits[query] = _limit(train, found.distances[query, 0], frame, halves[query])
    for panel in range(len(panels.biases) // PAIR_LANES):
        initial = load_line(panels.biases, panel * PAIR_LANES)
        in_use = (1 << min(len(panels.ids) - panel * PAIR_LANES, PAIR_LANES)) - 1
        for top in range(0, len(rows), TILE_ROWS):
            if train.kind == ABSOLUTES:
                tile = absolute_tile(initial, copies, top, panels.pairs, panel)
            else:
                tile = product_tile(initial, copies, top, panels.pairs, panel)
            if not any_within(tile, limits, top):
                continue
            store_tile(tile, scratch, 0, PAIR_LANES)
            for query in range(top, min(top + TILE_ROWS, len(rows))):
                line = load_line(scratch, (query - top) * PAIR_LANES)
                left = in_use
                while left & bits(line <= limits[query]):
                    left &= bits(line <= limits[query])
                    other = panels.ids[panel * PAIR_LANES + lowest_bit(left)]
                    left &= left - 1
                    row = rows[query]
                    exact = dense_sum(train.kind, queries.table, row, train.table, other)
                    distance = _distance(exact, queries, row, train, other)
                    bound = offer(found, query, distance, first_id + other)
                    limits[query] = _limit(train, bound, frame, halves[query])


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
        for at in range(start, stop):
            value, column = table.doubles[at] * factor, table.columns[at]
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
            line = load_line(postings.biases, slot) - load_line(shared, slot) * 2.0
            store(shared, slot, full_like(line, 0.0))
            left = -1
            while left & bits(line <= limit):
                left &= bits(line <= limit)
                other = postings.ids[slot + lowest_bit(left)]
                left &= left - 1
                exact = mixed_sum(train.kind, table, row, train.table, other)
                distance = _distance(exact, queries, row, train, other)
                bound = offer(found, query, distance, first_id + other)
                limit = min(_screen_bound(train, bound) - bias, 1e308)
