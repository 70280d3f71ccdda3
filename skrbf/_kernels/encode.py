"""Scale the numeric columns of a table, and spread its category codes over features.

A column's *scale* maps `x` to `(x - center) / unit * gain + offset`. The first two terms bring
any magnitude near 1, and the last two put the column's range on [0, 1]. A missing cell becomes
`fill`. An array of scales has these five numbers in each row.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from .jit import DoubleBuffer, DoubleBuffer2D, Doubles, Doubles2D, Longs, helper, kernel

StridedDoubles2D = Annotated[NDArray[np.float64], types.Array(types.float64, 2, "A", True)]

CENTER, UNIT, GAIN, OFFSET, FILL = range(5)

SINGLE_HEIGHT, PAIR_HEIGHT = math.sqrt(0.5), 0.5  # either puts two levels 1 apart
INDICATOR_HEIGHT = 0.5  # a missing number differs from the median by half the range

_FENCE = 6  # median deviations (4 sigma if normal), beyond which values do not set the range
_LEVEL_SHARE = 0.02  # of the rows, from which a value counts as a level of its column
_FLAT = 0.02  # of the range: closer values hardly count as different in a distance
_TOLERATED_FLATTENING = 0.25  # a normal column has 0.1, and gains nothing from a narrower range
_FEW_VALUES = 64  # among more, a few that differ by rounding cannot set the range
_DOUBLE_ROUNDING, _SINGLE_ROUNDING = 4e-15, 2.5e-7  # relative: what a short sum may be off by
_LARGEST = 1e300  # leaves room to multiply and add without overflow
_TILE_ROWS = 128  # whose features stay in the cache while each column takes its turn


class Scale(NamedTuple):
    center: float
    unit: float
    gain: float
    offset: float


@helper
def _apply(scale: Scale, x: float) -> float:
    scaled = min(max((x - scale.center) / scale.unit, -_LARGEST), _LARGEST)
    scaled = scaled * scale.gain + scale.offset
    # Squeeze what lies outside the range into [-1, 2]: clipping would lose its order.
    inside = min(max(scaled, 0.0), 1.0)
    excess = scaled - inside
    return inside + excess / (1 + abs(excess))


@helper
def _rounding(x: float) -> float:
    """Return how far from `x` a value may lie by rounding alone."""
    if x == np.floor(x):
        return 0.0
    # A large fraction such as 1000000.5 fits in float32 without ever having been rounded.
    is_single = abs(x) < 1e4 and np.float32(x) == x
    return abs(x) * (_SINGLE_ROUNDING if is_single else _DOUBLE_ROUNDING)


@helper
def _is_above(x: float, below: float) -> bool:
    return x - below > max(_rounding(x), _rounding(below))


@helper
def _keep_distinct(values: DoubleBuffer) -> int:
    """Move the distinct ones of sorted values to the front, and return their number."""
    n_distinct, last = 1, values[0]
    for value in values[1:]:
        values[n_distinct] = value  # always, as a branch here would be unpredictable
        n_distinct, last = n_distinct + (value != last), value
    if n_distinct > _FEW_VALUES:
        return n_distinct
    n_apart = 1
    for value in values[1:n_distinct]:
        if _is_above(value, values[n_apart - 1]):
            values[n_apart] = value
            n_apart += 1
    return n_apart


@helper
def _deviation(values: Doubles, center: float, rank: int) -> float:
    """Return the distance of that rank, counted from 0, of sorted values from a center."""
    # The nearest values are consecutive, so bisect for where they start.
    first, last = 0, len(values) - rank - 1
    while first < last:
        at = (first + last) // 2
        if center - values[at] > values[at + rank + 1] - center:
            first = at + 1
        else:
            last = at
    return max(center - values[first], values[first + rank] - center)


@helper
def _fenced(values: Doubles, center: float, unit: float) -> Scale:
    """Return the scale whose range is that of the sorted values within the fence."""
    unit, first, last = min(unit, np.finfo(np.float64).max), 0, len(values) - 1
    while first < last and (center - values[first]) / _FENCE > unit:
        first += 1
    while first < last and (values[last] - center) / _FENCE > unit:
        last -= 1
    low, high = (values[first] - center) / unit, (values[last] - center) / unit
    gain = 1 / (high - low) if high > low else 1.0
    return Scale(center, unit, gain, -low * gain)


@helper
def _flattening(sample: Doubles, scale: Scale) -> float:
    """Among pairs of sorted rows that differ, return the share whose features hardly do."""
    n_differing = n_flat = first_above = first_far = 0
    for value in sample:
        feature = _apply(scale, value)
        while first_above < len(sample) and sample[first_above] <= value:
            first_above += 1
        while first_far < len(sample) and _apply(scale, sample[first_far]) <= feature + _FLAT:
            first_far += 1
        # Squeezed rows count double: inside the range, rows that land close at least were close.
        is_squeezed = abs(feature - 0.5) > 0.5 + _FLAT
        n_flat += (first_far - first_above) * (1 + is_squeezed)
        n_differing += len(sample) - first_above
    return n_flat / max(n_differing, 1)


@helper
def _choose_scale(values: Doubles, sample: Doubles) -> Scale:
    """Choose which values set the range, given the distinct ones and a sample of rows.

    They are those near the median of the *distinct* values, so that neither a frequent sentinel
    nor a majority of zeros sets it. That can flatten a column whose rows gather on a few levels,
    such as answers 1 and 2 beside codes 97 to 99. There, the values near the median *row*, or
    all values, set it instead if they flatten less.
    """
    if len(values) == 1:
        return Scale(values[0], 1.0, 0.0, 0.0)
    middle = (len(values) - 1) // 2
    best = _fenced(values, values[middle], _deviation(values, values[middle], max(middle, 1)))

    middle = (len(sample) - 1) // 2
    center, next_level = sample[middle], np.inf
    reach = max(math.ceil(_LEVEL_SHARE * len(sample)) - 1, 1)
    for at in range(len(sample) - reach):
        if sample[at] == sample[at + reach] != center:
            next_level = min(next_level, abs(sample[at] - center))
    least = _flattening(sample, best)
    if next_level == np.inf or least < _TOLERATED_FLATTENING:
        return best
    by_rows = max(_deviation(sample, center, middle), next_level)
    for unit in (by_rows, max(center - values[0], values[-1] - center)):
        scale = _fenced(values, center, unit)
        flattening = _flattening(sample, scale)
        if flattening < least:
            best, least = scale, flattening
    return best


@kernel
def fit_scale(rows: DoubleBuffer, sample: DoubleBuffer, out: DoubleBuffer) -> None:
    """Write the scale of one column to `out`. The gain of a constant column is 0.

    rows : (n_rows,) its cells that are not missing, sorted; at least one. They are overwritten.
    sample : (at most n_rows,) space for evenly spaced rows, which stand for them all
    out : (5,)
    """
    lower, upper = rows[(len(rows) - 1) // 2], rows[len(rows) // 2]
    for at in range(len(sample)):
        value = rows[(2 * at + 1) * len(rows) // (2 * len(sample))]
        sample[at] = value if at == 0 or _is_above(value, sample[at - 1]) else sample[at - 1]
    scale = _choose_scale(rows[: _keep_distinct(rows)], sample)
    out[CENTER], out[UNIT], out[GAIN], out[OFFSET] = scale
    out[FILL] = (_apply(scale, lower) + _apply(scale, upper)) / 2


@kernel
def encode(
    cells: StridedDoubles2D,
    scales: Doubles2D,
    starts: Longs,
    n_singles: Longs,
    grid_sides: Longs,
    has_indicator: Longs,
    out: DoubleBuffer2D,
) -> None:
    """Write the features of some rows to `out`, which starts as zeros.

    cells : (n_rows, n_columns) numbers or codes; NaN if missing, negative if an unseen level
    scales : (n_columns, 5) of the numeric columns
    starts : (n_columns + 1,) each column's first feature, and the number of features
    n_singles : (n_columns,) the levels with a feature of their own, or -1 in a numeric column
    grid_sides : (n_columns,) the other levels fill a square of this side, and each sets the
        features of its row and its column there
    has_indicator : (n_columns,) whether the column's last feature marks missing cells
    out : (n_rows, n_features)
    """
    for first_row in range(0, len(cells), _TILE_ROWS):
        for column in range(cells.shape[1]):
            start, last, n_single = starts[column], starts[column + 1] - 1, n_singles[column]
            side, terms = grid_sides[column], scales[column]
            scale = Scale(terms[CENTER], terms[UNIT], terms[GAIN], terms[OFFSET])
            for row in range(first_row, min(first_row + _TILE_ROWS, len(cells))):
                cell = cells[row, column]
                if np.isnan(cell):
                    if n_single < 0:
                        out[row, start] = terms[FILL]
                    if has_indicator[column]:
                        out[row, last] = INDICATOR_HEIGHT if n_single < 0 else SINGLE_HEIGHT
                elif n_single < 0:
                    out[row, start] = _apply(scale, cell)
                elif cell >= n_single:
                    place = int(cell) - n_single
                    out[row, start + n_single + place // side] = PAIR_HEIGHT
                    out[row, start + n_single + side + place % side] = PAIR_HEIGHT
                elif cell >= 0:
                    out[row, start + int(cell)] = SINGLE_HEIGHT
