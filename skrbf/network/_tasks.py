"""All that differs between regression and classification."""

from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from .._core.block import Array, Block
from .._core.draws import waiting_times
from ._calibration import Spread, Term, fit_logits, fit_spread
from ._descent import LogLoss, RowLoss, half_squared_error
from ._examples import Examples
from ._likelihoods import (
    GaussianLikelihood,
    Likelihood,
    Ridge,
    Sites,
    SoftmaxLikelihood,
    centred_logs,
)
from ._plan import Plan
from ._solvers import Problem, Solver
from ._units import Units

_OUTLIER_FACTOR = 3.0
_REWEIGHTINGS = 3
_ABSENT_LOGIT = np.log(1e-12)  # of a declared class that has no row yet


class Solvers(NamedTuple):
    final: Solver
    draft: Solver  # a cheaper one for the same rows, where a rough answer will do


class Weights(NamedTuple):
    """Output weights in the task's own terms."""

    coef: Array  # (n_units, n_outputs) by least squares
    held_out: Array  # (n_scored, n_outputs) its outputs for the scored rows
    logits: Array | None = None  # (n_units, n_classes) a classifier's calibrated weights


class Outputs(NamedTuple):
    """Output weights in the user's terms: the fields of the model of the same names."""

    coef: Array
    intercept: Array
    logit_coef: Array | None = None
    logit_intercept: Array | None = None
    spread: Spread | None = None


class Task(Protocol):
    @property
    def class_totals(self) -> Array | None:
        """Each class's total weight."""

    def encode(self, block: Block) -> Array:
        """Return targets that can be averaged over duplicates."""

    def fitted_to(self, rows: Block, plan: Plan) -> tuple[Self, Block]:
        """Return the task for a sample, and its rows with targets in the task's own terms."""

    def deviations(self, rows: Block) -> Array:
        """Return how far one observation might lie from its row's mean. `rows` are complete."""

    def chances(self, rows: Block) -> Array:
        """Return how much each row deserves a place in a batch."""

    def likelihood(self, rows: Block, kernel: Array, batch: Array) -> Likelihood:
        """Return the likelihood to learn by, given the starting kernel among a batch."""

    def solve(self, solvers: Solvers, examples: Examples, ridge: Ridge) -> Weights:
        """Return the output weights."""

    def refinable(self, weights: Weights) -> tuple[Array, RowLoss]:
        """Return the weights that make the predictions, and their loss."""

    def with_refined(self, weights: Weights, refined: Array) -> Weights:
        """Replace those weights."""

    def with_descended(self, weights: Weights, scored: Block) -> Weights:
        """Complete least-squares weights that did not come from `solve`."""

    def outputs(self, weights: Weights, units: Units, scored: Block) -> Outputs:
        """Return the weights in the user's terms."""


def _clip_outliers(deviations: Array) -> Array:
    """Pull in the few targets that lie several times farther out than any other.

    Those are slips of the pen. A long tail has no such gap, and keeps its mean.
    """
    sizes = np.sort(np.abs(deviations), axis=0)
    n_suspects = len(sizes) // 500 + 1
    if len(sizes) < 20 * n_suspects:
        return deviations
    limits = _OUTLIER_FACTOR * sizes[-1 - n_suspects]
    limits[limits == 0] = np.inf
    return deviations.clip(-limits, limits)


