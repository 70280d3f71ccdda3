"""The learnable part of the space: a weight for each coordinate, and a mixing of the smooth ones.

The kernel is ``exp(-(square * D + root * sqrt(D)))`` of the squared distance D under those
weights. All parameters lie in one vector, and all but the mixing are logarithms.
"""

from typing import NamedTuple

import numpy as np

from .._core.block import Array, round_up
from .._kernels.simd import DOUBLE_LANES
from .._kernels.units import activate_in_place, capped_slopes
from ._scaling import Scaling
from ._space import UNCAPPED, Space
from ._steps import Steps
from ._units import Radial
from ._warps import join_curves

_START_DISTANCE = 0.5  # squared, between typical rows: units start wide
_START_CAPPED = 6.0  # ranks differ by 1/3 on average and squares by 2, so both kinds start level
_START_STEP = 0.05  # times the squared jump
_START_CUSP = 0.3
# Precisions of the Gaussian priors. Weights of one kind are held to their common mean.
_WEIGHT_PRIOR = 3.0
_STEP_PRIOR = 1.0
_MIXING_PRIOR = 8.0  # for each smooth coordinate
_MIXING_RATE = 0.2  # of a weight's learning rate, divided by the root of the coordinates' number


class Shape(NamedTuple):
    """What is learned about the units."""

    space: Space
    width: float
    cusp: float


