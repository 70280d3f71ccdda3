"""Give each numeric column a scale and two monotone curves, which no outlier can flatten."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from .._core.block import Array
from .._core.record import Record, floats, integers
from .._kernels.units import interpolate

_ROUNDING = 2.0**-50  # values this close, relative to their size, count as one
_LINEAR_SPREADS = 3.0  # the smooth curve turns logarithmic beyond about this many spreads
_WIDEST_GAP = 2.0  # in spreads; a sentinel ends up this far from the other values
_RANGE_IN_DEVIATIONS = 8.0  # a column with a few rare values is scaled by its range instead
_STEEPEST_RANKS = 30.0  # per deviation; ranks must not magnify noise around a common value
_BY_VALUE = 0.5  # the part of a rank that counts distinct values
_STRAIGHT_SHARE = 0.1  # of the range
_OUTER_SLOPE = 0.05  # of the mean slope
_CLEARLY_BETTER = 0.25  # the misfit of a logarithm, as a share of the plain curve's
_NOTABLE_MISFIT = 0.1  # 1 less the correlation with normal scores
_NORMAL_SCORES = ndtri(np.linspace(0.02, 0.98, 33))
_N_INTERVALS = 64


class Warp(Record):
    """Piecewise-linear curves for several columns, one column after another."""

    starts: Array = integers("n_starts")  # where each column's knots begin, and their end
    knots: Array = floats("n_knots")  # scaled values, rising within each column
    heights: Array = floats("n_knots")  # the smooth coordinate; its end pieces go on for ever
    ranks: Array = floats("n_knots")  # the rank coordinate, which stays level beyond the ends

    def __call__(self, scaled: Array) -> tuple[Array, Array]:
        """Return both coordinates of C-ordered scaled values, (n_rows, n_columns) each."""
        (smooth, ranks), places = np.empty((2, *scaled.shape)), np.empty(len(scaled), np.int64)
        interpolate(
            scaled, self.starts, self.knots, self.heights, self.ranks, places, smooth, ranks
        )
        return smooth, ranks

    def inverse(self, smooth: Array) -> Array:
        return self.replace(knots=self.heights, heights=self.knots)(smooth)[0]

    def check(self) -> None:
        starts = self.starts
        if starts[0] != 0 or starts[-1] != len(self.knots) or (np.diff(starts) < 2).any():
            raise ValueError("the columns' knots overlap")


class Curves(NamedTuple):
    """One column's curves at each of its distinct values."""

    offset: float
    scale: float
    knots: Array  # (n_distinct,) ``(value - offset) * scale``
    heights: Array  # (n_distinct,) with mean 0, and a deviation of at most 1
    ranks: Array  # (n_distinct,) rising by at most 1 in all

    def bends(self) -> Array:
        """Return a mask of few knots between which both curves are nearly straight."""
        progress = self.ranks + (self.heights - self.heights[0]) / np.ptp(self.heights)
        changes = np.diff(np.floor(progress * _N_INTERVALS / 2)) != 0
        return np.append(True, changes) | np.append(changes, True)


def differ(low: Array, high: Array) -> Array:
    """Tell whether sorted pairs of values are more than rounding apart."""
    return high - low > _ROUNDING * np.maximum(np.abs(low), np.abs(high))


def _bend(values: Array, origin: Any, spread: Any) -> Array:
    return _LINEAR_SPREADS * np.arcsinh((values - origin) / spread / _LINEAR_SPREADS)


def _choose_bend(values: Array, median: float, spread: float) -> Array:
    """Return sorted distinct values under a curve that draws the tails in.

    It is straight around the median. But if the values crowd against one end, as amounts and
    counts do, a logarithm from that end spreads them far more like normal ones.
    """
    if len(values) > len(_NORMAL_SCORES):
        marks = values[
            np.linspace(0.02 * len(values), 0.98 * len(values) - 1, len(_NORMAL_SCORES), dtype=int)
        ]
        origins = np.array([median, values[0], values[-1]])
        spreads = np.array([spread, (marks[1] - values[0]) / 3, (values[-1] - marks[-2]) / 3])
        bent = _bend(marks, origins[:, None], spreads[:, None])
        bent -= bent.mean(axis=1, keepdims=True)
        deviations = bent.std(axis=1) + 1e-300
        misfits = 1 - bent @ _NORMAL_SCORES / deviations / _NORMAL_SCORES.std() / len(marks)
        if (misfits[1:] < _CLEARLY_BETTER * misfits[0]).any() and misfits[0] > _NOTABLE_MISFIT:
            best = misfits.argmin()
            return _bend(values, origins[best], spreads[best]) / deviations[best]
    return _bend(values, median, spread)


def fit_curves(ordered: Array) -> Curves:
    """Return the curves of a column's sorted values, of which some differ."""
    is_new = np.append(True, differ(ordered[:-1], ordered[1:]))
    is_new[-1] |= not is_new[1:].any()
    starts = is_new.nonzero()[0]
    values, shares = ordered[starts], np.diff(starts, append=len(ordered)) / len(ordered)
    offset, quarter = ordered[len(ordered) // 2], (len(values) - 1) // 4
    quarter += quarter == 0 and len(values) > 3
    # Over distinct values, so that a sentinel counts once however often it occurs.
    spread = (values[-1 - quarter] - values[quarter]) / 1.35
    if len(values) == 3:
        spread = np.diff(values).min()
    bent = _choose_bend(values, offset, spread)
    heights = np.append(0.0, np.minimum(np.diff(bent), _WIDEST_GAP).cumsum())
    heights -= shares @ heights
    deviation = max(np.sqrt(shares @ heights**2), np.ptp(heights) / _RANGE_IN_DEVIATIONS)
    heights /= deviation
    # By rows alone, a column of mostly zeros would have no room left for its other values.
    rises = (1 - _BY_VALUE) * (shares[1:] + shares[:-1]) / 2 + _BY_VALUE / len(values)
    rises = np.minimum(rises, _STEEPEST_RANKS * np.diff(heights))
    ranks, scale = np.append(0.0, rises.cumsum()), 1 / spread / deviation
    knots = (values - offset) * scale
    is_apart = np.append(True, (np.diff(knots) > 0) & (np.diff(heights) > 0))
    return Curves(
        offset=offset,
        scale=scale,
        knots=knots[is_apart],
        heights=heights[is_apart],
        ranks=ranks[is_apart],
    )


def _outer_knots(points: Array) -> Array:
    """Return two more columns for `points` (knots, heights and ranks), past their last one.

    The smooth curve goes on straight for a little, and then almost levels off. So a value somewhat
    beyond the training values is treated like the last of them, and only a huge one as far.
    """
    last, span, piece = points[:, -1], points[:, -1] - points[:, 0], points[:, -1] - points[:, -2]
    near = last + piece * [1, 1, 0] * _STRAIGHT_SHARE * min(span[:2] / piece[:2])
    return np.column_stack([near, near + span * [1, _OUTER_SLOPE, 0]])


def join_curves(curves: list[Curves], kept: list[Array]) -> Warp:
    """Return the warp through the knots that each column's mask keeps."""

    pieces = []
    for each, mask in zip(curves, kept, strict=True):
        points = np.array([each.knots[mask], each.heights[mask], each.ranks[mask]])
        pieces.append(
            np.hstack([_outer_knots(points[:, ::-1])[:, ::-1], points, _outer_knots(points)])
        )
    knots, heights, ranks = np.hstack(pieces)
    starts = np.cumsum([0, *(piece.shape[1] for piece in pieces)], dtype=np.int64)
    return Warp(starts=starts, knots=knots, heights=heights, ranks=ranks)
