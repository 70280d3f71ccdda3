"""From held-out outputs to class probabilities, and to the spread of a new observation."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import ndtri

from .._core.block import Array, Block, Matrix, as_matrix, as_table
from .._core.pairwise import Pairwise
from .._core.record import Record, floats
from .._core.threads import SERIAL
from .._kernels.pairwise import PRODUCT
from ._solvers import Problem, RidgeSolver
from ._space import UNCAPPED
from ._units import Radial, Units, softmax, typical_distance

_SPREAD_UNITS = 128
_SPREAD_WIDTH = 0.7  # in typical distances
_SPREAD_RIDGE = 3.0  # the logarithm of one error is a very noisy sign of the spread
_SPREAD_FLOOR = 0.1  # of the mean error, added before the logarithm
_LEAST_DEVIATION = 1e-9  # of a coordinate; less may be rounding
_POWERS = np.linspace(0, 2, 41)
_COVERAGE = 0.9
_MIN_DRAWS = 512  # simulated observations, which place that quantile to about a point


class Term(NamedTuple):
    """Something to add to the logits, and a Gaussian prior on its factor."""

    held_out: Array  # (n_scored, n_classes)
    usual: float
    doubt: float


def fit_logits(
    terms: list[Term], base: Array, presence: Array, scored: Block, bias_doubt: float
) -> tuple[Array, Array]:
    """Return the terms' factors and the classes' biases that give the least log loss.

    The logits are ``base + sum(factors * terms) + presence * biases``. `presence` (n_scored, 1) is
    about 1 near the data. `bias_doubt` is the deviation of the biases' prior, and may be 0.
    """
    outputs, n_terms = np.array([term.held_out for term in terms]), len(terms)
    usual = np.append([term.usual for term in terms], np.zeros(base.shape[1]))
    doubts = np.append([term.doubt for term in terms], np.full(base.shape[1], bias_doubt))

    def objective(scores: Array) -> tuple[float, Array]:
        factors, biases = np.split(usual + doubts * scores, [n_terms])
        shares = softmax(base + np.tensordot(factors, outputs, 1) + presence * biases)
        errors = (shares - scored.targets) * scored.weights[:, None]
        loss = -scored.weights @ np.einsum("ij,ij->i", scored.targets, np.log(shares + 1e-300))
        slopes = np.append(np.tensordot(outputs, errors, 2), presence[:, 0] @ errors)
        return loss + scores @ scores / 2, slopes * doubts + scores

    # No factor may turn a term around, or silence the only one.
    bounds = [(-0.99 * term.usual / term.doubt, None) for term in terms] + [
        (None, None)
    ] * base.shape[1]
    options = {"ftol": 1e-12, "gtol": 1e-6}
    best = minimize(
        objective, np.zeros(len(usual)), jac=True, bounds=bounds, method="L-BFGS-B", options=options
    ).x
    factors, biases = np.split(usual + doubts * best, [n_terms])
    return factors, biases


class SpreadTerm(Record):
    """A small network for the logarithm of the spread, in coordinates of its own."""

    stretch: Array = floats("n_coordinates")  # multiplies the network's coordinates
    units: Units
    coef: Array = floats("n_outputs", "n_spread_units")

    @functools.cached_property
    def _product(self) -> Pairwise:
        return Pairwise(self.coef, PRODUCT)

    def __call__(self, points: Matrix) -> Array:
        return self._product(as_table(self.units(as_matrix(points * self.stretch))))

    def check(self) -> None:
        if self.units.centers.shape != (self.coef.shape[1], len(self.stretch)):
            raise ValueError("the spread has other units")


class Spread(Record):
    """The deviation of a new observation.

    Beyond the reach of the training rows it rises to that of the targets themselves.
    """

    # The first is in the network's space, since the spread tends to follow the mean. In the second
    # all columns count alike, for those that change the spread alone.
    terms: tuple[SpreadTerm, ...]
    intercept: Array = floats("n_outputs")
    far: Array = floats("n_outputs")
    reach: float  # the largest `_remoteness` of a training row

    def __call__(self, points: Matrix) -> Array:
        """Return (n_rows, n_outputs)."""
        near = np.exp(sum(term(points) for term in self.terms) + self.intercept)
        # From 0 at the reach to 1 at twice the distance.
        excess = _remoteness(self.terms[0].units, points) / self.reach - 1
        return np.maximum(near, excess.clip(0, 3)[:, None] / 3 * self.far)

    def check(self) -> None:
        if {len(term.coef) for term in self.terms} != {len(self.far)}:
            raise ValueError("the spread has other outputs")


def _remoteness(units: Units, points: Matrix) -> Array:
    """Return the squared distance to the second nearest centre: the nearest may be the row."""
    squares, rank = Radial(units.centers, units.caps)(points), min(len(units.widths) - 1, 1)
    return np.partition(squares, rank, axis=1)[:, rank]


def _fit_term(points: Matrix, stretch: Array, caps: Array, logs: Array) -> tuple[SpreadTerm, Array]:
    """Return the term that fits `logs`, and its held-out outputs."""
    points, n_rows = as_matrix(points * stretch), len(logs)
    centers = points[:: -(-n_rows // _SPREAD_UNITS)].copy()
    width = _SPREAD_WIDTH * typical_distance(Block.of(centers), caps)
    widths = np.full(centers.shape[0], width)
    units = Units(
        centers=centers, widths=widths, caps=caps, basis="gaussian", cusp=0.0, normalize=False
    )
    problem = Problem(targets=logs - logs.mean(axis=0), noise=np.full(n_rows, _SPREAD_RIDGE))
    (solution,) = RidgeSolver(points, units, SERIAL).solve([problem])
    term = SpreadTerm(stretch=stretch, units=units, coef=solution.coef.T.copy())
    return term, solution.hold_out(n_rows).outputs


def _evening(points: Matrix, caps: Array) -> tuple[Array, Array]:
    """Return the stretch and the caps that undo the coordinates' learned weights."""
    stretch, is_level = np.ones(points.shape[1]), caps < UNCAPPED
    if not sparse.issparse(points):  # wide sparse columns share one weight already
        n_numbers = len(stretch) - np.count_nonzero(is_level)
        deviations = points[:, :n_numbers].std(axis=0)
        np.divide(1, deviations, out=stretch[:n_numbers], where=deviations > _LEAST_DEVIATION)
    return stretch, np.where(is_level, 2.0, caps)


