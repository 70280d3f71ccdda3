"""The stages of a fit: prepare the examples, learn the space, place, solve, and refine."""

from typing import NamedTuple

import numpy as np

from .._core.block import Array, Block, dense
from .._core.sample import Sample
from .._core.threads import Workers
from ._budget import count_centers, region_rows
from ._centers import place_centers, rule_widths
from ._descent import Refinement, gradient_descent, lbfgs
from ._examples import (
    Examples,
    arrange,
    first_readings,
    is_table_of_counts,
    merge_readings,
    split_counts,
)
from ._geometry import Shape
from ._layer import Head, HiddenLayer
from ._learn import learn_shape
from ._likelihoods import Ridge
from ._plan import Plan
from ._reading import TableMap
from ._region_solver import RegionSolver
from ._regions import N_LANDMARKS, cut_regions
from ._scaling import Scaling, coordinates, fit_scaling
from ._sizing import resize
from ._solvers import (
    KernelSolver,
    LowRankSolver,
    PseudoInverseSolver,
    RidgeSolver,
    Solver,
    precision_for,
)
from ._space import Space
from ._tasks import Outputs, Solvers, Task, Weights
from ._units import Radial, Units

_SHARED_UNITS = 512  # twice as many cost twice the time, and gain under 1% on tables
_FEW_UNITS = 2 * _SHARED_UNITS  # up to here, those would save too little as a draft
_REFINED_UNITS = 128  # L-BFGS gets `max_iter` steps up to this size, and fewer for more units
_CURVE_ROWS = 256


class Network(NamedTuple):
    space: Space
    layer: HiddenLayer
    outputs: Outputs
    alpha: Array  # (n_outputs,)
    learning_curve: Array
    loss_curve: list[float]


def _prepare(
    sample: Sample,
    rows: Block,
    scaling: Scaling,
    task: Task,
    plan: Plan,
    workers: Workers,
) -> Examples:
    if plan.learns and not plan.is_plain_least_squares:
        if sample.is_complete and is_table_of_counts(rows):
            return split_counts(rows, task.deviations(rows))
        # Without the ranks, which would magnify the differences between readings.
        n_ranked, space = len(scaling.space.ranked), scaling.space
        space = space.replace(ranked=space.ranked[:0], caps=space.caps[n_ranked:])
        points = coordinates(space, rows, workers)
        rows = merge_readings(rows, first_readings(points, space.n_smooth, workers))
    return arrange(rows, task.chances(rows))


def _make_units(centers: Array, rows: Block, shape: Shape, plan: Plan, workers: Workers) -> Units:
    n_units, widths = centers.shape[0], shape.width if plan.width is None else plan.width
    if isinstance(widths, str):
        widths = rule_widths(widths, rows, centers, shape.space.caps, workers)
    elif np.ndim(widths) and np.size(widths) != n_units:
        raise ValueError(f"width has {np.size(widths)} values, but there are {n_units} units.")
    return Units(
        centers=centers,
        widths=np.broadcast_to(widths, n_units).astype(float),
        caps=shape.space.caps,
        basis=plan.basis,
        cusp=shape.cusp,
        normalize=plan.normalize,
    )


def _apply_alpha(ridge: Ridge, plan: Plan) -> Ridge:
    """Let a given alpha replace the ridge, and scale that of the logits in proportion."""
    if plan.alpha is not None:
        if plan.alpha.ndim and (len(plan.alpha) != len(ridge.squares) or ridge.logistic):
            raise ValueError(
                f"alpha has {len(plan.alpha)} values: give one, or one for each target."
            )
        logistic = ridge.logistic and ridge.logistic * float(plan.alpha / ridge.squares[0])
        ridge = Ridge(squares=np.broadcast_to(plan.alpha, len(ridge.squares)), logistic=logistic)
    return ridge._replace(logistic=None) if plan.is_plain_least_squares else ridge


def _precision(examples: Examples, ridge: Ridge) -> type:
    least, weights = min(ridge.squares.min(), ridge.logistic or np.inf), examples.rows.weights
    return precision_for(least / weights, region_rows(len(weights)))


def _make_solvers(
    examples: Examples, units: Units, ridge: Ridge, in_regions: bool, workers: Workers
) -> Solvers:
    """Return the solvers for a kernel at every row."""
    points = examples.rows.X
    wants_draft = ridge.logistic is not None and points.shape[0] > _FEW_UNITS
    if not (in_regions or wants_draft):
        exact = KernelSolver(units, workers)
        return Solvers(final=exact, draft=exact)
    draft = LowRankSolver(
        points, units.take(slice(_SHARED_UNITS)), _precision(examples, ridge), workers
    )
    if not in_regions:
        return Solvers(final=KernelSolver(units, workers), draft=draft)
    to_landmarks = Radial(points[:N_LANDMARKS], units.caps)(points, workers)
    regions = cut_regions(to_landmarks, region_rows(points.shape[0]), _SHARED_UNITS, workers)
    final = RegionSolver(draft, units, regions, len(examples.scored_weights))
    return Solvers(final=final, draft=draft)


