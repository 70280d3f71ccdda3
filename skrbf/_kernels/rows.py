"""Passes that describe rows: their magnitudes, ranges, hashes, duplicates and sparse form."""

from typing import Any

import numpy as np

from .jit import DoubleBuffer, DoubleBuffer2D, Doubles, HashBuffer, IntBuffer, Ints, helper, kernel
from .simd import (
    PAIR_LANES,
    full_like,
    load_half_line,
    load_line,
    load_octet,
    maximum,
    minimum,
    smallest,
    store,
    total,
    where,
    zero_octet,
)
from .table import FLOAT32, SPARSE, Table, column_at, item, octet, span, two_sum

_MEDIAN_ROWS = 9  # a median of these survives four outliers
_DISTANCE_ROWS = 64  # few, so that finding the middle costs less than one prediction
MIDDLE_SCRATCH = max(8 * _MEDIAN_ROWS, _DISTANCE_ROWS)
LONGEST_SORTED = 2048  # items in a row; sorting by ranks takes time in their square
_BAND_ROWS = 8  # whose extremes are held in registers
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ODD = np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)
_LOW = np.uint64(2**32 - 1)
_NO_SIGN = np.uint64(2**63 - 1)


@helper
def _magnitudes(values: Any, start: int, stop: int) -> tuple[float, float]:
    least, most, sum_of_all = np.inf, 0.0, 0.0  # only the sum keeps a NaN
    n_lanes = 64 // values.itemsize
    whole = stop - (stop - start) % n_lanes
    if whole > start:
        mosts = sums = full_like(load_half_line(values, start), 0.0)
        leasts = mosts + np.inf
        for at in range(start, whole, n_lanes):
            sizes = abs(load_half_line(values, at))
            leasts = minimum(where(sizes <= 0.0, np.inf, sizes), leasts)
            mosts, sums = maximum(sizes, mosts), sums + sizes
        least, most, sum_of_all = smallest(leasts), -smallest(mosts * -1.0), total(sums)
    for size in values[whole:stop]:
        least = abs(size) if 0 < abs(size) < least else least
        most, sum_of_all = max(most, abs(size)), sum_of_all + abs(size)
    return least, np.nan if np.isnan(sum_of_all) else most


@kernel
def magnitudes(table: Table, start: int, stop: int) -> tuple[float, float]:
    """Return the smallest nonzero and the largest magnitude; NaN counts as largest."""
    first, last = span(table, start)[0], span(table, stop - 1)[1]
    if table.storage == FLOAT32:
        return _magnitudes(table.singles, first, last)
    return _magnitudes(table.doubles, first, last)


@kernel
def inspect_sparse(table: Table) -> tuple[bool, bool, bool]:
    """Tell whether any CSR arrays are valid, have rising columns in each row, and hold a zero."""
    starts, columns = table.starts, table.columns
    is_valid = len(starts) == table.n_rows + 1 and len(columns) == len(table.doubles)
    if not (is_valid and starts[0] == 0 and starts[-1] == len(columns)):
        return False, False, False
    n_falls, highest, n_zeros = 0, np.uint32(0), 0
    for at in range(len(columns)):
        highest = max(highest, np.uint32(columns[at]))  # a negative one wraps to the top
        n_zeros += table.doubles[at] == 0
    for at in range(len(columns) - 1):
        n_falls += columns[at] >= columns[at + 1]
    for row in range(table.n_rows):
        start, stop = starts[row], starts[row + 1]
        if not start <= stop <= len(columns):
            return False, False, False
        if 0 < start < len(columns):  # columns may fall where a row begins
            n_falls -= (start < stop) & (columns[start - 1] >= columns[start])
    return int(highest) < table.n_features, n_falls == 0, n_zeros > 0


