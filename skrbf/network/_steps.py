"""Find thresholds at which the targets jump, so that the ranks can jump there too.

Radial units need many rows to imitate a sharp threshold, such as a legal limit or a clinical
cut-off. A small tree proposes thresholds. Only those that no smooth curve can replace are kept:
the others would be fitted to noise, and then look good to the likelihood as well.
"""

from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from .._core.block import Array, Block, dense
from .._core.chunks import rows_within
from ._scaling import Scaling

_TREE_ITEMS = 2**20  # rows times columns
_ROWS_PER_LEAF = 256
_MIN_LEAVES = 16
_LEAF_ROWS = 5
_SMOOTH_DEGREE = 3
_SUPPORTING_ROWS = 16
_EVIDENCE = 30.0  # twice the gain in log likelihood; the best of thousands of chance cuts has 20


class Steps(NamedTuple):
    ranked: Array  # (n_steps,) each one's position among the rank coordinates
    knots: Array  # (n_steps,) the last of that column's distinct values before the step
    sizes: Array  # (n_steps,) each squared jump, in variances of the targets
    is_past: Array  # (n_rows, n_steps) as 0 or 1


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


def find_steps(cells: Block, points: Block, scaling: Scaling) -> Steps:
    """Return the steps in some rows, given as `cells` and as `points` in the starting space."""
    space, n_rows = scaling.space, len(cells.weights)
    if not len(space.ranked):
        return Steps(np.zeros(0, int), np.zeros(0, int), np.zeros(0), np.zeros((n_rows, 0)))
    curves, values = [scaling.curves[at] for at in space.ranked], dense(cells.X)

    def positions(ranked: int, rows: slice) -> Array:
        each, column = curves[ranked], space.columns[space.ranked[ranked]]
        return each.knots.searchsorted(
            np.nan_to_num((values[rows, column] - each.offset) * each.scale)
        )

    first, n_smooth = slice(rows_within(_TREE_ITEMS, values.shape[1])), len(space.columns)
    head = points.take(first)
    others = np.delete(head.X, [*space.ranked, *range(n_smooth, n_smooth + len(curves))], axis=1)
    table = np.column_stack([*(positions(at, first) for at in range(len(curves))), others])
    table = np.asfortranarray(table, np.float32)
    tree = DecisionTreeRegressor(
        max_leaf_nodes=max(len(table) // _ROWS_PER_LEAF, _MIN_LEAVES),
        min_samples_leaf=_LEAF_ROWS,
        random_state=0,
    )
    nodes = tree.fit(table, head.targets, head.weights).tree_

    found: dict[tuple[int, int], float] = {}
    pending = [(0, np.arange(len(table)))]
    for node, rows in pending:
        column, threshold = nodes.feature[node], nodes.threshold[node]
        if column >= 0:
            own = table[rows, column].astype(float)
            if column < len(curves) and (size := _jump(own, threshold, head.take(rows))):
                step = int(column), min(int(threshold), len(curves[column].knots) - 2)
                found[step] = max(found.get(step, 0.0), size)
            pending.append((nodes.children_left[node], rows[own <= threshold]))
            pending.append((nodes.children_right[node], rows[own > threshold]))
    ranked, knots = np.array(list(found), int).reshape(-1, 2).T
    is_past = [positions(at, slice(None)) > knot for at, knot in zip(ranked, knots, strict=True)]
    sizes = np.array(list(found.values())) / head.targets.var(axis=0).sum().clip(1e-9)
    return Steps(
        ranked=ranked, knots=knots, sizes=sizes, is_past=np.reshape(is_past, (-1, n_rows)).T * 1.0
    )
