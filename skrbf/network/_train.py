"""The stages of a fit, from rows to a network."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._core.block import Array, Block, dense
from .._core.sample import Sample, draw_sample
from .._core.source import Source
from .._core.threads import SERIAL, Workers
from ._centers import class_members, place_centers, rule_widths
from ._descent import LogLoss, Refinement, gradient_descent, half_squared_error, lbfgs
from ._losses import calibrated_log_loss, logit_weights, squared_loss
from ._metric import START_ALPHA, choose_space, typical_distance
from ._search import Choice, search
from ._solve import Problem, dot, kernel_ridge, pseudo_inverse, ridge
from ._space import Space, candidate_spaces
from ._units import HiddenLayer, Units

_SAMPLE_ROWS = 40_000
_SAMPLE_ITEMS = 2**25
_HEAD_ROWS = 5000  # within the uniform part of the sample
_SEARCH_ROWS = (700, 2000)  # an eighth of the rows, within these bounds
_SCORED_ROWS = 1000
_SMALL_NETWORK = 128  # up to this many units are refined by L-BFGS
_SMALL_WIDTH = 0.5  # their starting width, in typical distances
_DECAY = {"classification": 0.03, "regression": 1.0}
_GRAM_OPERATIONS = 2e12  # rows times units squared: about ten seconds on two cores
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


class Targets(NamedTuple):
    """Turns `y` into one-hot rows, or into standardised values."""

    class_totals: Array | None
    mean: Any = 0.0
    spread: Any = 1.0

    def __call__(self, y: Array) -> Array:
        if self.class_totals is None:
            return (y - self.mean) / self.spread
        return (y[:, None] == np.arange(len(self.class_totals))).astype(float)


class _Prepare(NamedTuple):
    """Brings raw rows into the terms of the sample."""

    space: Space
    targets: Targets
    weight_unit: float

    def __call__(self, block: Block) -> Block:
        X, weights = self.space.transform(block.X), block.weights / self.weight_unit
        return Block.of(X, weights, self.targets(block.y))


def sample_rows(source: Source, targets: Targets, recipe: Recipe, workers: Workers) -> Sample:
    row_size = 1 if source.is_sparse else source.n_features
    size = max(
        min(_SAMPLE_ROWS, _SAMPLE_ITEMS // row_size),
        3 * _HEAD_ROWS,
        2 * (recipe.n_centers or recipe.max_centers),
    )
    return draw_sample(source, size, workers, targets, targets.class_totals)


class Trainer:
    """One fit. Choices are made on the sample's first rows; weights are solved on all."""

    def __init__(
        self,
        source: Source,
        sample: Sample,
        targets: Targets,
        recipe: Recipe,
        unit: float,
        workers: Workers,
    ) -> None:
        self.recipe, self.workers, self.sample = recipe, workers, sample
        self.is_regression = targets.class_totals is None
        self.loss = squared_loss if self.is_regression else calibrated_log_loss
        block = sample.block
        if self.is_regression:
            mean = np.average(block.y, axis=0, weights=block.weights)
            scale = np.abs(block.y - mean).max(axis=0).clip(1e-300)
            variance = np.average(((block.y - mean) / scale) ** 2, axis=0, weights=block.weights)
            targets = Targets(None, mean, np.where(variance > 0, scale * np.sqrt(variance), 1))
            block = block._replace(y=targets(block.y))
        self.targets = targets

        # The head has its rows' own weights. In the sample they stand for the others too.
        head = block.take(slice(_HEAD_ROWS))
        own_weights = head.weights * sample.chances[:_HEAD_ROWS]
        weight_unit = float(np.median(own_weights))
        head = head._replace(weights=own_weights / weight_unit)
        size = min(max(int(sample.n_distinct) // 8, _SEARCH_ROWS[0]), _SEARCH_ROWS[1])
        self.search_size = min(size, len(head.y), _CENTER_ITEMS // 2 // source.n_features + 2)
        spaces = candidate_spaces(sample, head, recipe.scaling, unit)
        self.space, self.optimism = choose_space(
            spaces, recipe.metric, head, self.search_size, self.loss, workers
        )
        self.head = self.space.transform_block(head)
        self.rows = self.space.transform_block(block._replace(weights=block.weights / weight_unit))
        self.radius = typical_distance(self.head)
        self.problem = Problem.on(self.rows)
        if not sample.is_complete:
            prepare = _Prepare(self.space, targets, weight_unit)
            self.problem = Problem(source, prepare, block.y.shape[1])

    def _count_units(self) -> int:
        if self.recipe.n_centers is not None:
            return self.recipe.n_centers
        affordable = max(math.sqrt(_GRAM_OPERATIONS / self.sample.n_distinct), _MIN_AUTO_UNITS)
        storable = _CENTER_ITEMS // self.rows.table.n_features + 1
        return int(min(self.recipe.max_centers, affordable, storable))

    def _place(self) -> tuple[Array, bool]:
        """Return the centres, and whether they are simply all the rows."""
        recipe, rows, n_units = self.recipe, self.rows, self._count_units()
        if recipe.centers is not None:
            return self.space.transform(recipe.centers), False
        n_rows = rows.table.n_rows
        if recipe.clusterer is None and n_units >= n_rows:
            return dense(rows.X), self.sample.is_complete
        groups = class_members(rows) if recipe.per_class else []
        if not groups or (recipe.clusterer is None and len(groups) > n_units):
            groups = [np.arange(n_rows)]
        elif n_units > _SMALL_NETWORK and n_rows >= n_units + _SCORED_ROWS:
            # Centres that have seen a row's label would flatter its leave-one-out output.
            groups = [g[g >= _SCORED_ROWS] if g[len(g) // 2] >= _SCORED_ROWS else g for g in groups]
        return place_centers(
            rows, groups, n_units, recipe.linkage, recipe.clusterer, self.workers
        ), False

    def _given_widths(self, centers: Array) -> Array | None:
        width = self.recipe.width
        if width is None:
            return None
        if isinstance(width, str):
            return rule_widths(width, self.rows, centers, self.radius, self.workers)
        if np.ndim(width) and len(width) != len(centers):
            raise ValueError(f"width has {len(width)} values, but there are {len(centers)} units.")
        return np.broadcast_to(width, len(centers)).astype(float)

    def _choose(self, centers: Array, solver: str | None) -> tuple[Units, float]:
        """Return the units and the ridge, choosing whatever the recipe leaves open."""
        recipe, given, n_rows = (self.recipe, self._given_widths(centers), self.sample.n_distinct)

        def units_for(choice: Choice, points: Array) -> Units:
            widths = np.full(len(points), choice.width * self.radius) if given is None else given
            return Units(points, np.resize(widths, len(points)), choice.basis, recipe.normalize)

        start = Choice(recipe.basis or "gaussian", _SMALL_WIDTH, START_ALPHA)
        if solver == "lbfgs" and len(centers) <= _SMALL_NETWORK:  # it finds its own widths
            return units_for(start, centers), start.alpha if recipe.alpha is None else recipe.alpha

        # A large network behaves like a smaller one with a unit at each of its rows.
        by_proxy = units_for(start, centers).is_kernel and len(centers) >= min(
            _SMALL_NETWORK + 1, n_rows
        )
        size = min(self.search_size, 2 * len(centers)) if by_proxy else _SEARCH_ROWS[1]
        rows = self.head.take(slice(-size, None))
        points = dense(rows.X) if by_proxy else centers

        def loss(choice: Choice) -> float:
            units = units_for(choice, points)
            if by_proxy:
                outputs = kernel_ridge(rows, units, choice.alpha, size, self.workers)[1]
            else:
                outputs = ridge(Problem.on(rows), units, choice.alpha, rows, self.workers)[1]
            return self.loss(outputs, rows)

        # A minority of centres cannot imitate the exponential's cusp at every row.
        bases = ["exponential"] * (not by_proxy or 2 * len(centers) >= n_rows) + ["gaussian"]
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

    def _solve(self, units: Units, alpha: float, at_rows: bool) -> tuple[Array, Block, Array]:
        """Return the weights, and some rows with their outputs, held out if possible."""
        scored = self.head.take(slice(_SCORED_ROWS))
        if alpha == 0:
            coef = pseudo_inverse(self.problem, units, self.workers)
            return coef, scored, self._outputs(scored, units, coef)
        if at_rows and units.is_kernel:
            coef, outputs = kernel_ridge(self.rows, units, alpha, _SCORED_ROWS, self.workers)
            return coef, self.rows.take(slice(-_SCORED_ROWS, None)), outputs
        coef, outputs = ridge(self.problem, units, alpha, scored, self.workers)
        return coef, scored, outputs

    def _outputs(self, rows: Block, units: Units, coef: Array) -> Array:
        return dot(HiddenLayer(units)(rows.table, self.workers), coef)

    def _lbfgs(self, units: Units, coef: Array, row_loss: Any) -> tuple[Units, Array, list[float]]:
        recipe = self.recipe
        decay = _DECAY["regression" if self.is_regression else "classification"]
        plan = Refinement(
            row_loss,
            decay if recipe.alpha is None else recipe.alpha,
            self.radius,
            recipe.max_iter,
            recipe.error_goal,
            recipe.early_stopping,
        )
        with SERIAL.blas():  # its products are too small to share
            return lbfgs(self.rows, units, coef, plan, self.workers)

    def train(self) -> Network:
        recipe, solver, curve = self.recipe, self.recipe.solver, None
        centers, at_rows = self._place()
        if solver == "auto":
            is_ours = recipe.centers is None and recipe.clusterer is None and recipe.width is None
            solver = "lbfgs" if is_ours and not at_rows and len(centers) <= _SMALL_NETWORK else None
        units, alpha = self._choose(centers, solver)
        coef, scored, outputs = self._solve(units, alpha, at_rows)
        if solver == "gd":
            steps = recipe.learning_rate, recipe.max_iter, recipe.error_goal
            with SERIAL.blas():
                units, coef, curve = gradient_descent(self.rows, units, coef, *steps, self.workers)
            outputs = self._outputs(scored, units, coef)

        totals, logits = self.targets.class_totals, None
        if totals is not None:
            log_priors = np.log((totals / totals.sum()).clip(1e-12)) * recipe.use_priors
            weights = logit_weights(coef, outputs, scored, log_priors, self.optimism)
            if solver == "lbfgs":
                units, weights, curve = self._lbfgs(units, weights, LogLoss(log_priors))
                weights, coef = (weights / self.optimism, self._solve(units, alpha, False)[0])
            logits = weights, log_priors
        elif solver == "lbfgs":
            units, coef, curve = self._lbfgs(units, coef, half_squared_error)

        curve = curve or [squared_loss(self._outputs(scored, units, coef), scored)]
        intercept = self.targets.mean + np.zeros(coef.shape[1])
        return Network(
            self.space, units, alpha, coef * self.targets.spread, intercept, logits, curve
        )
