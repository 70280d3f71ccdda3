"""Bring rows to length 1."""

import numpy as np

from .jit import DoubleBuffer, SingleBuffer, kernel
from .simd import maximum, smallest, total, zero_octet
from .table import Table, item, octet, power_below, span

_SMALLEST_NORMAL = 2.0**-1022


@kernel
def normalize_rows(
    table: Table, start: int, stop: int, out: SingleBuffer, weights: DoubleBuffer
) -> None:
    """Divide rows `start` to `stop` by their lengths, and give rows of zeros the weight 0.

    out : laid out like the table's stored items
    weights : (n_rows,)
    """
    for row in range(start, stop):
        first, last = span(table, row)
        whole, peaks = last - (last - first) % 8, zero_octet()
        for at in range(first, whole, 8):
            peaks = maximum(peaks, abs(octet(table, at)))
        largest = -smallest(peaks * -1.0)
        for at in range(whole, last):
            largest = max(largest, abs(item(table, at)))
        factor = 0.5 / power_below(max(largest, _SMALLEST_NORMAL))  # keeps the squares in range
        squares = zero_octet()
        for at in range(first, whole, 8):
            values = octet(table, at) * factor
            squares += values * values
        size = total(squares)
        for at in range(whole, last):
            size += (item(table, at) * factor) ** 2
        if size == 0:
            weights[row], size = 0.0, 1.0
        inverse = 1 / np.sqrt(size)
        for at in range(first, last):
            out[np.uintp(at)] = item(table, at) * factor * inverse