@kernel
def sort_columns(
    table: Table,
    start: int,
    stop: int,
    scratch: IntBuffer,
    columns: IntBuffer,
    values: DoubleBuffer,
) -> None:
    """Copy some rows of a valid CSR table, each in order of column.

    An item goes to the place that the count of lower columns gives, which takes no branch. Rows
    that are too long for this, or that repeat a column, are copied as they are.

    scratch : (LONGEST_SORTED,)
    columns, values : (n_stored,) outputs
    """
    for row in range(start, stop):
        first, size = table.starts[row], table.starts[row + 1] - table.starts[row]
        own, n_ranked, ranks_total = table.columns[first:], size * (size <= LONGEST_SORTED), 0
        for at in range(n_ranked):
            scratch[at] = own[at]
        for at in range(0, n_ranked, PAIR_LANES):
            line = load_line(scratch, at)
            ranks = full_like(line, 0)
            for other in range(n_ranked):
                limits = full_like(line, own[other])
                ranks = where(limits < line, ranks + 1, ranks)
            store(scratch, at, ranks)
        for at in range(n_ranked):
            ranks_total += scratch[at]
        is_ranked = ranks_total == size * (size - 1) // 2  # equal columns share the lower rank
        for at in range(size):
            place = np.uintp(first + (scratch[at] if is_ranked else at))
            columns[place], values[place] = own[at], table.doubles[np.uintp(first + at)]


@kernel
def widen_ranges(
    table: Table, weights: Doubles, start: int, stop: int, ranges: DoubleBuffer2D
) -> None:
    """Fold the stored items of rows with weight into `ranges`.

    ranges : (3, n_features) each column's lowest and highest value, and its stored sparse items
    """
    lowest, highest, count = ranges[0], ranges[1], ranges[2]
    whole = 0 if table.storage == SPARSE else table.n_features & -8
    for top in range(start, stop, _BAND_ROWS):
        band = range(top, min(top + _BAND_ROWS, stop))
        for column in range(0, whole, 8):
            lows, highs = load_octet(lowest, column), load_octet(highest, column)
            for row in band:
                if weights[row] > 0:
                    values = octet(table, row * table.n_features + column)
                    lows, highs = minimum(values, lows), maximum(values, highs)
            store(lowest, column, lows)
            store(highest, column, highs)
        for row in band:
            first, last = span(table, row)
            for at in range(first + whole, last if weights[row] > 0 else 0):
                j, value = column_at(table, at, first), item(table, at)
                lowest[j] = value if value < lowest[j] else lowest[j]
                highest[j] = value if value > highest[j] else highest[j]
                count[j] += 1


@helper
def _mix(value: np.uint64) -> np.uint64:
    value = (value ^ (value >> _HALF)) * _ODD
    value = (value ^ (value >> _HALF)) * _ODD
    return value ^ (value >> _HALF)


@helper
def _swap_halves(value: np.uint64) -> np.uint64:
    return value << _HALF | value >> _HALF


@helper
def _stir(value: np.uint64) -> np.uint64:
    """Mix less well, but by a product of halves, the widest that AVX2 and NEON have."""
    value ^= _ODD
    return (value & _LOW) * (value >> _HALF) + _swap_halves(value)


@helper
def _hash_item(value: float, column: int, lowest: float, scale: float) -> np.uint64:
    # The difference is kept exactly, in two parts, or a huge `lowest` would make all
    # other values hash alike. Adding 0.0 turns -0.0 into 0.0.
    rounded, error = two_sum(value, -lowest)
    high = np.float64(rounded * scale + 0.0).view(np.uint64)
    low = np.float64(error * scale + 0.0).view(np.uint64)
    if np.isnan(value):  # a missing cell, whatever its bits
        high = low = _NO_SIGN
    return _stir(_stir((high + np.uint64(column + 1) * _GOLDEN) ^ _swap_halves(low)))


@kernel
def hash_rows(
    table: Table, lowest: Doubles, scales: Doubles, start: int, stop: int, out: HashBuffer
) -> None:
    """Hash ``(row - lowest) * scales`` into `out` (n_rows,), alike for every storage."""
    zero_row = np.uint64(0)
    if table.storage == SPARSE:
        for column in range(table.n_features):
            zero_row += _hash_item(0.0, column, lowest[column], scales[column])
    for row in range(start, stop):
        result = zero_row
        first, last = span(table, row)
        if table.storage == SPARSE:
            for at in range(first, last):
                j = table.columns[at]
                result += _hash_item(table.doubles[at], np.int64(j), lowest[j], scales[j])
                result -= _hash_item(0.0, np.int64(j), lowest[j], scales[j])
        else:
            for j in range(table.n_features):
                result += _hash_item(item(table, first + j), j, lowest[j], scales[j])
        out[row] = _mix(result)


