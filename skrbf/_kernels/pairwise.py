"""Rows against all of a few points, in float64: products and distances.

Each result adds its terms in column order, whatever the batch or thread, and on any CPU that
has fused multiply-add. BLAS gives no such promise.
"""

from typing import Any, NamedTuple

import numpy as np

from .jit import DoubleBuffer, DoubleBuffer2D, helper, kernel
from .simd import (
    DOUBLE_LANES,
    bits,
    fma,
    full_like,
    lane,
    load_line,
    lowest_bit,
    only_lane,
    sqrt,
    store,
    where,
)
from .table import CANCELLATION, SPARSE, SQUARES, Table, item, mixed_sum, span
from .tiles import TILE_ROWS, as_tile, product_tile, square_tile, store_tile

# What is made of a row x and a point p. Each is multiplied by the point's factor.
PRODUCT, SQUARED_DISTANCE, DISTANCE = range(3)


class PackedPoints(NamedTuple):
    """Dense points packed in panels, and what to compute against them."""

    measure: int  # PRODUCT, SQUARED_DISTANCE or DISTANCE
    table: Table  # (n_points, n_features)
    panels: DoubleBuffer  # (n_slots * n_features,) with n_slots = n_points padded to whole panels
    squared_norms: DoubleBuffer  # (n_slots,)
    factors: DoubleBuffer  # (n_slots,)


@helper
def sparse_line(table: Table, row: int, packed: PackedPoints, first: int) -> Any:
    norms = load_line(packed.squared_norms, first)
    products, size = full_like(norms, 0.0), 0.0
    start, stop = span(table, row)
    for at in range(start, stop):
        place = first * table.n_features + table.columns[at] * DOUBLE_LANES
        products = fma(load_line(packed.panels, place), table.doubles[at], products)
        size += table.doubles[at] ** 2
    if packed.measure == PRODUCT:
        return products
    line = norms + size - products * 2.0
    unsure = bits(line < norms * CANCELLATION)
    while unsure:
        index = lowest_bit(unsure)
        unsure &= unsure - 1
        exact = mixed_sum(np.int64(SQUARES), table, row, packed.table, first + index)
        line = where(only_lane(line, index), exact, line)
    return line


@kernel
def pairwise(
    table: Table,
    start: int,
    packed: PackedPoints,
    band: DoubleBuffer2D,
    scratch: DoubleBuffer,
    out: DoubleBuffer2D,
) -> None:
    """Fill `out` (n_rows, n_points) for the table's rows from `start` on.

    band : (a multiple of TILE_ROWS, n_features) scratch for the rows that share each panel
    scratch : (TILE_ROWS * DOUBLE_LANES,)
    """
    n_points, width = out.shape[1], table.n_features
    zeros = full_like(load_line(packed.factors, 0), 0.0)
    for top in range(0, len(out), len(band)):
        height = min(len(band), len(out) - top)
        for slot in range(0 if table.storage == SPARSE else height):
            for column in range(width):
                band[slot, column] = item(table, (start + top + slot) * width + column)
        for first in range(0, n_points, DOUBLE_LANES):
            panel, factors = first // DOUBLE_LANES, load_line(packed.factors, first)
            for slot in range(height):
                if table.storage == SPARSE:
                    line = sparse_line(table, start + top + slot, packed, first)
                else:
                    if slot % TILE_ROWS == 0:
                        if packed.measure == PRODUCT:
                            tile = product_tile(as_tile(zeros), band, slot, packed.panels, panel)
                        else:
                            tile = square_tile(as_tile(zeros), band, slot, packed.panels, panel)
                        store_tile(tile, scratch, 0, DOUBLE_LANES)
                    line = load_line(scratch, slot % TILE_ROWS * DOUBLE_LANES)
                line = (sqrt(line) if packed.measure == DISTANCE else line) * factors
                if first + DOUBLE_LANES <= n_points:
                    store(out, (top + slot) * n_points + first, line)
                else:
                    for point in range(first, n_points):
                        out[top + slot, point] = lane(line, point - first)
