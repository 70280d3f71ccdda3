"""Fit the width and the ridge to units that are not simply one kernel at every row.

The likelihood describes a unit at every row. Fewer units must be wider to cover the space, and
given widths or normalising call for another ridge. So both climb a lattice of held-out errors.
"""

import functools

import numpy as np

from .._core.block import Array, Block
from .._core.threads import Workers
from ._solvers import Problem, RidgeSolver
from ._units import Units

_MAX_UNITS = 512  # a larger network behaves like a share of its units on a share of its rows
_MAX_ROWS = 4096
_WIDTH_STEP, _RIDGE_STEP = 2.0, 10.0
_MAX_MOVES = 8
_WORTH_A_MOVE = 0.995


def resize(
    rows: Block, units: Units, ridges: Array, workers: Workers, *, free_width: bool
) -> tuple[float, float]:
    """Return the best factors for the widths and for the `ridges` of the outputs."""
    rows = rows.take(slice(-_MAX_ROWS, None))
    units = units.take(slice(None, None, -(-len(units.widths) // _MAX_UNITS)))
    ridge = np.exp(np.log(ridges).mean())

    @functools.cache
    def solver(i: int) -> RidgeSolver:
        return RidgeSolver(rows.X, units.replace(widths=units.widths * _WIDTH_STEP**i), workers)

    @functools.cache
    def loss(place: tuple[int, int]) -> float:
        problem = Problem(
            targets=rows.targets, noise=ridge * _RIDGE_STEP ** place[1] / rows.weights
        )
        outputs = solver(place[0]).solve([problem])[0].hold_out(len(rows.weights)).outputs
        return float(rows.weights @ ((outputs - rows.targets) ** 2).sum(axis=1))

    # Wider units need a smaller ridge to fit as closely.
    moves = [(1, -1), (1, 0), (-1, 0)] * free_width + [(0, -1), (0, 1)]
    place = 0, 0
    for _ in range(_MAX_MOVES):
        nearby = ((place[0] + i, place[1] + j) for i, j in moves)
        better = next((each for each in nearby if loss(each) < _WORTH_A_MOVE * loss(place)), None)
        if better is None:
            break
        place = better
    return _WIDTH_STEP ** place[0], _RIDGE_STEP ** place[1]
