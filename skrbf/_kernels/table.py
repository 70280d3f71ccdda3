"""One kernel argument for float64, float32 and sparse rows, and exact sums over them.

Every exact distance adds its terms in one order: whole groups of 8 columns into 8
lanes, the lanes from first to last, then the remaining columns. So storage, engine and
CPU never change a bit, and under 16 columns the order is that of a plain loop.
"""

from typing import Any, NamedTuple

import numpy as np

from .jit import Doubles, Ints, Longs, Singles, helper
from .simd import load_octet, only_lane, prefetch, total, where, zero_octet

FLOAT64, FLOAT32, SPARSE = range(3)
SQUARES, ABSOLUTES, PRODUCTS = range(3)

CANCELLATION = 2.0**-10  # a sum that falls below this share of a term is done again

_ROWS_AHEAD = 4
_PREFETCHED_ITEMS = 256  # beyond these, the CPU has seen where the loads are going


class Table(NamedTuple):
    """Rows in one of three storages. The fields of the other two are empty."""

    storage: int  # FLOAT64, FLOAT32 or SPARSE
    n_rows: int
    n_features: int
    doubles: Doubles  # (n_rows * n_features,) row-major values, or the CSR data
    singles: Singles  # (n_rows * n_features,) row-major values
    columns: Ints  # (n_stored,) CSR indices, sorted and unique in each row
    starts: Longs  # (n_rows + 1,) CSR index pointer


@helper
def item(table: Table, at: int) -> float:
    # An unsigned index spares numba's check for negative ones, which stops SIMD.
    if table.storage == FLOAT32:
        return np.float64(table.singles[np.uintp(at)])
    return table.doubles[np.uintp(at)]


@helper
def octet(table: Table, at: int) -> Any:
    if table.storage == FLOAT32:
        return load_octet(table.singles, at)
    return load_octet(table.doubles, at)


@helper
def prefetch_ahead(table: Table, rows: Longs, place: int) -> None:
    """Start loading a dense row listed a little after `place`, which the CPU cannot foresee."""
    start = rows[min(place + _ROWS_AHEAD, len(rows) - 1)] * table.n_features
    for at in range(start, start + min(table.n_features, _PREFETCHED_ITEMS), 8):
        if table.storage == FLOAT32:
            prefetch(table.singles, at)
        else:
            prefetch(table.doubles, at)


@helper
def span(table: Table, row: int) -> tuple[int, int]:
    """Return the positions of a row's stored items."""
    if table.storage == SPARSE:
        return table.starts[row], table.starts[row + 1]
    return row * table.n_features, (row + 1) * table.n_features


@helper
def column_at(table: Table, at: int, row_start: int) -> Any:
    if table.storage == SPARSE:
        return np.uintp(table.columns[np.uintp(at)])
    return np.uintp(at - row_start)


@helper
def term(kind: int, a: Any, b: Any) -> Any:
    if kind == SQUARES:
        return (a - b) * (a - b)
    if kind == ABSOLUTES:
        return abs(a - b)
    return a * b


@helper
def dense_sum(kind: int, a: Table, row: int, b: Table, other: int) -> float:
    """Add up the terms of two dense rows."""
    width = a.n_features
    whole = width & -8
    result = 0.0
    if whole:
        lanes = zero_octet()
        for column in range(0, whole, 8):
            lanes += term(kind, octet(a, row * width + column), octet(b, other * width + column))
        result = total(lanes)
    for column in range(whole, width):
        result += term(kind, item(a, row * width + column), item(b, other * width + column))
    return result


@helper
def mixed_sum(kind: int, a: Table, row: int, b: Table, other: int) -> float:
    """Add up the terms of two rows in any storage, in the order of `dense_sum`."""
    whole = a.n_features & -8
    a_start, a_stop = span(a, row)
    b_start, b_stop = span(b, other)
    a_at, b_at = a_start, b_start
    lanes = zero_octet()
    result = 0.0
    in_tail = False
    while a_at < a_stop or b_at < b_stop:
        a_column = np.int64(column_at(a, a_at, a_start)) if a_at < a_stop else 2**62
        b_column = np.int64(column_at(b, b_at, b_start)) if b_at < b_stop else 2**62
        column = min(a_column, b_column)
        # Multiplying by 0 or 1 takes the place of a branch that cannot be predicted.
        value = term(
            kind,
            (item(a, a_at) if a_at < a_stop else 0.0) * (a_column == column),
            (item(b, b_at) if b_at < b_stop else 0.0) * (b_column == column),
        )
        a_at += a_column == column
        b_at += b_column == column
        if column < whole:
            lanes = where(only_lane(lanes, column & 7), lanes + value, lanes)
        else:
            result = (result if in_tail else total(lanes)) + value
            in_tail = True
    return result if in_tail else total(lanes)


@helper
def sparse_product(table: Table, row: int, point: Doubles) -> float:
    """Return what `mixed_sum` does for the products of a sparse row and a point, but faster."""
    whole, lanes = table.n_features & -8, zero_octet()
    at, stop = table.starts[row], table.starts[row + 1]
    while at < stop and table.columns[np.uintp(at)] < whole:
        column = table.columns[np.uintp(at)]
        value = table.doubles[np.uintp(at)] * point[np.uintp(column)]
        lanes = where(only_lane(lanes, column & 7), lanes + value, lanes)
        at += 1
    result = total(lanes)
    for rest in range(at, stop):
        result += table.doubles[rest] * point[table.columns[rest]]
    return result


@helper
def distance_to_point(table: Table, row: int, points: Table, point: int, norm: float) -> float:
    """Return a row's squared distance to a dense point of squared norm `norm`.

    For a sparse row this takes time in its stored items, and is good to about 12 digits.
    """
    if table.storage != SPARSE:
        return dense_sum(np.int64(SQUARES), table, row, points, point)
    result = norm
    for at in range(table.starts[row], table.starts[row + 1]):
        value = table.doubles[at]
        result += value * (value - 2 * item(points, point * points.n_features + table.columns[at]))
    if result > CANCELLATION * norm:
        return result
    return mixed_sum(np.int64(SQUARES), table, row, points, point)


@helper
def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """Return the rounded sum and its exact error (Knuth)."""
    rounded = a + b
    part = rounded - a
    return rounded, (a - (rounded - part)) + (b - part)


@helper
def power_below(value: float) -> float:
    """Return the largest power of two that is at most a positive, normal `value`."""
    return np.int64(np.float64(value).view(np.int64) & (0x7FF << 52)).view(np.float64)
