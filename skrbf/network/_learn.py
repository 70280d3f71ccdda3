"""Learn the units' shape and the ridge, by climbing one likelihood on small batches.

Each step looks at two batches of neighbours, so its cost does not grow with the data. Neighbours
are what a prediction rests on: random rows lie so far apart that they favour too coarse a shape.
"""

import functools
from typing import NamedTuple

import numpy as np

from .._core.block import Array, Block, dense
from .._core.chunks import TEMPORARY_ITEMS, rows_within, slices
from .._core.draws import waiting_times
from .._core.linalg import map_with_blas
from .._core.threads import Workers
from ._geometry import Geometry, Shape
from ._likelihoods import Ridge, Slopes
from ._plan import Plan
from ._scaling import MAX_DETAILED, Scaling, coordinates
from ._space import WIDE
from ._steps import find_steps
from ._tasks import Task
from ._units import Radial, embed

_BATCH_ROWS = 256
_BATCHES = 2  # in a step
_UNUSUAL_ROWS = 16  # in a batch, at least
_STEPS = 40  # up to `_PLAIN_ROWS`. More rows can afford more steps, up to three times as many
_PLAIN_ROWS = 4000
_ROUND_STEPS = 10  # neighbours are found for this many steps at once
_MEASURED_ROWS = 2048  # in that search, at a time: they stay in the cache
_LEARNING_RATE = 0.2
_COOLING = 0.4  # the share of the steps over which that falls to 0
_MOMENTUM, _MEMORY = 0.7, 0.95  # Adam's two decays, short because the steps are few
_EMBEDDED_ROWS = 1024
_MINOR_VARIANCE = 0.05  # what many columns may lose; on images, twice this costs accuracy


class Learned(NamedTuple):
    shape: Shape
    ridge: Ridge
    curve: Array  # the held-out loss of some fixed rows, at the start and after each round


def _draw(chances: Array, size: int, seed: int) -> Array:
    """Return rows in the order drawn, so that the first few are a smaller draw."""
    times = waiting_times(len(chances), seed) / chances
    drawn = np.argpartition(times, size - 1)[:size]
    return drawn[times[drawn].argsort()]


def _neighbors(distances: Array, pool: Array, targets: Array) -> Array:
    """Return a batch of the nearest rows in a pool, which is halved until their targets vary.

    Deep inside a class, neighbours would only say that wider units are better.
    """
    size = len(pool)
    while True:
        batch = np.sort(pool[np.argpartition(distances[:size], _BATCH_ROWS - 1)[:_BATCH_ROWS]])
        is_unusual = (targets[batch] != np.median(targets[batch], axis=0)).any(axis=1)
        size //= 2
        if is_unusual.sum() >= _UNUSUAL_ROWS or size < _BATCH_ROWS:
            return batch