@helper
def _same_row(table: Table, row: int, other: int) -> bool:
    start, stop = span(table, row)
    other_start, other_stop = span(table, other)
    same = stop - start == other_stop - other_start
    for offset in range(stop - start if same else 0):
        at, other_at = start + offset, other_start + offset
        a, b = item(table, at), item(table, other_at)
        same &= (a == b) | (np.isnan(a) & np.isnan(b))
        same &= column_at(table, at, start) == column_at(table, other_at, other_start)
    return same


@kernel
def link_duplicates(
    table: Table,
    hashes: HashBuffer,
    tags: Ints,
    slots: IntBuffer,
    first: IntBuffer,
    following: IntBuffer,
) -> None:
    """Find each row's first and next duplicate with the same tag; skip negative tags.

    hashes, tags : (n_rows,)
    slots : an open-addressing table, a power of two long and above n_rows, filled with -1
    first, following : (n_rows,) outputs, filled with -1
    """
    mask = len(slots) - 1
    for row in range(table.n_rows):
        if tags[row] < 0:
            continue
        slot = np.int64(hashes[row] + np.uint64(tags[row]) * _GOLDEN) & mask
        first[row] = row
        while slots[slot] >= 0:
            last = slots[slot]
            if (
                hashes[last] == hashes[row]
                and tags[last] == tags[row]
                and _same_row(table, row, np.int64(last))
            ):
                first[row], following[last] = first[last], row
                break
            slot = (slot + 1) & mask
        slots[slot] = row


@helper
def _insert_sorted(values: DoubleBuffer, size: int, value: float) -> None:
    while size and values[size - 1] > value:
        values[size] = values[size - 1]
        size -= 1
    values[size] = value


@kernel
def find_middle(table: Table, scratch: DoubleBuffer, origin: DoubleBuffer) -> tuple[float, float]:
    """Write the column medians of a few evenly spread dense rows.

    Return the median and the 95th percentile of some more rows' distances from it.

    scratch : (MIDDLE_SCRATCH,)
    """
    n_picked, width = min(_MEDIAN_ROWS, table.n_rows), table.n_features
    step = table.n_rows // n_picked * width
    for first in range(0, width, 8):  # an insertion sort without branches, in 8 columns at once
        n_columns = min(8, width - first)
        for pick in range(n_picked):
            if n_columns == 8:
                values = octet(table, pick * step + first)
            else:
                for column in range(n_columns):
                    scratch[8 * pick + column] = item(table, pick * step + first + column)
                values = load_octet(scratch, 8 * pick)
            for place in range(pick):
                held = load_octet(scratch, 8 * place)
                store(scratch, 8 * place, minimum(held, values))
                values = maximum(held, values)
            store(scratch, 8 * pick, values)
        for column in range(n_columns):
            origin[first + column] = scratch[n_picked // 2 * 8 + column]
    n_picked, n_apart = min(_DISTANCE_ROWS, table.n_rows), np.int64(0)
    for pick in range(n_picked):
        at, lanes = pick * table.n_rows // n_picked * width, zero_octet()
        for column in range(0, width & -8, 8):
            offsets = octet(table, at + column) - load_octet(origin, column)
            lanes += offsets * offsets
        size = total(lanes)
        for column in range(width & -8, width):
            size += (item(table, at + column) - origin[column]) ** 2
        if size > 2.0**-1000:
            _insert_sorted(scratch, n_apart, np.sqrt(size))
            n_apart += 1
    if not n_apart:
        return 1.0, 1.0
    return scratch[(n_apart - 1) // 2], scratch[n_apart * 19 // 20]