class Regression(NamedTuple):
    """Its own targets are standardised."""

    mean: Any = None
    scale: Any = None
    class_totals: None = None

    def encode(self, block: Block) -> Array:
        return block.targets

    def fitted_to(self, rows: Block, plan: Plan) -> tuple[Regression, Block]:
        middle = np.sort(rows.targets, axis=0)[len(rows.targets) // 2]
        targets = rows.targets - middle
        if not plan.is_plain_least_squares:
            targets = _clip_outliers(targets)
        shift = np.average(targets, axis=0, weights=rows.weights)
        reach = np.abs(targets - shift).max(axis=0).clip(1e-300)  # keeps the squares in range
        variance = np.average(((targets - shift) / reach) ** 2, axis=0, weights=rows.weights)
        within = np.average(rows.variances, axis=0, weights=rows.weights)
        scale = np.hypot(reach * np.sqrt(variance), np.sqrt(within))
        scale[scale == 0] = 1
        rows = rows._replace(
            targets=(targets - shift) / scale, variances=rows.variances / scale / scale
        )
        return Regression(mean=middle + shift, scale=scale), rows

    def deviations(self, rows: Block) -> Array:
        variance = rows.weights @ rows.variances / (rows.weights.sum() - len(rows.weights))
        return np.broadcast_to(np.sqrt(variance), rows.targets.shape)

    def chances(self, rows: Block) -> Array:
        return np.ones(len(rows.weights))

    def likelihood(self, rows: Block, kernel: Array, batch: Array) -> Likelihood:
        return GaussianLikelihood(rows, kernel, batch)

    def solve(self, solvers: Solvers, examples: Examples, ridge: Ridge) -> Weights:
        rows, (ridges, groups) = examples.rows, np.unique(ridge.squares, return_inverse=True)
        problems = [
            Problem(targets=rows.targets[:, groups == group], noise=value / rows.weights)
            for group, value in enumerate(ridges)
        ]
        solutions, order = solvers.final.solve(problems), groups.argsort(kind="stable").argsort()
        held_out = [each.hold_out(len(examples.scored_weights)).outputs for each in solutions]
        coef = np.hstack([each.coef for each in solutions])
        return Weights(coef=coef[:, order], held_out=np.hstack(held_out)[:, order])

    def refinable(self, weights: Weights) -> tuple[Array, RowLoss]:
        return weights.coef, half_squared_error

    def with_refined(self, weights: Weights, refined: Array) -> Weights:
        return weights._replace(coef=refined)

    def with_descended(self, weights: Weights, scored: Block) -> Weights:
        return weights

    def outputs(self, weights: Weights, units: Units, scored: Block) -> Outputs:
        return Outputs(
            coef=(weights.coef * self.scale).T.copy(),
            intercept=self.mean,
            spread=fit_spread(scored, units.caps, scored.targets - weights.held_out, self.scale),
        )


class Classification(NamedTuple):
    """Its own targets are the shares of the classes that have rows."""

    class_totals: Array  # (n_classes,)
    use_priors: bool
    codes: Any = None  # (n_outputs,) the class of each of its own targets

    @property
    def priors(self) -> Array:
        return self.class_totals[self.codes] / self.class_totals.sum()

    @property
    def far_logits(self) -> Array:
        return np.log(self.priors) * self.use_priors

    def encode(self, block: Block) -> Array:
        return (block.codes[:, None] == np.arange(len(self.class_totals))).astype(float)

    def fitted_to(self, rows: Block, plan: Plan) -> tuple[Classification, Block]:
        # Classes go by first appearance, so that their names cannot affect the rounding.
        codes = np.lexsort([self.class_totals, (rows.targets > 0).argmax(axis=0)])
        codes = codes[self.class_totals[codes] > 0]
        return self._replace(codes=codes), rows._replace(
            targets=np.ascontiguousarray(rows.targets[:, codes])
        )

    def deviations(self, rows: Block) -> Array:
        # With random signs, these have the covariance of one draw from the shares.
        times = waiting_times(rows.targets.size, seed=2).reshape(rows.targets.shape)
        signed = np.sqrt(rows.targets) * np.where(times > np.log(2), 1, -1)
        return signed - rows.targets * signed.sum(axis=1, keepdims=True)

    def chances(self, rows: Block) -> Array:
        """Rare classes tell the most, but equal shares would starve the common ones."""
        shares = rows.targets.clip(0)
        return shares @ (shares.sum(axis=0) + 1e-9) ** -0.5

    def likelihood(self, rows: Block, kernel: Array, batch: Array) -> Likelihood:
        return SoftmaxLikelihood(rows, self.priors)

    def _logistic_problem(self, solver: Solver, rows: Block, ridge: float) -> Problem:
        """Return the least-squares problem whose solution is that of the log loss."""
        base = centred_logs(self.priors)

        def pose(sites: Sites) -> Problem:
            return Problem(
                targets=sites.logits - base, noise=ridge / (sites.precisions * rows.weights)
            )

        problem = pose(Sites.first(rows.targets, base))
        for _ in range(_REWEIGHTINGS):
            held = solver.solve([problem])[0].hold_out(len(rows.weights))
            problem = pose(Sites.of(rows.targets, held.outputs + base, held.variances / ridge))
        return problem

    def solve(self, solvers: Solvers, examples: Examples, ridge: Ridge) -> Weights:
        """Solve under both losses, and blend them.

        The log loss is right in the tails and on noisy labels. Least squares separates many clean
        classes better. Its outputs add up to about 1 near the data and to 0 far from it.
        """
        rows, scored = examples.rows, examples.scored
        problems = [Problem(targets=rows.targets, noise=ridge.squares[0] / rows.weights)]
        if ridge.logistic is not None:
            problems.append(self._logistic_problem(solvers.draft, rows, ridge.logistic))
        squares, *logistic = solvers.final.solve(problems)
        weights = Weights(coef=squares.coef, held_out=squares.hold_out(len(scored.weights)).outputs)
        if not logistic:
            return self.with_descended(weights, scored)
        presence, near = (
            weights.held_out.sum(axis=1, keepdims=True),
            np.log(self.priors) - self.far_logits,
        )
        terms = [
            Term(held_out=logistic[0].hold_out(len(presence)).outputs, usual=1.0, doubt=0.5),
            Term(held_out=weights.held_out - presence * self.priors, usual=0.0, doubt=4.0),
        ]
        factors, biases = fit_logits(
            terms, self.far_logits + presence * near, presence, scored, bias_doubt=1.0
        )
        by_presence = weights.coef.sum(axis=1, keepdims=True) * (
            near + biases - factors[1] * self.priors
        )
        return weights._replace(
            logits=factors[0] * logistic[0].coef + factors[1] * weights.coef + by_presence
        )

    def refinable(self, weights: Weights) -> tuple[Array, RowLoss]:
        assert weights.logits is not None
        return weights.logits, LogLoss(self.far_logits)

    def with_refined(self, weights: Weights, refined: Array) -> Weights:
        return weights._replace(logits=refined)

    def with_descended(self, weights: Weights, scored: Block) -> Weights:
        """One temperature, so that near the data the largest output still wins."""
        presence = weights.held_out.sum(axis=1, keepdims=True)
        terms = [Term(held_out=weights.held_out, usual=3.0, doubt=10.0)]
        (factor,), _ = fit_logits(
            terms, (1 - presence) * self.far_logits, presence, scored, bias_doubt=0.0
        )
        by_presence = weights.coef.sum(axis=1, keepdims=True) * self.far_logits
        return weights._replace(logits=factor * weights.coef - by_presence)

    def outputs(self, weights: Weights, units: Units, scored: Block) -> Outputs:
        assert weights.logits is not None
        n_classes = len(self.class_totals)
        coef, logit_coef = np.zeros((2, n_classes, len(weights.coef)))
        coef[self.codes], logit_coef[self.codes] = weights.coef.T, weights.logits.T
        logit_intercept = np.full(n_classes, _ABSENT_LOGIT)
        logit_intercept[self.codes] = self.far_logits
        return Outputs(
            coef=coef,
            intercept=np.zeros(n_classes),
            logit_coef=logit_coef,
            logit_intercept=logit_intercept,
        )
