"""The starting space: every column that carries something, on a common scale."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._core.block import Array, Block, dense
from .._core.chunks import CACHE_ITEMS, KEPT_ITEMS, row_chunks, rows_within
from .._core.threads import Workers
from ._plan import Plan
from ._reading import TableMap
from ._space import LEVEL_GAP, UNCAPPED, WIDE, Space
from ._warps import Curves, differ, fit_curves, join_curves

MAX_DETAILED = 200  # up to this many numeric columns get ranks and are mixed, by default

_WIDE_LIMIT = 1e6  # sentinels among unwarped columns end up here: far, yet harmless in sums


class Scaling(NamedTuple):
    space: Space  # with all weights and caps at 1
    curves: list[Curves]  # for each smooth coordinate, if the space is warped


def _sorted_columns(rows: Block, columns: Array, workers: Workers) -> Array:
    """Return (len(columns), n) the first rows' values in rising order, with NaN last."""
    n_items = KEPT_ITEMS // 8 if len(columns) > WIDE else KEPT_ITEMS // 4
    head = rows.X[: rows_within(n_items, len(columns))]
    head = head[:, columns].tocsc() if sparse.issparse(head) else head
    ordered = np.empty((len(columns), head.shape[0]))

    def sort(part: slice) -> None:
        values = head[:, part].toarray() if sparse.issparse(head) else head[:, columns[part]]
        ordered[part] = values.T
        ordered[part].sort(axis=1)

    workers.map(sort, row_chunks(len(columns), head.shape[0], CACHE_ITEMS))
    return ordered


def _columns_with_nan(rows: Block) -> Array:
    if sparse.issparse(rows.X):
        return np.unique(rows.X.indices[np.isnan(rows.X.data)]).astype(np.int64)
    return np.isnan(rows.X.sum(axis=0, dtype=float)).nonzero()[0]


def _deviations(rows: Block, space: Space) -> Array:
    shares, sums, squares = rows.weights / rows.weights.sum(), 0.0, 0.0
    for part in row_chunks(len(shares), len(space.scale)):
        values = space(rows.X[part])[:, : len(space.scale)]
        sums, squares = sums + shares[part] @ values, squares + shares[part] @ (values * values)
    return np.sqrt(np.maximum(squares - sums**2, 1e-300))


def fit_scaling(
    rows: Block, ranges: Array, inputs: TableMap, plan: Plan, workers: Workers
) -> Scaling:
    """Return the space for distinct rows. `ranges` (2, n_features) cover all the data."""
    is_category, has_nan = inputs.is_category, _columns_with_nan(rows)
    has_values = ranges[0] <= ranges[1]
    lowest, highest = np.where(has_values, ranges, 0.0)
    columns = (differ(lowest, highest) & ~is_category).nonzero()[0]
    ordered = _sorted_columns(rows, columns, workers)
    n_present = np.count_nonzero(ordered == ordered, axis=1)
    offset, spans = lowest.copy(), (highest - lowest)[columns]
    medians = ordered[np.arange(len(columns)), n_present // 2]
    offset[columns] = np.where(n_present > 0, medians, lowest[columns])

    scale, limit, curves = 1 / spans, np.inf, []
    if plan.scaling is None:
        scale = np.full(len(columns), inputs.to_user(1.0))
    elif plan.scaling == "robust" and len(columns) > WIDE:
        scale, limit = np.full(len(columns), 1 / np.median(spans)), _WIDE_LIMIT
    elif plan.scaling == "robust":
        for column, values, size in zip(columns, ordered, n_present, strict=True):
            if not (size and differ(values[0], values[size - 1])):  # it varies only in later rows
                values = np.sort(np.append(values[:size], [lowest[column], highest[column]]))
                size = len(values)
            curves.append(fit_curves(values[:size]))
        offset[columns] = [each.offset for each in curves]
        scale = np.array([each.scale for each in curves])

    # A two-valued column's rank would repeat its smooth coordinate.
    has_ranks = plan.uses_ranks and len(columns) <= MAX_DETAILED
    ranked = [at for at, each in enumerate(curves) if has_ranks and len(each.knots) > 2]
    categories = [c for c in is_category.nonzero()[0] if len(np.unique(rows.X[:, c])) > 1]
    flagged = has_nan[(has_values & ~is_category)[has_nan]]
    space = Space(
        offset=offset,
        columns=columns,
        scale=scale,
        limit=limit,
        warp=join_curves(curves, [each.bends() for each in curves]) if curves else None,
        metric=np.ones(len(columns)),
        ranked=np.array(ranked, np.int64),
        categories=np.array(categories, np.int64),
        flagged=flagged,
        level_factor=inputs.to_user(LEVEL_GAP),
        caps=np.repeat([UNCAPPED, 1.0], [len(ranked), len(categories) + len(flagged)]),
    )
    if plan.scaling == "standard":
        space = space.replace(scale=scale / _deviations(rows, space))
    return Scaling(space=space, curves=curves)


def coordinates(space: Space, rows: Block, workers: Workers) -> Block:
    """Return the rows in the space."""
    if sparse.issparse(rows.X) and len(space.columns) > WIDE:
        return Block.of(space(rows.X), rows.weights, **rows.labels)
    points = np.empty((len(rows.weights), space.n_smooth + len(space.caps)))
    parts = row_chunks(len(points), points.shape[1], CACHE_ITEMS // 8)
    workers.map(lambda part: np.copyto(points[part], dense(space(rows.X[part]))), parts)
    return Block.of(points, rows.weights, **rows.labels)
