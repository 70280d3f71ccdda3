"""The stages of a fit, from rows to a network."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._core.block import Array, Block, dense
from .._core.limits import serial_blas
from .._core.threads import Workers
from ._centers import class_members, place_centers, rule_widths
from ._descent import LogLoss, Refinement, RowLoss, gradient_descent, half_squared_error, lbfgs
from ._examples import Examples
from ._lattice import Choice, search
from ._losses import logit_weights, squared_loss
from ._metric import START_ALPHA
from ._repeats import memorising_alpha
from ._solve import Problem, dot, kernel_ridge, pseudo_inverse, ridge
from ._space import Space
from ._units import HiddenLayer, Units

SMALL_NETWORK = 128  # up to this many units are refined by L-BFGS

_SMALL_WIDTH = 0.5  # their starting width, in typical distances
_LOCAL_WIDTH = 0.25
_CLASSIFICATION_DECAY = 0.03
_REGRESSION_DECAY = 1.0
_SCORED_ROWS = 1000
_DIRECT_SEARCH_ROWS = 2000
_GRAM_OPERATIONS = 2e12  # rows times units squared: 10 to 25 seconds on two cores
_MIN_AUTO_UNITS = 1000
_CENTER_ITEMS = 2**25  # centres are dense, so very wide data gets fewer


class Recipe(NamedTuple):
    """The estimator's parameters, checked. None leaves a choice to the data."""

    n_centers: int | None
    max_centers: int
    per_class: bool
    linkage: str
    clusterer: Any
    centers: Array | None
    scaling: str | None
    metric: str
    basis: str | None
    width: Any
    normalize: bool
    alpha: float | None
    solver: str | None
    learning_rate: float
    max_iter: int
    error_goal: float
    early_stopping: bool
    use_priors: bool


class Network(NamedTuple):
    space: Space
    units: Units
    alpha: float
    coef: Array  # (n_units, n_outputs)
    intercept: Array
    logits: tuple[Array, Array] | None  # a classifier's calibrated weights and intercept
    loss_curve: list[float]


