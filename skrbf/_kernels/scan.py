"""Nearest rows by exhaustive scans: screen by a lower bound, then decide exactly."""

from typing import NamedTuple

import numpy as np

from .heap import Found, offer
from .jit import (
    DoubleBuffer,
    IntBuffer,
    LongBuffer,
    Longs,
    SingleBuffer,
    SingleBuffer2D,
    helper,
    kernel,
)
from .screen import UNDERFLOW, Frame, pack_row, shrink_row
from .simd import DOUBLE_LANES, SINGLE_LANES, bits, full_like, load_line, lowest_bit, store
from .table import ABSOLUTES, PRODUCTS, Table, dense_sum, exact_sum, mixed_sum, power_below, span
from .tiles import TILE_ROWS, absolute_tile, any_within, product_tile, store_tile

_LARGEST_SINGLE = float(np.finfo(np.float32).max)


class Points(NamedTuple):
    """Rows under a metric: SQUARES, ABSOLUTES, or PRODUCTS for the cosine distance."""

    kind: int
    table: Table
    squared_norms: DoubleBuffer  # for the cosine distance only


class Panels(NamedTuple):
    """Dense training rows, packed for tiles."""

    ids: LongBuffer  # the row in each slot
    values: SingleBuffer
    biases: SingleBuffer  # infinite in the padding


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
        out[row] = exact_sum(np.int64(PRODUCTS), table, row, table, row)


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
def _screen_bound(points: Points, bound: float, scale: float) -> float:
    """Express a distance in the screen's terms."""
    if points.kind == PRODUCTS:  # |u - v|^2 = 2 (1 - cos), up to rounding of the norms
        bound = 2 * bound + (points.table.n_features + 16) * 2.0**-49
    return bound * scale if points.kind == ABSOLUTES else bound * scale * scale


@kernel
def shrink_rows(
    points: Points, rows: Longs, frame: Frame, out: SingleBuffer2D, biases: DoubleBuffer
) -> None:
    """Write the rows' float32 copies, and what each adds to a lower bound."""
    for slot in range(len(rows)):
        row = rows[slot]
        size = shrink_row(points.table, row, _factor(points, row), frame, out, slot)
        if points.kind == ABSOLUTES:  # sqrt(d) |z| bounds the sum of magnitudes
            biases[slot] = -frame.margin * np.sqrt(size * out.shape[1])
        else:
            biases[slot] = (1 - frame.margin) * size


@kernel
def project_rows(
    rows: SingleBuffer2D, basis: SingleBuffer, out: SingleBuffer2D, biases: DoubleBuffer
) -> None:
    """Multiply rows by a basis packed in panels, and add their new ``|z|^2`` to `biases`."""
    depth = out.shape[1]
    zeros = full_like(load_line(basis, 0), 0.0)
    for panel in range(depth // SINGLE_LANES):
        for row in range(0, len(rows), TILE_ROWS):
            tile = product_tile(zeros, rows, row, basis, panel)
            store_tile(tile, out, row * depth + panel * SINGLE_LANES, depth)
    for row in range(len(biases)):
        size = 0.0
        for column in range(depth):
            size += np.float64(out[row, column]) ** 2
        biases[row] += size


@kernel
def pack_rows(
    rows: SingleBuffer2D, n_rows: int, factor: float, panels: SingleBuffer, first_slot: int
) -> None:
    for row in range(n_rows):
        pack_row(rows, row, factor, panels, first_slot + row)


@helper
def _limit(points: Points, bound: float, scale: float, bias: float) -> float:
    limit = _screen_bound(points, bound, scale) * (1 + 2.0**-20) - bias + UNDERFLOW
    return min(limit, _LARGEST_SINGLE)


@kernel
def scan_panels(
    train: Points,
    panels: Panels,
    first_id: int,
    scale: float,
    queries: Points,
    rows: Longs,
    copies: SingleBuffer2D,
    biases: DoubleBuffer,
    found: Found,
    limits: SingleBuffer,
    scratch: SingleBuffer,
) -> None:
    """Offer each query the dense rows that its float32 copy cannot rule out."""
    for query in range(len(rows)):
        limits[query] = _limit(train, found.distances[query, 0], scale, biases[query])
    for panel in range(len(panels.biases) // SINGLE_LANES):
        initial = load_line(panels.biases, panel * SINGLE_LANES)
        for top in range(0, len(rows), TILE_ROWS):
            if train.kind == ABSOLUTES:
                tile = absolute_tile(initial, copies, top, panels.values, panel)
            else:
                tile = product_tile(initial, copies, top, panels.values, panel)
            if not any_within(tile, limits, top):
                continue
            store_tile(tile, scratch, 0, SINGLE_LANES)
            for query in range(top, min(top + TILE_ROWS, len(rows))):
                line = load_line(scratch, (query - top) * SINGLE_LANES)
                left = -1
                while left & bits(line <= limits[query]):
                    left &= bits(line <= limits[query])
                    other = panels.ids[panel * SINGLE_LANES + lowest_bit(left)]
                    left &= left - 1
                    row = rows[query]
                    exact = dense_sum(train.kind, queries.table, row, train.table, other)
                    distance = _distance(exact, queries, row, train, other)
                    bound = offer(found, query, distance, first_id + other)
                    limits[query] = _limit(train, bound, scale, biases[query])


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
        limit = min(_screen_bound(train, found.distances[query, 0], 1.0) - bias, 1e308)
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
                limit = min(_screen_bound(train, bound, 1.0) - bias, 1e308)
