"""Find where in each column the targets jump, so that the ranks can jump there too.

Radial units need many rows to imitate a sharp threshold, such as a legal limit or a clinical
cut-off, or a single value that acts as a label, such as a tariff or a code. Only jumps with strong
evidence are kept: the others would be fitted to noise, and then look good to the likelihood too.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from .._core.block import Array, Block, dense
from .._core.chunks import rows_within
from ._scaling import Scaling

_TREE_ITEMS = 2**21  # rows times columns times outputs
_TREE_ROWS = 2**16  # more would take longer than all the learning, for a tenth of a percent
_ROWS_PER_LEAF = 256
_MIN_LEAVES = 16
_LEAF_ROWS = 5
_SMOOTH_DEGREE = 3
_SUPPORTING_ROWS = 16
_EVIDENCE = 30.0  # twice the gain in log likelihood; the best of thousands of chance cuts has 20
_COMMON_ROWS = 5  # a value with fewer cannot be told from its neighbours
_PAIR_EVIDENCE = 14.0  # chance reaches this for one pair of values in 5,000
_MAX_STEPS = 256


class Step(NamedTuple):
    ranked: int  # its column's position among the rank coordinates
    start: int  # it rises evenly from this one of the column's distinct values
    stop: int  # to this one

    def climbed(self, positions: Array) -> Array:
        """Return how far up the step each of the column's distinct values lies, from 0 to 1."""
        return ((positions - self.start) / (self.stop - self.start)).clip(0, 1)


class Steps(NamedTuple):
    places: list[Step]
    sizes: Array  # (n_steps,) each squared jump, in variances of the targets
    climbed: Array  # (n_rows, n_steps)


def _jump(positions: Array, threshold: float, rows: Block) -> float:
    """Return the squared jump at the threshold, or 0 if a polynomial fits about as well."""
    roots = np.sqrt(rows.weights)[:, None]
    powers = np.vander((positions - threshold) / np.ptp(positions), _SMOOTH_DEGREE + 1) * roots
    columns = np.column_stack([positions > threshold, rows.targets]) * roots
    residuals = columns - powers @ np.linalg.lstsq(powers, columns, rcond=1e-8)[0]
    step, misfits = residuals[:, 0], residuals[:, 1:]
    explained = ((step @ misfits) ** 2).sum() / (step @ step + 1e-6)
    total = (misfits**2).sum() + 1e-9
    is_sure = explained / total > -np.expm1(-_EVIDENCE / len(positions))
    # That assumes even noise. Among rare labels, a few rows could make the whole case.
    support = step[:, None] * misfits
    is_sure &= (support.sum(axis=0) ** 2).sum() > _SUPPORTING_ROWS * (support**2).sum()
    return float(explained / (step @ step + 1e-6)) if is_sure else 0.0


def _thresholds(positions: Array, others: Array, rows: Block) -> Iterator[tuple[Step, float]]:
    """Yield the splits of a small tree that no smooth curve can replace, with squared jumps."""
    table = np.asfortranarray(np.hstack([positions, others]), np.float32)
    tree = DecisionTreeRegressor(
        max_leaf_nodes=max(len(table) // _ROWS_PER_LEAF, _MIN_LEAVES),
        min_samples_leaf=_LEAF_ROWS,
        random_state=0,
    )
    nodes = tree.fit(table, rows.targets, rows.weights).tree_
    pending = [(0, np.arange(len(table)))]
    for node, inside in pending:
        column, threshold = int(nodes.feature[node]), nodes.threshold[node]
        if column >= 0:
            own = table[inside, column].astype(float)
            if column < positions.shape[1] and (size := _jump(own, threshold, rows.take(inside))):
                yield Step(column, int(threshold), int(threshold) + 1), size
            pending.append((nodes.children_left[node], inside[own <= threshold]))
            pending.append((nodes.children_right[node], inside[own > threshold]))


def _odd_values(positions: Array, rows: Block) -> Iterator[tuple[Step, float]]:
    """Yield the gaps between neighbouring common values whose mean targets differ."""
    for ranked, column in enumerate(positions.T):
        common = (np.bincount(column) >= _COMMON_ROWS).nonzero()[0]
        if len(common) < 2:
            continue
        counts = np.bincount(column)[common]
        sums = np.array([np.bincount(column, each)[common] for each in rows.targets.T])
        squares = np.bincount(column, (rows.targets**2).sum(axis=1))[common]
        jumps, pair_counts = (np.diff(sums / counts) ** 2).sum(axis=0), counts[1:] + counts[:-1]
        pair_means = (sums[:, 1:] + sums[:, :-1]) / pair_counts
        variances = (squares[1:] + squares[:-1]) / pair_counts - (pair_means**2).sum(axis=0)
        chance = (variances + 1e-9) * (1 / counts[1:] + 1 / counts[:-1])
        for at in (jumps > _PAIR_EVIDENCE * chance).nonzero()[0]:
            yield Step(ranked, int(common[at]), int(common[at + 1])), jumps[at]


def find_steps(cells: Block, points: Block, scaling: Scaling) -> Steps:
    """Return the steps in some rows, given as `cells` and as `points` in the starting space."""
    space, n_rows = scaling.space, len(cells.weights)
    if not len(space.ranked):
        return Steps(places=[], sizes=np.zeros(0), climbed=np.zeros((n_rows, 0)))
    values, positions = dense(cells.X), np.empty((n_rows, len(space.ranked)), int, order="F")
    for ranked, at in enumerate(space.ranked):
        each = scaling.curves[at]
        scaled = np.nan_to_num((values[:, space.columns[at]] - each.offset) * each.scale)
        positions[:, ranked] = each.knots[:-1].searchsorted(scaled)

    n_affordable = rows_within(_TREE_ITEMS, values.shape[1] * cells.targets.shape[1])
    first = slice(min(n_affordable, _TREE_ROWS))
    head, rank_columns = points.take(first), space.n_smooth + np.arange(len(space.ranked))
    others = np.delete(head.X, [*space.ranked, *rank_columns], axis=1)
    found = [*_thresholds(positions[first], others, head), *_odd_values(positions, points)]
    largest = list(dict(sorted(found, key=lambda pair: pair[1])).items())
    sizes = dict(sorted(largest, key=lambda pair: -pair[1])[:_MAX_STEPS])
    climbed = [step.climbed(positions[:, step.ranked]) for step in sizes]
    return Steps(
        places=list(sizes),
        sizes=np.array(list(sizes.values())) / points.targets.var(axis=0).sum().clip(1e-9),
        climbed=np.reshape(climbed, (-1, n_rows)).T.copy(),
    )
