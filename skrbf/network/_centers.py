"""Place the units, and give them the report's widths."""

import heapq
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from .._core.block import Array, Block, as_table, dense
from .._core.nearest import nearest
from .._core.pairwise import Pairwise
from .._core.threads import Workers
from .._kernels.pairwise import DISTANCE
from ..cluster import find_centers
from ._units import chunks

WIDTH_RULES = ("cluster", "all", "spacing")

_MIN_LEAVES = 1024
_MANY_UNITS = 128  # more units than this need not converge: they only have to cover the rows
_CHUNK_ITEMS = 2**22


def class_members(rows: Block) -> list[Array]:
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
        max_leaves=max(2 * n_units, min(_MIN_LEAVES, 2**24 // rows.table.n_features)),
        max_iter=300 if n_units <= _MANY_UNITS and rows.table.n_rows <= _MIN_LEAVES else 5,
    )


def _ask(clusterer: Any, rows: Block) -> Array:
    model = clone(clusterer)
    is_weighted = has_fit_parameter(model, "sample_weight")
    model.fit(rows.X, **({"sample_weight": rows.weights} if is_weighted else {}))
    if not hasattr(model, "cluster_centers_"):
        raise ValueError(f"clusterer must set cluster_centers_, which {model!r} does not.")
    return dense(model.cluster_centers_)


def place_centers(
    rows: Block, groups: list[Array], n_units: int, linkage: str, clusterer: Any, workers: Workers
) -> Array:
    """Return the cluster centres of each group of rows."""
    if clusterer is not None:
        return np.concatenate([_ask(clusterer, rows.take(group)) for group in groups])
    jobs = list(zip(groups, _share_out(list(map(len, groups)), n_units), strict=True))
    quiet = workers._replace(verbose=False)
    return np.concatenate(
        [
            _cluster(rows.take(group), count, linkage, quiet)
            for group, count in workers.progress(jobs, "Clustering")
        ]
    )


def rule_widths(rule: str, rows: Block, centers: Array, fallback: float, workers: Workers) -> Array:
    """Return each unit's mean distance to its own rows or to all, or its nearest centre's."""
    n_units, distances = len(centers), Pairwise(centers, DISTANCE)
    if rule == "cluster":
        labels, squares = nearest(rows, centers, workers)
        totals = np.bincount(labels, rows.weights, n_units).clip(1e-300)
        widths = np.bincount(labels, rows.weights * np.sqrt(squares), n_units) / totals
    elif rule == "all":
        parts = map(rows.take, chunks(rows.table.n_rows, n_units, _CHUNK_ITEMS))
        widths = sum(part.weights @ distances(part.table, workers) for part in parts)
        widths = widths / rows.weights.sum()
    else:
        widths = np.empty(n_units)
        for part in chunks(n_units, n_units, _CHUNK_ITEMS):
            apart = distances(as_table(centers[part]), workers)
            widths[part] = apart.min(axis=1, where=apart > 0, initial=np.inf)
    # A cluster of one distinct row has no spread, and a lone centre has no neighbour.
    is_usable = (widths > 0) & (widths < np.inf)
    return np.where(is_usable, widths, widths[is_usable].mean() if is_usable.any() else fallback)