def _batches(
    geometry: Geometry,
    vector: Array,
    targets: Array,
    chances: Array,
    steps: range,
    workers: Workers,
) -> list[list[Array]]:
    """Return each step's batches: the rows nearest to random anchors."""
    n_rows = len(chances)
    if n_rows <= _BATCH_ROWS:
        return [[np.arange(n_rows)] for _ in steps]
    # Among neighbours too, rare classes get more than their share.
    size = n_rows if chances.min() == chances.max() else max(n_rows // 2, _BATCH_ROWS)
    pool = _draw(chances, size, seed=steps.start + 1000)
    anchors = np.sort(_draw(chances, _BATCHES * len(steps), seed=steps.start + 2000))
    to_anchors = Radial(*geometry.points(vector, anchors))
    distances = np.empty((len(anchors), size))

    def measure(part: slice) -> None:
        distances[:, part] = to_anchors(geometry.points(vector, pool[part])[0]).T

    map_with_blas(workers, measure, slices(size, _MEASURED_ROWS))
    batches = workers.map(lambda each: _neighbors(each, pool, targets), distances)
    return [batches[at :: len(steps)] for at in range(len(steps))]


def _principal_axes(points: Array) -> Array:
    """Return (n_columns, n_axes) the main directions, which hold almost all the variance."""
    variances, axes = np.linalg.eigh(np.cov(points, rowvar=False))
    is_kept = variances.cumsum() > _MINOR_VARIANCE * variances.sum()
    is_kept[-MAX_DETAILED:] = True  # or one strong column would push all the others out
    return axes[:, is_kept]


def learn_shape(
    cells: Block, scaling: Scaling, task: Task, plan: Plan, workers: Workers
) -> Learned:
    """Return the units' shape, and their ridge."""
    space, metric, n_rows = scaling.space, plan.metric, len(cells.weights)
    n_smooth, n_steps = space.n_smooth, int(_STEPS * np.clip(n_rows / _PLAIN_ROWS, 1, 9) ** 0.5)
    is_embedded = n_smooth > WIDE and metric in ("auto", "euclidean")
    size = rows_within(2 * TEMPORARY_ITEMS, n_smooth + len(space.caps))
    size = _EMBEDDED_ROWS if is_embedded else max(size, _BATCH_ROWS)
    if n_rows > size:  # evenly spread, since the rare rows come last
        cells = cells.take(np.linspace(0, n_rows - 1, size, dtype=int))
    rows = coordinates(space, cells, workers)
    steps = find_steps(cells, rows, scaling)

    def learn(points: Array, n_smooth: int, metric: str, n_steps: int) -> Learned:
        geometry = Geometry(points, n_smooth, len(space.ranked), steps, metric, plan.basis)
        return _climb(geometry, rows, scaling, task, n_steps, workers)

    if is_embedded:
        points = embed(Radial(rows.X, space.caps)(rows.X))
        return learn(points, points.shape[1], "euclidean", n_steps)
    if metric != "auto":
        return learn(dense(rows.X), n_smooth, metric, n_steps)
    if n_smooth <= MAX_DETAILED:
        return learn(dense(rows.X), n_smooth, "full" if n_smooth > 1 else "diagonal", n_steps)
    # A whole matrix would have too many entries to learn. So weigh the columns, then their axes.
    first = learn(rows.X, n_smooth, "diagonal", _STEPS)
    (smooth, levels), weights = np.split(rows.X, [n_smooth], axis=1), first.shape.space.metric
    projection = weights[:, None] * _principal_axes(smooth * weights)
    second = learn(
        np.hstack([smooth @ projection, levels]), projection.shape[1], "diagonal", n_steps
    )
    space = second.shape.space.replace(metric=projection * second.shape.space.metric)
    return Learned(
        second.shape._replace(space=space), second.ridge, np.append(first.curve, second.curve[1:])
    )


def _climb(
    geometry: Geometry, rows: Block, scaling: Scaling, task: Task, n_steps: int, workers: Workers
) -> Learned:
    chances, n_rows, n_shape = task.chances(rows), len(rows.weights), len(geometry.start)
    probe = _draw(chances, min(n_rows, _BATCH_ROWS), seed=3000)
    likelihood = task.likelihood(rows, geometry.kernel(geometry.start, probe)[0], probe)
    vector = np.concatenate([geometry.start, likelihood.start])
    rates = _LEARNING_RATE * np.append(geometry.learning_rates, np.ones(len(likelihood.start)))
    # A batch sees a share of the evidence, so the priors must be weaker too.
    prior_share = min(_BATCHES * _BATCH_ROWS / n_rows, 1)

    def differentiate(vector: Array, batch: Array) -> tuple[Array, Slopes]:
        shape, own = np.split(vector, [n_shape])
        kernel, points, distances = geometry.kernel(shape, batch)
        slopes = likelihood.slopes(kernel, batch, own)
        by_shape = geometry.slopes(shape, batch, points, distances, slopes.by_exponent)
        return np.concatenate([by_shape, slopes.by_own]), slopes

    (watched,) = _batches(geometry, geometry.start, rows.targets, chances, range(-1, 0), workers)

    def watched_loss(vector: Array) -> float:
        shape, own = np.split(vector, [n_shape])

        def loss(batch: Array) -> float:
            return likelihood.slopes(geometry.kernel(shape, batch)[0], batch, own).loss

        return float(np.mean(map_with_blas(workers, loss, watched)))

    curve = [watched_loss(vector)]
    mean, square = np.zeros((2, len(vector)))
    for first in workers.progress(range(0, n_steps, _ROUND_STEPS), "Learning"):
        steps = range(first, min(first + _ROUND_STEPS, n_steps))
        by_step = _batches(geometry, vector[:n_shape], rows.targets, chances, steps, workers)
        for step, batches in zip(steps, by_step, strict=True):
            slope = np.zeros(len(vector))
            slope[:n_shape] = prior_share * geometry.prior_slopes(vector[:n_shape])
            of_batch = functools.partial(differentiate, vector)
            for part, slopes in map_with_blas(workers, of_batch, batches):
                slope += part
                slopes.commit()
            mean += (1 - _MOMENTUM) * (slope - mean)
            square += (1 - _MEMORY) * (slope**2 - square)
            direction = mean / (1 - _MOMENTUM ** (step + 1))
            direction /= np.sqrt(square / (1 - _MEMORY ** (step + 1))) + 1e-3
            vector = vector + rates * min((1 - step / n_steps) / _COOLING, 1) * direction
        curve.append(watched_loss(vector))
    shape, own = np.split(vector, [n_shape])
    ridge = likelihood.ridge(geometry.kernel(shape, probe)[0], probe, own)
    return Learned(geometry.shape(shape, scaling), ridge, np.array(curve))