def _best_powers(logs: Array, sizes: Array) -> Array:
    """Return for each output the factor on `logs` under which the errors' `sizes` are likeliest.

    The ridge and the floor flatten the fitted logarithms. The errors are taken to be Laplacian.
    """
    logs = logs - logs.mean(axis=0)
    losses = [(sizes * np.exp(-power * logs)).mean(axis=0) for power in _POWERS]
    return _POWERS[np.argmin(losses, axis=0)]


def fit_spread(scored: Block, caps: Array, errors: Array, scale: Array) -> Spread:
    """Fit the spread so that 90% of held-out `errors` lie within 1.645 times it.

    `scale` (n_outputs,) is the targets' deviation, in which the errors are given.
    """
    # Those are errors of means over duplicates. One observation also strays from its mean.
    points, n_rows = scored.X, len(errors)
    n_draws = -(-_MIN_DRAWS // n_rows)
    strays = np.random.default_rng(0).standard_normal((n_draws, *errors.shape))
    sizes = np.abs(errors + strays * np.sqrt(scored.variances))
    logs = np.log(sizes + _SPREAD_FLOOR * sizes.mean(axis=(0, 1)) + 1e-30).mean(axis=0)
    learned, held_out = _fit_term(points, np.ones(points.shape[1]), caps, logs)
    even, rest = _fit_term(points, *_evening(points, caps), logs - held_out)
    held_out += rest
    powers = _best_powers(held_out, sizes.mean(axis=0))
    ratios = np.concatenate(sizes / np.exp(powers * held_out))
    n_observed = len(ratios) if scored.variances.any() else n_rows
    level = min(_COVERAGE * (1 + 1 / n_observed), 1)  # a new row is one more among these
    weights = np.tile(scored.weights, n_draws)
    edge = np.quantile(ratios, level, axis=0, weights=weights, method="inverted_cdf")
    return Spread(
        terms=tuple(term.replace(coef=term.coef * powers[:, None]) for term in (learned, even)),
        intercept=np.log(edge / ndtri((1 + _COVERAGE) / 2) + 1e-30) + np.log(scale),
        far=scale,
        reach=float(_remoteness(learned.units, points).max()) or 1.0,
    )
