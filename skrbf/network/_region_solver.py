"""Output weights for one unit at each of many rows, in time about linear in them.

The shared units, at the first rows, are fitted to all rows. Each region then fits what is left
over, with the part of the kernel that they do not explain.
"""

import numpy as np

from .._core.block import Array
from .._core.linalg import divide, map_with_blas, subtract_outer
from .._core.threads import SERIAL
from ._layer import HiddenLayer
from ._regions import Regions
from ._solvers import HeldOut, LowRankSolver, Problem, Solution, rounded, solve_kernel
from ._units import Radial, Units

# Where only noise is left over, regions add nothing but time. A trial finds that out.
_TRIED_ROWS = 10_000  # with fewer, regions are cheap, and the trial can miss a large gain
_TRIAL_SHARE = 0.25  # of each region's rows: a tenth of the time, and about half of the gain
_NOTABLE_GAIN = 0.01  # of some output's squared error, on held-out rows


class RegionSolver:
    """At most the last `n_scored` rows can be held out."""

    layer: HiddenLayer  # the units that `solve` has given weights

    def __init__(
        self, shared: LowRankSolver, units: Units, regions: Regions, n_scored: int
    ) -> None:
        self.shared, self.units, self.regions = shared, units, regions
        self.n_scored, self.first_scored = n_scored, shared.n_rows - n_scored
        landmarks = Radial(units.centers[: regions.directions.shape[1]], units.caps)
        self.scored_shares = regions.shares(landmarks(units.centers[self.first_scored :]))

    def _whole_coef(self, whitened: Array) -> Array:
        """Return the shared units' weights, from those of their whitened features."""
        return divide(np.array(whitened.T, order="C"), self.shared.factor, transpose=True).T

    def _solve_regions(
        self, problems: list[Problem], shared: list[Solution], share: float
    ) -> list[tuple[Array, Array]]:
        """Return for each problem all weights, and what they add to the held-out outputs.

        Each region uses the last `share` of its rows.
        """

        def solve(region: int) -> tuple[Array, list[tuple[Array, Array]]]:
            rows = self.regions.members[self.regions.units_of(region)][self.shared.n_units :]
            rows = rows[-int(share * len(rows)) :]
            features, scored = self.shared.features(rows), rows[rows >= self.first_scored]
            kernel = rounded(self.units.take(rows).radial.among_centers(), self.shared.dtype)
            subtract_outer(kernel, features)
            features, results = features.astype(float, copy=False), []
            for problem, base in zip(problems, shared, strict=True):
                residuals = problem.targets[rows] - features @ base.coef
                own = solve_kernel(kernel, Problem(residuals, problem.noise[rows]), SERIAL)
                # What the shared units explain of the region's own is taken off their weights.
                shared_coef = self._whole_coef(base.coef - features.T @ own.coef)
                coef = np.concatenate([shared_coef, own.coef])
                results.append((coef, own.hold_out(len(scored)).outputs))
            return scored - self.first_scored, results

        regions = range(len(self.regions.reaches))
        parts, joined = map_with_blas(self.shared.workers, solve, regions, "Solving"), []
        for at, problem in enumerate(problems):
            added = np.zeros((self.n_scored, problem.targets.shape[1]))
            for region, (rows, results) in enumerate(parts):
                added[rows] += self.scored_shares[rows, region, None] * results[at][1]
            joined.append((np.concatenate([results[at][0] for _, results in parts]), added))
        return joined

    def _may_gain(self, problem: Problem, held: HeldOut, added: Array) -> bool:
        """Tell whether a notable gain lies within two standard errors of the trial's."""
        errors = problem.targets[self.first_scored :] - held.outputs
        noise = problem.noise[self.first_scored :, None]
        before, after = (noise.min() / noise * each**2 for each in (errors, errors - added))
        gains = before - after
        most = gains.mean(axis=0) + 2 * gains.std(axis=0) / np.sqrt(self.n_scored)
        return bool((most > _NOTABLE_GAIN * before.mean(axis=0)).any())

    def solve(self, problems: list[Problem]) -> list[Solution]:
        shared = self.shared.solve(problems)
        held = [each.hold_out(self.n_scored) for each in shared]
        if self.shared.n_rows >= _TRIED_ROWS:
            trial = [added for _, added in self._solve_regions(problems, shared, _TRIAL_SHARE)]
            if not any(map(self._may_gain, problems, held, trial, strict=True)):
                self.layer = HiddenLayer(units=self.shared.units, regions=None)
                return [
                    _solution(self._whole_coef(each.coef), own, 0.0)
                    for each, own in zip(shared, held, strict=True)
                ]
        self.layer = HiddenLayer(units=self.units, regions=self.regions)
        solved = self._solve_regions(problems, shared, 1.0)
        return [
            _solution(coef, own, added) for (coef, added), own in zip(solved, held, strict=True)
        ]


def _solution(coef: Array, held: HeldOut, added: Array | float) -> Solution:
    outputs = held.outputs + added
    return Solution(coef, lambda n_last: HeldOut(outputs[-n_last:], held.variances[-n_last:]))
