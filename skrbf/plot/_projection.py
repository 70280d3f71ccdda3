"""Flatten rows of any width to two coordinates."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from .._core import parameters as rules
from .._core.block import Array, Matrix, dense

PROJECTION = rules.one_of("auto", "pca", "tsne") | rules.Rule(
    lambda value: hasattr(value, "fit_transform"), "a transformer"
)

# The later components of embeddings are mostly noise, which blurs t-SNE's neighbourhoods.
_N_COMPONENTS = 30
_TOLERATED_MIXING = 0.05  # the share of rows that a plane may put beside another group
_N_NAMED_COLUMNS = 2
_NOTABLE_LOADING = 0.3


class View(NamedTuple):
    """Where rows lie in a picture."""

    points: Array  # (n_rows, 2), NaN where a cell is missing
    axis_names: list[str]
    place: Callable[[Any], Array]  # from other rows, such as centres, to points
    is_exact: bool  # or else `place` borrows the point of the nearest row
    # From points to rows of `X`, if the axes show all that there is to a row.
    rows_at: Callable[[Array], Array] | None = None


def project(
    rows: Matrix, groups: Array, method: Any, subject: str, names: list[str] | None
) -> View:
    """Return the first two principal components, or an embedding of the leading ones.

    `groups` only choose between the two. Directions fitted to the groups, such as those of the
    centres, would show even a clustering of pure noise as separate islands.
    """
    # OpenMP's threads spin while they wait, which makes t-SNE ten times slower on a busy machine.
    with threadpool_limits(1):
        components = _Components(rows)
        scores = components(rows)
        if method == "auto":
            mixing = _agreement(scores, groups) - _agreement(scores[:, :2], groups)
            method = "pca" if mixing <= _TOLERATED_MIXING else "tsne"
        if method == "pca":
            axis_names = [components.describe(axis, subject, names) for axis in range(2)]
            return View(
                scores[:, :2], axis_names, lambda other: components(other)[:, :2], is_exact=True
            )
        if method == "tsne":
            perplexity = min(30, len(scores) / 4)
            name, embedder = "t-SNE", TSNE(perplexity=perplexity, max_iter=500, random_state=0)
        else:
            name, embedder = type(method).__name__, clone(method)
        points = np.asarray(embedder.fit_transform(scores), float)[:, :2]

    def place(other: Matrix) -> Array:
        return points[pairwise_distances_argmin(components(other), scores)]

    return View(
        points, [f"{name} {axis} of the {subject}" for axis in (1, 2)], place, is_exact=False
    )


class _Components:
    """The leading principal components of dense or sparse rows: at least two, if only as zeros."""

    def __init__(self, rows: Matrix) -> None:
        # Text uses few of its columns, and the components are dense.
        self.columns = np.flatnonzero(dense(rows.max(axis=0) - rows.min(axis=0)))
        if not len(self.columns):
            raise ValueError("A projection needs at least two rows that the model tells apart.")
        rows = rows[:, self.columns]
        if sparse.issparse(rows) and min(rows.shape) <= _N_COMPONENTS:
            rows = rows.toarray()  # the sparse solver cannot find every component
        solver = "arpack" if sparse.issparse(rows) else "randomized"
        self.pca = PCA(min(_N_COMPONENTS, *rows.shape), svd_solver=solver, random_state=0)
        self.pca.set_output(transform="default").fit(rows)

    def __call__(self, rows: Matrix) -> Array:
        scores = self.pca.transform(rows[:, self.columns])
        return np.pad(scores, [(0, 0), (0, max(2 - scores.shape[1], 0))])

    def describe(self, axis: int, subject: str, names: list[str] | None) -> str:
        """Name a component by its share of the variance and by its heaviest columns."""
        title = f"Principal component {axis + 1} of the {subject}"
        if axis >= self.pca.n_components_:
            return f"{title} (0%)"
        title += f" ({self.pca.explained_variance_ratio_[axis]:.0%})"
        loadings = self.pca.components_[axis]
        terms = [
            f"{'+' if loadings[at] > 0 else '-'} {names[self.columns[at]]}"
            for at in np.argsort(-np.abs(loadings))[:_N_NAMED_COLUMNS]
            if names and abs(loadings[at]) >= _NOTABLE_LOADING
        ]
        return "\n".join([title, "  ".join(terms)]).strip()


def _agreement(points: Array, groups: Array) -> float:
    """Return the share of rows whose nearest neighbour is in their own group."""
    nearest = NearestNeighbors(n_neighbors=1).fit(points).kneighbors(return_distance=False)
    return float(np.mean(groups[nearest[:, 0]] == groups))