class Trainer:
    """Places the units, chooses what the recipe leaves open, solves, and refines."""

    def __init__(self, examples: Examples, recipe: Recipe, workers: Workers) -> None:
        self.examples, self.recipe, self.workers = examples, recipe, workers
        self.is_regression = examples.targets.codes is None

    def _count_units(self) -> int:
        if self.recipe.n_centers is not None:
            return self.recipe.n_centers
        affordable = max(math.sqrt(_GRAM_OPERATIONS / self.examples.n_distinct), _MIN_AUTO_UNITS)
        storable = _CENTER_ITEMS // self.examples.rows.table.n_features + 1
        return int(min(self.recipe.max_centers, affordable, storable))

    def _place(self) -> tuple[Array, bool]:
        """Return the centres, and whether they are simply all the rows."""
        recipe, rows, n_units = self.recipe, self.examples.rows, self._count_units()
        if recipe.centers is not None:
            return self.examples.space.transform(recipe.centers), False
        n_rows = rows.table.n_rows
        if recipe.clusterer is None and n_units >= n_rows:
            return dense(rows.X), self.examples.is_complete
        groups = class_members(rows) if recipe.per_class else []
        if not groups or (recipe.clusterer is None and len(groups) > n_units):
            groups = [np.arange(n_rows)]
        elif n_units > SMALL_NETWORK and n_rows >= max(n_units, 2 * _SCORED_ROWS) + _SCORED_ROWS:
            # Centres that have seen a row's label would flatter its leave-one-out output.
            unseen = [group[group >= _SCORED_ROWS] for group in groups]
            groups = [a if 2 * len(a) > len(b) else b for a, b in zip(unseen, groups, strict=True)]
        method = recipe.linkage, recipe.clusterer
        return place_centers(rows, groups, n_units, *method, self.workers), False

    def _given_widths(self, centers: Array) -> Array | None:
        width, examples = self.recipe.width, self.examples
        if width is None:
            return None
        if isinstance(width, str):
            return rule_widths(width, examples.rows, centers, examples.radius, self.workers)
        if np.ndim(width) and len(width) != len(centers):
            raise ValueError(f"width has {len(width)} values, but there are {len(centers)} units.")
        return np.broadcast_to(width, len(centers)).astype(float)

    def _choose(self, centers: Array, solver: str | None) -> tuple[Units, float]:
        """Return the units and the ridge."""
        recipe, examples, given = self.recipe, self.examples, self._given_widths(centers)
        n_units, n_rows = len(centers), examples.n_distinct

        def units_for(choice: Choice, points: Array) -> Units:
            widths = choice.width * examples.radius if given is None else given
            return Units(points, np.resize(widths, len(points)), choice.basis, recipe.normalize)

        start = Choice(recipe.basis or "gaussian", _SMALL_WIDTH, START_ALPHA)
        if solver == "lbfgs" and n_units <= SMALL_NETWORK:  # it finds its own widths
            return units_for(start, centers), start.alpha if recipe.alpha is None else recipe.alpha

        # A large network behaves like a smaller one with a unit at each of its rows.
        is_large = n_units > SMALL_NETWORK or n_units >= n_rows
        by_proxy = is_large and units_for(start, centers).is_kernel
        size = min(examples.search_size, 2 * n_units) if by_proxy else _DIRECT_SEARCH_ROWS
        rows = examples.head.take(slice(-size, None))
        points = dense(rows.X) if by_proxy else centers

        def loss(choice: Choice) -> float:
            units = units_for(choice, points)
            if by_proxy:
                outputs = kernel_ridge(rows, units, choice.alpha, size, self.workers)[1]
            else:
                outputs = ridge(Problem.on(rows), units, choice.alpha, rows, self.workers)[1]
            return examples.loss(outputs, rows)

        bases = ["exponential", "gaussian"]
        if by_proxy and 2 * n_units < n_rows:  # so few cannot imitate a cusp at every row
            bases = ["gaussian"]
        choice = search(
            loss,
            [recipe.basis] if recipe.basis else bases,
            free_width=given is None,
            alpha=recipe.alpha,
            is_regression=self.is_regression,
        )
        alpha = choice.alpha
        if recipe.alpha is None and not self.is_regression:  # more rows need less ridge
            alpha *= math.sqrt(rows.table.n_rows / n_rows)
        return units_for(choice, centers), alpha

    def _local_units(self, units: Units) -> Units:
        """Return units that can follow each row, as far as the recipe allows."""
        if self.recipe.width is not None:
            return units
        widths = np.full(len(units.widths), _LOCAL_WIDTH * self.examples.radius)
        return units._replace(widths=widths, basis=self.recipe.basis or "exponential")

    def _solve(self, units: Units, alpha: float, at_rows: bool) -> tuple[Array, Block, Array]:
        """Return the weights, and some rows with their outputs, held out if possible."""
        problem, rows, head = self.examples[:3]
        scored = head.take(slice(_SCORED_ROWS))
        if alpha == 0:
            coef = pseudo_inverse(problem, units, self.workers)
            return coef, scored, self._outputs(scored, units, coef)
        if at_rows and units.is_kernel:
            coef, outputs = kernel_ridge(rows, units, alpha, _SCORED_ROWS, self.workers)
            return coef, rows.take(slice(-_SCORED_ROWS, None)), outputs
        coef, outputs = ridge(problem, units, alpha, scored, self.workers)
        return coef, scored, outputs

    def _outputs(self, rows: Block, units: Units, coef: Array) -> Array:
        return dot(HiddenLayer(units)(rows.table, self.workers), coef)

    def _lbfgs(
        self, units: Units, coef: Array, row_loss: RowLoss
    ) -> tuple[Units, Array, list[float]]:
        recipe = self.recipe
        decay = _REGRESSION_DECAY if self.is_regression else _CLASSIFICATION_DECAY
        plan = Refinement(
            row_loss,
            decay if recipe.alpha is None else recipe.alpha,
            self.examples.radius,
            recipe.max_iter,
            recipe.error_goal,
            recipe.early_stopping,
        )
        with serial_blas():  # its products are too small to share
            return lbfgs(self.examples.rows, units, coef, plan, self.workers)

    def train(self) -> Network:
        recipe, examples, targets = self.recipe, self.examples, self.examples.targets
        centers, at_rows = self._place()
        solver, curve, logits = recipe.solver, None, None
        if solver == "auto":
            is_ours = all(v is None for v in (recipe.centers, recipe.clusterer, recipe.width))
            solver = "lbfgs" if is_ours and not at_rows and len(centers) <= SMALL_NETWORK else None
        units, alpha = self._choose(centers, solver)
        coef, scored, outputs = self._solve(units, alpha, at_rows)
        optimism, n_observed = examples.optimism, float(len(outputs))
        light_alpha = memorising_alpha(examples.noise, outputs, scored) if solver is None else None
        if light_alpha is not None:
            units = self._local_units(units)
            alpha = light_alpha if recipe.alpha is None else alpha
            coef = self._solve(units, alpha, at_rows)[0]
            outputs, optimism = self._outputs(scored, units, coef), 1.0
            n_observed = examples.total_weight
        if solver == "gd":
            steps = recipe.learning_rate, recipe.max_iter, recipe.error_goal
            with serial_blas():
                units, coef, curve = gradient_descent(
                    examples.rows, units, coef, *steps, self.workers
                )
            outputs = self._outputs(scored, units, coef)

        if not self.is_regression:
            priors = targets.class_totals / targets.class_totals.sum()
            log_priors = np.log(priors.clip(1e-12)) * recipe.use_priors
            weights = logit_weights(coef, outputs, scored, log_priors, optimism, n_observed)
            if solver == "lbfgs":
                units, weights, curve = self._lbfgs(units, weights, LogLoss(log_priors))
                weights, coef = weights / optimism, self._solve(units, alpha, False)[0]
            logits = targets.restore(weights), targets.restore(log_priors)
        elif solver == "lbfgs":
            units, coef, curve = self._lbfgs(units, coef, half_squared_error)

        curve = curve or [squared_loss(self._outputs(scored, units, coef), scored)]
        intercept = targets.mean + np.zeros(coef.shape[1])
        return Network(
            examples.space, units, alpha, targets.restore(coef), intercept, logits, curve
        )