def _solve_for_any_units(
    task: Task, examples: Examples, units: Units, ridge: Ridge, workers: Workers
) -> Weights:
    solver: Solver = RidgeSolver(examples.rows.X, units, workers)
    if not ridge.squares.all():
        solver = PseudoInverseSolver(examples.rows.X, units, workers)
        ridge = ridge._replace(squares=np.ones(len(ridge.squares)))
    draft = solver
    if ridge.logistic and units.is_kernel and len(units.widths) > _FEW_UNITS:
        few = units.take(slice(None, None, len(units.widths) // _SHARED_UNITS))
        draft = LowRankSolver(examples.rows.X, few, _precision(examples, ridge), workers)
    return task.solve(Solvers(final=solver, draft=draft), examples, ridge)


def _lbfgs_steps(plan: Plan, n_units: int, at_rows: bool) -> int:
    if plan.solver == "lbfgs":
        return plan.max_iter
    is_ours = plan.clusters_itself and plan.width is None
    if plan.solver != "auto" or at_rows or not is_ours:
        return 0
    # Each unit has less to gain among many, and a step costs more.
    return int(plan.max_iter * min(_REFINED_UNITS / n_units, 1) ** 2)


def _refine(
    task: Task,
    examples: Examples,
    units: Units,
    weights: Weights,
    ridge: Ridge,
    plan: Plan,
    n_steps: int,
    workers: Workers,
) -> tuple[Units, Weights, list[float]]:
    rows, units = examples.rows, units.replace(centers=dense(units.centers))
    if plan.solver == "gd":
        steps = plan.learning_rate, plan.max_iter, plan.error_goal
        units, coef, curve = gradient_descent(rows, units, weights.coef, *steps, workers)
        outputs = units(examples.scored.X, workers) @ coef
        return units, task.with_descended(Weights(coef, outputs), examples.scored), curve
    start, row_loss = task.refinable(weights)
    goals = Refinement(
        row_loss=row_loss,
        max_iter=n_steps,
        goal=plan.error_goal,
        early_stopping=plan.early_stopping,
    )
    units, refined, curve = lbfgs(rows, units, start, goals, workers)
    weights = _solve_for_any_units(task, examples, units, ridge._replace(logistic=None), workers)
    return units, task.with_refined(weights, refined), curve


def _squared_error(layer: HiddenLayer, coef: Array, rows: Block) -> float:
    """Return the report's SSE, on a few of the rows."""
    picked: Array | slice = slice(_CURVE_ROWS)
    if layer.regions:  # one region's rows reach few other regions
        picked = layer.regions.members[layer.spans[0]][-_CURVE_ROWS:]
    rows = rows.take(picked)
    errors = Head(layer, coef.T, np.zeros(coef.shape[1]))(rows.X) - rows.targets
    return float(np.average((errors**2).sum(axis=1), weights=rows.weights))


def _fit_to_centers(
    examples: Examples, units: Units, ridge: Ridge, plan: Plan, at_rows: bool, workers: Workers
) -> tuple[Units, Ridge]:
    """Adjust the width and the ridge, unless the units are about what the likelihood assumed."""
    is_dense_cover = at_rows or len(units.widths) > _FEW_UNITS
    if not plan.learns or (plan.width is None and units.is_kernel and is_dense_cover):
        return units, ridge
    widen, stiffen = resize(
        examples.rows, units, ridge.squares, workers, free_width=plan.width is None
    )
    return units.replace(widths=units.widths * widen), ridge._replace(
        squares=ridge.squares * stiffen
    )


def train(sample: Sample, inputs: TableMap, task: Task, plan: Plan, workers: Workers) -> Network:
    """Return the network for a sample of the rows. Call this inside `serial_blas`."""
    task, rows = task.fitted_to(sample.block, plan)
    scaling = fit_scaling(rows, sample.ranges, inputs, plan, workers)
    examples = _prepare(sample, rows, scaling, task, plan, workers)
    n_centers, in_regions = count_centers(plan, examples.n_distinct)

    # Learn the space.
    shape = Shape(space=scaling.space, width=1.0, cusp=0.0)
    ridge = Ridge(squares=np.ones(rows.targets.shape[1]), logistic=None)
    learning_curve = np.zeros(0)
    if plan.learns:
        shape, ridge, learning_curve = learn_shape(examples.rows, scaling, task, plan, workers)
    examples = examples._replace(rows=coordinates(shape.space, examples.rows, workers))

    # Place the units.
    distinct = examples.rows.take(slice(examples.n_distinct))
    at_rows = plan.clusters_itself and n_centers == examples.n_distinct
    centers = (
        distinct.X if at_rows else place_centers(distinct, n_centers, shape.space, plan, workers)
    )
    units = _make_units(centers, distinct, shape, plan, workers)
    units, ridge = _fit_to_centers(examples, units, ridge, plan, at_rows, workers)
    ridge = _apply_alpha(ridge, plan)

    # Solve.
    layer = HiddenLayer(units=units, regions=None)
    has_unit_for_each_row = at_rows and n_centers == len(examples.rows.weights)
    if has_unit_for_each_row and units.is_kernel and ridge.squares.all():
        solvers = _make_solvers(examples, units, ridge, in_regions, workers)
        weights = task.solve(solvers, examples, ridge)
        if isinstance(solvers.final, RegionSolver):
            layer = solvers.final.layer
    else:
        weights = _solve_for_any_units(task, examples, units, ridge, workers)

    # Refine.
    n_steps = _lbfgs_steps(plan, len(units.widths), at_rows)
    if n_steps or plan.solver == "gd":
        units, weights, curve = _refine(
            task, examples, units, weights, ridge, plan, n_steps, workers
        )
        layer = HiddenLayer(units=units, regions=None)
    else:
        curve = [_squared_error(layer, weights.coef, examples.rows)]
    return Network(
        space=shape.space,
        layer=layer,
        outputs=task.outputs(weights, units, examples.scored),
        alpha=np.array(ridge.squares),
        learning_curve=learning_curve,
        loss_curve=curve,
    )
