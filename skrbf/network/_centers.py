"""Place the units, and give them the report's widths."""

import heapq
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from .._core.block import Array, Block, dense
from .._core.chunks import KEPT_ITEMS, row_chunks, rows_within
from .._core.nearest import nearest_labels
from .._core.threads import Workers
from ..cluster import find_centers
from ._examples import count_scored
from ._plan import Plan
from ._space import Space
from ._units import Radial, typical_distance

WIDTH_RULES = ("cluster", "all", "spacing")

_MIN_LEAVES = 1024  # up to this many rows get the report's method exactly: no summaries, no hurry
_COVERING_STEPS = 5  # more rows than that only have to be covered, so Lloyd need not converge
_CLUSTERED_ROWS = 40_000
_EMBEDDED_LEVELS = 32


def _class_members(rows: Block) -> list[Array]:
    """Return each class's rows, in an order that does not depend on the class names."""
    members = [shares.nonzero()[0] for shares in rows.targets.T if shares.any()]
    return sorted(members, key=lambda member: member[:8].tolist())


def _share_out(sizes: list[int], n_units: int) -> list[int]:
    """Give each group one unit, and the rest in proportion to the root of its size."""
    counts = [1] * len(sizes)
    claims = [(-(size**0.5), group) for group, size in enumerate(sizes) if size > 1]
    heapq.heapify(claims)
    for _ in range(min(n_units, sum(sizes)) - len(sizes)):
        group = heapq.heappop(claims)[1]
        counts[group] += 1
        if counts[group] < sizes[group]:
            heapq.heappush(claims, (-(sizes[group] ** 0.5) / counts[group], group))
    return counts


def _cluster(rows: Block, n_units: int, linkage: str, workers: Workers) -> Array:
    if n_units == rows.table.n_rows:
        return dense(rows.X)
    return find_centers(
        rows,
        n_units,
        workers,
        linkage=linkage,
        max_leaves=max(
            2 * n_units, min(_MIN_LEAVES, rows_within(KEPT_ITEMS // 4, rows.table.n_features))
        ),
        max_iter=300 if rows.table.n_rows <= _MIN_LEAVES else _COVERING_STEPS,
    )


def _ask(clusterer: Any, rows: Block) -> Array:
    model = clone(clusterer)
    is_weighted = has_fit_parameter(model, "sample_weight")
    model.fit(rows.X, **({"sample_weight": rows.weights} if is_weighted else {}))
    if not hasattr(model, "cluster_centers_"):
        raise ValueError(f"clusterer must set cluster_centers_, which {model!r} does not.")
    return dense(model.cluster_centers_)


def _embed(points: Array, space: Space) -> Array:
    """Return coordinates whose plain distances are about those of the space."""
    n_smooth, n_plain = space.n_smooth, space.n_smooth + len(space.ranked)
    parts = [
        points[:, :n_smooth],
        points[:, n_smooth:n_plain] / np.sqrt(np.ptp(points[:, n_smooth:n_plain], axis=0) + 1e-300),
    ]
    for column, cap in zip(points[:, n_plain:].T, space.caps[len(space.ranked) :], strict=True):
        levels, counts = np.unique(column, return_counts=True)
        frequent = levels[np.argsort(-counts, kind="stable")[:_EMBEDDED_LEVELS]]
        parts.append((column[:, None] == frequent) * np.sqrt(cap / 2))
    return np.hstack(parts)


def _groups(rows: Block, n_units: int, plan: Plan) -> list[Array]:
    """Return the rows to cluster together."""
    n_rows, n_scored = len(rows.weights), count_scored(len(rows.weights))
    groups = _class_members(rows) if plan.per_class else []
    if not groups or (plan.clusterer is None and len(groups) > n_units):
        groups = [np.arange(n_rows)]
    elif n_rows >= max(n_units, n_scored) + n_scored:
        # Centres that have seen a row's label would flatter its held-out output.
        unscored = [group[group < n_rows - n_scored] for group in groups]
        groups = [a if 2 * len(a) > len(b) else b for a, b in zip(unscored, groups, strict=True)]
    share = max(_CLUSTERED_ROWS, 2 * n_units) / n_rows
    return [group[: int(share * len(group)) + _MIN_LEAVES] for group in groups]


def place_centers(rows: Block, n_units: int, space: Space, plan: Plan, workers: Workers) -> Array:
    """Return the given centres, or those of clusters. `rows` are distinct points in the space."""
    if plan.centers is not None:
        centers = dense(space(plan.centers))
    else:
        plain = rows if not len(space.caps) else Block.of(_embed(rows.X, space), rows.weights)
        groups = _groups(rows, n_units, plan)
        if plan.clusterer is not None:
            centers = np.concatenate([_ask(plan.clusterer, plain.take(group)) for group in groups])
        else:
            jobs = list(zip(groups, _share_out(list(map(len, groups)), n_units), strict=True))
            quiet = workers._replace(verbose=False)
            centers = np.concatenate(
                [
                    _cluster(plain.take(group), count, plan.linkage, quiet)
                    for group, count in workers.progress(jobs, "Clustering")
                ]
            )
        if len(space.caps):  # a mean of levels is no level, so those come from the nearest row
            nearest = rows.X[nearest_labels(Block.of(centers).table, plain.X, workers)]
            centers = np.hstack([centers[:, : space.n_smooth], nearest[:, space.n_smooth :]])
    if plan.n_centers not in (None, len(centers)) and not plan.clusters_itself:
        source = "centers" if plan.clusterer is None else "the clusterer"
        raise ValueError(
            f"n_centers={plan.n_centers}, but {source} gave {len(centers)} centres. "
            "Leave n_centers at 'auto'."
        )
    return centers


def rule_widths(rule: str, rows: Block, centers: Array, caps: Array, workers: Workers) -> Array:
    """Return each unit's mean distance to its own rows or to all, or its nearest centre's."""
    n_units, distances_to = centers.shape[0], Radial(centers, caps, 0.0, 1.0)
    if rule == "spacing":
        blocks = (distances_to(centers[part], workers) for part in row_chunks(n_units, n_units))
        widths = np.concatenate([d.min(axis=1, where=d > 0, initial=np.inf) for d in blocks])
    else:
        sums, totals = np.zeros((2, n_units))
        for part in row_chunks(len(rows.weights), n_units):
            distances = distances_to(rows.X[part], workers)
            shares = np.ones(distances.shape)
            if rule == "cluster":
                shares = 1.0 * (distances.argmin(axis=1)[:, None] == np.arange(n_units))
            sums += rows.weights[part] @ (shares * distances)
            totals += rows.weights[part] @ shares
        widths = sums / totals.clip(1e-300)
    # A cluster of one distinct row has no spread, and a lone centre has no neighbour.
    is_usable = (widths > 0) & (widths < np.inf)
    fallback = widths[is_usable].mean() if is_usable.any() else typical_distance(rows, caps)
    return np.where(is_usable, widths, fallback)
