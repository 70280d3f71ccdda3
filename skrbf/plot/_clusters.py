"""A picture of the rows of a HierKMeans."""

from typing import Any, Self

import numpy as np
from sklearn.preprocessing import normalize

from .._core.block import Array
from .._pipelines import Chain
from ._base import Display, fitted, group_colors
from ._inputs import ignoring_names, sample_rows
from ._view import make_view

_MAX_NUMBERED = 40  # with more clusters, marks of full size would hide the rows


class ClusterDisplay(Display):
    """Rows coloured by cluster, with the numbered centres and the seeds that they started from.

    Parameters
    ----------
    ax : matplotlib Axes, default=None
        Where to draw. The default is a new figure.
    """

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        features: Any = None,
        projection: Any = "auto",
        subsample: int | None = 2000,
        ax: Any = None,
    ) -> Self:
        """Draw the clusters of `X`.

        Where centres have no exact place, as in a t-SNE map, each is drawn on the middle one of
        its rows, and the seeds are left out.

        Parameters
        ----------
        estimator : HierKMeans or Pipeline
            A fitted model.
        X : {dataframe, array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to draw, or whatever else `estimator` takes, such as texts.
        features : pair of int or str, default=None
            Numeric columns of `X` to put on the axes, in their own units. The default is all of
            them if `X` has only one or two, and otherwise a projection.
        projection : {"auto", "pca", "tsne"} or transformer, default="auto"
            "pca" shows the first two principal components, and "tsne" a t-SNE map of the first
            30. "auto" takes "pca" unless that mixes the colours up. A transformer, such as UMAP,
            is cloned and takes the place of t-SNE. Not with `features`.
        subsample : int or None, default=2000
            The most rows to draw. None draws all.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : ClusterDisplay
            With the artists `points_`, `seeds_`, `centers_` and `numbers_`.
        """
        chain = Chain.of(estimator)
        model, (X, _) = chain.model, sample_rows(subsample, X)
        seeds = fitted(model, ["init_centers_"], "a HierKMeans")
        labels = estimator.predict(X)
        view = make_view(
            chain,
            X,
            labels,
            features=features,
            projection=projection,
            coordinates=normalize if model.metric == "cosine" else lambda rows: rows,
            subject="rows",
            coordinate_names=chain.feature_names(),
        )
        display = cls(ax)
        display._draw_rows(view.points, labels)
        if view.is_exact:
            seeds, centers = view.place(seeds), view.place(model.cluster_centers_)
            ways = np.stack([seeds, centers])[:, _is_descended(model)]
            display.ax_.plot(*ways.transpose(2, 0, 1), color="black", linewidth=0.6)
        else:
            seeds = np.empty((0, 2))
            centers = np.array(
                [_middle(view.points[labels == c]) for c in range(model.n_clusters_)]
            )
        display._draw_centers(seeds, centers)
        display._name_axes(*view.axis_names)
        return display

    def _draw_rows(self, points: Array, labels: Array) -> None:
        size = np.clip(20_000 / len(points), 1, 18)
        colors = group_colors(labels)
        self.points_ = self.ax_.scatter(*points.T, c=colors, s=size, alpha=0.7, linewidths=0)

    def _draw_centers(self, seeds: Array, centers: Array) -> None:
        from matplotlib.patheffects import withStroke

        ax, is_few = self.ax_, len(centers) <= _MAX_NUMBERED
        size, style = (30, {"linewidths": 1.2}) if is_few else (6, {"linewidths": 0.4})
        self.seeds_ = ax.scatter(
            *seeds.T, s=2 * size, c="white", edgecolors="black", label="seed", zorder=3, **style
        )
        self.centers_ = ax.scatter(
            *centers.T, s=size, c="black", marker="x", label="centre", zorder=4, **style
        )
        halo = [withStroke(linewidth=2.5, foreground="white")]
        self.numbers_ = [
            ax.annotate(
                str(number), center, (5, 4), textcoords="offset points", path_effects=halo, zorder=5
            )
            for number, center in enumerate(centers if is_few else [])
        ]
        self._legend([self.seeds_, self.centers_] if len(seeds) else [self.centers_])


def _is_descended(model: Any) -> Array:
    """Tell which centres came from the seed of their number. Refinement hands numbers on."""
    if not (model.refine and hasattr(model, "linkage_matrix_")):
        return np.ones(model.n_clusters_, bool)
    with ignoring_names():
        return model.predict(model.init_centers_) == np.arange(model.n_clusters_)


def _middle(points: Array) -> Array:
    """Return the point nearest to their median, which itself may lie between islands."""
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        return np.full(2, np.nan)
    return points[np.abs(points - np.median(points, axis=0)).sum(axis=1).argmin()]