class Geometry:
    """Maps parameters to a kernel among `points`, and the kernel's slopes back to the parameters.

    `points` are in the starting space: `n_smooth` coordinates, `n_ranked` ranks, and levels.
    """

    def __init__(
        self, points: Array, n_smooth: int, n_ranked: int, steps: Steps, metric: str, basis: str
    ) -> None:
        self.smooth, self.ranks, self.levels = np.split(points, [n_smooth, n_smooth + n_ranked], 1)
        self.steps, self.basis, self.n_smooth = steps, basis, n_smooth
        self.step_columns = np.eye(n_ranked)[[step.ranked for step in steps.places]]
        sizes = {
            "overall": 1,
            "cusp": 1,
            "smooth": n_smooth,
            "ranks": n_ranked,
            "levels": self.levels.shape[1],
            "steps": len(steps.places),
            "mixing": n_smooth**2 if metric == "full" else 0,
        }
        ends = np.cumsum(list(sizes.values()))
        self.parts = {
            name: slice(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)
        }

        capped = np.log(_START_CAPPED)
        starts = [0, np.log(_START_CUSP), 0, capped, capped, -np.inf, 0]
        self.start = np.repeat(starts, list(sizes.values()))
        first, caps = self.points(self.start, slice(128))
        distances = Radial(first, caps)(first)
        typical = np.median(distances[distances > 0]) if distances.any() else 1.0
        self.start[0] = np.log(_START_DISTANCE / typical)
        self.start[self.parts["steps"]] = np.log(_START_STEP * steps.sizes)
        weights = float(metric != "euclidean")
        rates = [1, basis == "mixed", *[weights] * 4, _MIXING_RATE / max(n_smooth, 1) ** 0.5]
        self.learning_rates = np.repeat(rates, list(sizes.values()))

    def _weights(self, vector: Array, part: str) -> Array:
        return np.exp(vector[self.parts[part]] + vector[0] * (part != "steps"))

    def _mixing(self, vector: Array) -> Array | None:
        values = vector[self.parts["mixing"]]
        return np.eye(self.n_smooth) + values.reshape(self.n_smooth, -1) if len(values) else None

    def _exponents(self, vector: Array) -> tuple[float, float]:
        """Return `square` and `root`."""
        return {"gaussian": (1, 0), "exponential": (0, 1), "mixed": (1, np.exp(vector[1]))}[
            self.basis
        ]

    def points(self, vector: Array, rows: Array | slice) -> tuple[Array, Array]:
        """Return some rows' coordinates, and the caps."""
        smooth, mixing = (
            self.smooth[rows] * np.sqrt(self._weights(vector, "smooth")),
            self._mixing(vector),
        )
        jumps = (self.steps.climbed[rows] * self._weights(vector, "steps")) @ self.step_columns
        ranks = self.ranks[rows] * self._weights(vector, "ranks") + jumps
        caps = np.append(np.full(ranks.shape[1], UNCAPPED), self._weights(vector, "levels"))
        return np.hstack(
            [smooth if mixing is None else smooth @ mixing, ranks, self.levels[rows]]
        ), caps

    def kernel(self, vector: Array, batch: Array) -> tuple[Array, Array, Array]:
        """Return the kernel among a batch, with the coordinates and distances that it came from."""
        points, caps = self.points(vector, batch)
        distances = Radial(points, caps, 0.0, 1.0)(points)
        values = np.append(distances, np.zeros(-distances.size % DOUBLE_LANES))
        activate_in_place(values, *self._exponents(vector))
        return values[: distances.size].reshape(distances.shape), points, distances

    def slopes(
        self, vector: Array, batch: Array, points: Array, distances: Array, by_exponent: Array
    ) -> Array:
        """Return the slopes by the parameters, given those by the kernel's exponents."""
        slopes, parts, (square, root) = np.zeros(len(vector)), self.parts, self._exponents(vector)
        slopes[1] = -root * np.vdot(by_exponent, distances)
        # By the squared distances. Where rows coincide the root has no slope, but nothing moves.
        pulls = np.zeros((len(batch), round_up(len(batch), DOUBLE_LANES)))
        own = pulls[:, : len(batch)]
        np.divide(-root / 2, distances, out=own, where=distances > 1e-6)
        own -= square
        own *= by_exponent

        smooth, mixing = points[:, : self.n_smooth], self._mixing(vector)
        by_smooth = 4 * (own.sum(axis=1)[:, None] * smooth - own @ smooth)
        if mixing is not None:
            smooth = self.smooth[batch] * np.sqrt(self._weights(vector, "smooth"))
            slopes[parts["mixing"]] = (smooth.T @ by_smooth).ravel()
            by_smooth = by_smooth @ mixing.T
        slopes[parts["smooth"]] = np.einsum("ij,ij->j", by_smooth, smooth) / 2

        n_ranked, level_caps = self.ranks.shape[1], self._weights(vector, "levels")
        capped = np.zeros((points.shape[1] - self.n_smooth, pulls.shape[1]))
        capped[:, : len(batch)] = points[:, self.n_smooth :].T
        by_capped, by_cap = np.zeros(capped.shape), np.zeros(len(capped))
        capped_slopes(
            capped, np.append(np.full(n_ranked, UNCAPPED), level_caps), pulls, by_capped, by_cap
        )
        by_rank = 2 * by_capped[:n_ranked, : len(batch)].T
        by_step = np.einsum("ij,ij->j", by_rank @ self.step_columns.T, self.steps.climbed[batch])
        slopes[parts["ranks"]] = np.einsum("ij,ij->j", by_rank, self.ranks[batch]) * self._weights(
            vector, "ranks"
        )
        slopes[parts["steps"]] = by_step * self._weights(vector, "steps")
        slopes[parts["levels"]] = 2 * by_cap[n_ranked:] * level_caps
        slopes[0] = slopes[parts["smooth"].start : parts["levels"].stop].sum()
        return slopes

    def prior_slopes(self, vector: Array) -> Array:
        slopes, parts = np.zeros(len(vector)), self.parts
        for name in ("smooth", "ranks", "levels"):
            if len(logs := vector[parts[name]]):
                slopes[parts[name]] = _WEIGHT_PRIOR * (logs.mean() - logs)
        slopes[parts["steps"]] = _STEP_PRIOR * (self.start - vector)[parts["steps"]]
        slopes[parts["mixing"]] = -_MIXING_PRIOR * self.n_smooth * vector[parts["mixing"]]
        return slopes

    def shape(self, vector: Array, scaling: Scaling) -> Shape:
        """Return the learned space, with a metric of mean square 1 and the rest in the width."""
        metric, mixing, space = (
            np.sqrt(self._weights(vector, "smooth")),
            self._mixing(vector),
            scaling.space,
        )
        if mixing is not None:  # the symmetric matrix that gives the same distances
            axes, stretches, _ = np.linalg.svd(metric[:, None] * mixing)
            metric = (axes * stretches) @ axes.T
        size = (metric**2).sum() / self.n_smooth if self.n_smooth else np.exp(vector[0])
        if self.learning_rates[self.parts["smooth"].start :].any():
            caps = np.append(
                space.caps[: len(space.ranked)], self._weights(vector, "levels") / size
            )
            space = space.replace(metric=metric / np.sqrt(size), caps=caps)
        else:
            space = space.replace(caps=space.caps * _START_CAPPED)
        if len(space.ranked):
            curves, kept = list(scaling.curves), [each.bends() for each in scaling.curves]
            for at, weight in zip(space.ranked, self._weights(vector, "ranks") / size, strict=True):
                curves[at] = curves[at]._replace(ranks=curves[at].ranks * weight)
            heights = self._weights(vector, "steps") / size
            for step, height in zip(self.steps.places, heights, strict=True):
                at = space.ranked[step.ranked]
                curves[at].ranks[:] += height * step.climbed(np.arange(len(curves[at].ranks)))
                kept[at][[step.start, step.stop]] = True
            space = space.replace(warp=join_curves(curves, kept))
        square, root = self._exponents(vector)
        width = 1 / np.sqrt(2 * size if square else size)
        return Shape(space=space, width=float(width), cusp=float(root * square / np.sqrt(2)))
