"""Choose the scaling, and learn a metric from a probe network's input gradients.

Directions along which the outputs change are stretched and the others shrunk, as in
recursive feature machines (Radhakrishnan et al., 2022). A metric is kept only if it
lowers the probe's leave-one-out loss.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._core.block import Array, Block, dense
from .._core.pairwise import Pairwise
from .._core.threads import Workers
from .._kernels.pairwise import DISTANCE
from ._solve import dot, kernel_ridge
from ._space import Space
from ._units import HiddenLayer, Units, chunks

Loss = Callable[[Array, Block], float]

START_ALPHA = 0.1

_STEPS = 2
_FLOOR = 0.01  # no direction shrinks below a tenth of the average
_HOPELESS = 1.15  # a first step this much worse than the best gets no second
_MAX_FEATURES = {"diagonal": 2048, "full": 200}
_GRADIENT_ITEMS = 2**22
_GRADIENT_WORK = 2**34  # on wide data, gradients are taken at fewer rows
_MIN_GRADIENT_ROWS = 256


def typical_distance(rows: Block) -> float:
    """Return the median distance between a few different rows."""
    distances = Pairwise(dense(rows.X[:64]), DISTANCE)(rows.take(slice(200)).table)
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def _stretches(squares: Array) -> Array:
    return np.sqrt(squares.clip(0) / (squares.mean() + 1e-300) + _FLOOR)


def _coarsen(metric: Array) -> Array:
    """Drop the digits that vary with BLAS threads: they would break ties between rows."""
    return np.round(metric * 2**16) / 2**16


class _Probe(NamedTuple):
    """A fixed network with one wide exponential unit at each row."""

    space: Space
    rows: Block
    units: Units
    coef: Array
    loss: float

    @classmethod
    def fit(cls, space: Space, raw: Block, loss: Loss, workers: Workers) -> "_Probe":
        rows = space.transform_block(raw)
        units = Units(
            dense(rows.X), np.full(len(rows.targets), 2 * typical_distance(rows)), "exponential"
        )
        mean = np.average(rows.targets, axis=0, weights=rows.weights)
        centred = rows._replace(targets=rows.targets - mean)
        coef, outputs = kernel_ridge(centred, units, START_ALPHA, len(rows.targets), workers)
        return cls(space, rows, units, coef, loss(outputs + mean, rows))

    def next_metric(self, is_full: bool, workers: Workers) -> Array:
        """Return the square root of the gradients' mean outer product, of mean square 1."""
        points, width, metric = (self.units.centers, self.units.widths[0], self.space.metric)
        n_rows = max(_GRADIENT_WORK // (self.coef.size * points.shape[1]), _MIN_GRADIENT_ROWS)
        rows = self.rows.take(slice(n_rows))
        distances = Pairwise(points, DISTANCE, 1 / width)(rows.table, workers)
        distances[distances < 1e-5] = np.inf  # a row's own unit has no gradient there
        pulls = HiddenLayer(self.units)(rows.table, workers)
        pulls /= distances
        pulls *= np.sqrt(rows.weights)[:, None]
        points = points / width
        products = np.zeros(points.shape[1:] * (2 if is_full else 1))
        for part in chunks(self.coef.shape[1], points.size, _GRADIENT_ITEMS):
            coef = self.coef[:, part]
            gradients = dot(pulls, (coef[:, :, None] * points[:, None]).reshape(len(points), -1))
            own = dot(pulls, coef)[:, :, None] * points[:n_rows, None]
            gradients -= own.reshape(gradients.shape)
            gradients = gradients.reshape(-1, points.shape[1])
            gradients = dot(gradients, metric) if metric.ndim == 2 else gradients * metric
            products += dot(gradients.T, gradients) if is_full else (gradients**2).sum(axis=0)
        if not is_full:
            return _coarsen(_stretches(products))
        values, axes = linalg.eigh(products, driver="evd")
        return _coarsen(dot(axes * _stretches(values), axes.T))


def choose_space(
    spaces: list[Space], metric: str, head: Block, size: int, loss: Loss, workers: Workers
) -> tuple[Space, float]:
    """Return the best space, and the factor by which its loss is likely too hopeful.

    Metrics are learned on the first `size` rows and judged on the next. Where those
    overlap, a metric has seen the labels that judge it, and more so the more it can fit.
    """
    n_rows, width = head.X.shape
    kinds = [kind for kind, most in _MAX_FEATURES.items() if metric == "auto" and 1 < width <= most]
    kinds = [metric] if metric in _MAX_FEATURES else kinds
    if len(spaces) == 1 and not kinds:
        return spaces[0], 1.0
    stop = min(2 * size, n_rows)
    learning, judging = head.take(slice(size)), head.take(slice(stop - size, stop))
    overlap = (2 * size - stop) / size

    def judge(space: Space) -> _Probe:
        return _Probe.fit(space, judging, loss, workers)

    def teacher(judged: _Probe) -> _Probe:
        return judged if overlap == 1 else _Probe.fit(judged.space, learning, loss, workers)

    plain = min(map(judge, spaces), key=lambda probe: probe.loss)
    best, best_loss = (plain.space, 1.0), plain.loss if metric == "auto" else np.inf
    first = teacher(plain) if kinds else plain
    for kind in kinds:
        freedom = 12 * width if kind == "full" else 6 * math.sqrt(width)
        optimism, probe = math.exp(min(overlap * freedom / size, 3)), first
        for step in range(_STEPS):
            probe = teacher(probe) if step else probe
            probe = judge(plain.space.with_metric(probe.next_metric(kind == "full", workers)))
            if probe.loss * optimism < best_loss:
                best, best_loss = (probe.space, optimism), probe.loss * optimism
            if probe.loss * optimism > _HOPELESS * best_loss:
                break
    return best
