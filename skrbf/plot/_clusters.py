"""Pictures of a HierKMeans."""

from typing import Any, Self

import numpy as np
from scipy.cluster.hierarchy import dendrogram
from sklearn.utils import check_array

from .._core.block import dense
from ._base import Display, fitted


class ClusterDisplay(Display):
    """Rows coloured by cluster, with the way from each seed to its final centre.

    Parameters
    ----------
    ax : matplotlib Axes, default=None
        Where to draw. The default is a new figure.
    """

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, features: Any = (0, 1), ax: Any = None
    ) -> Self:
        """Draw the clusters of `X`.

        Parameters
        ----------
        estimator : HierKMeans
            A fitted model.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to draw.
        features : pair of int or str, default=(0, 1)
            The columns on the two axes.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : ClusterDisplay
            With the artists `points_`, `seeds_` and `centers_`.
        """
        seeds = fitted(estimator, ["init_centers_"], "a HierKMeans")
        names = list(getattr(estimator, "feature_names_in_", []))
        features = [names.index(name) if name in names else name for name in features]
        if len(features) != 2 or any(at not in range(seeds.shape[1]) for at in features):
            raise ValueError(f"features must be two of the {seeds.shape[1]} columns: {features}.")
        labels, columns = estimator.predict(X), list(features)
        points = dense(check_array(X, accept_sparse="csr")[:, columns])
        seeds, centers = seeds[:, columns], estimator.cluster_centers_[:, columns]
        return cls(ax)._draw(points, labels, seeds, centers, estimator, features)

    def _draw(self, points: Any, labels: Any, seeds: Any, centers: Any, *naming: Any) -> Self:
        ax, size = self.ax_, np.clip(20_000 / len(points), 1, 18)
        colours = [f"C{label}" for label in labels]
        self.points_ = ax.scatter(*points.T, c=colours, s=size, alpha=0.6, linewidths=0)
        ax.plot(*np.stack([seeds, centers]).transpose(2, 0, 1), color="black", linewidth=0.8)
        self.seeds_ = ax.scatter(
            *seeds.T, s=90, c="white", edgecolors="black", label="seed", zorder=3
        )
        self.centers_ = ax.scatter(*centers.T, c="black", marker="x", label="centre", zorder=4)
        self._name_axes(*naming)
        self._legend([self.seeds_, self.centers_])
        return self


class DendrogramDisplay(Display):
    """The top of the hierarchy, with the cut that gave the seeds.

    Parameters
    ----------
    ax : matplotlib Axes, default=None
        Where to draw. The default is a new figure.
    """

    tree_: dict[str, Any]
    cut_: Any

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the dendrogram.

        Parameters
        ----------
        estimator : HierKMeans
            A model fitted with hierarchical seeding.
        ax : matplotlib Axes, default=None
            Where to draw.
        **kwargs : dict
            Passed to :func:`scipy.cluster.hierarchy.dendrogram`.

        Returns
        -------
        display : DendrogramDisplay
            With SciPy's result `tree_` and the line `cut_`.
        """
        merges = fitted(estimator, ["linkage_matrix_"], "hierarchical seeding")
        if not len(merges):
            raise ValueError("A dendrogram needs at least two distinct rows.")
        heights = np.concatenate([[0], merges[:, 2], [1.1 * merges[:, 2].max()]])
        n_kept = max(len(merges) + 1 - estimator.n_clusters_, 0)
        cut = heights[n_kept : n_kept + 2].mean()
        options = {
            "truncate_mode": "lastp",
            "p": max(4 * estimator.n_clusters_, 40),
            "color_threshold": cut,
            "above_threshold_color": "grey",
            "no_labels": True,
        }
        display = cls(ax)
        display.tree_ = dendrogram(merges, ax=display.ax_, **options | kwargs)
        label = f"cut into {estimator.n_clusters_}"
        display.cut_ = display.ax_.axhline(cut, color="black", linestyle="--", label=label)
        display.ax_.set_ylabel(f"{estimator.linkage.capitalize()} distance")
        display._legend([display.cut_])
        return display
