"""A picture of an RBF network."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from .._core.block import Array, dense
from .._pipelines import Chain
from ._base import Display, fitted, group_colors
from ._inputs import ignoring_names, one_hot, sample_rows
from ._projection import View
from ._view import make_view

_MAX_OUTLINES = 64
_MAX_NAMED_CLASSES = 12
_MAX_CLASSES_INSIDE = 3  # a long legend would hide rows
_N_SHARED_CENTERS = 256
_RESOLUTION = 250
_MARGIN = 0.06  # of the rows' extent


class UnitsDisplay(Display):
    """A network's units over its decision regions, or over its predicted values.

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
        y: Any = None,
        *,
        features: Any = None,
        projection: Any = "auto",
        subsample: int | None = 2000,
        ax: Any = None,
    ) -> Self:
        """Draw the rows, the predictions and the units' centres.

        If the axes show all the columns, the background is the prediction at each point, and
        up to 64 units get their outline at one width. Otherwise the background is the prediction
        for the nearest row in the picture. A projection is of the units' activations, so it
        shows the rows as the network sees them. A centre that has no exact place, as in a t-SNE
        map, is drawn on its nearest row.

        Parameters
        ----------
        estimator : RBFNetClassifier, RBFNetRegressor or Pipeline
            A fitted network. Of several targets, the first is drawn.
        X : {dataframe, array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to draw, or whatever else `estimator` takes. They also set the extent.
        y : array-like of shape (n_samples,), default=None
            Class labels or targets by which to colour them.
        features : pair of int or str, default=None
            As in :meth:`ClusterDisplay.from_estimator`.
        projection : {"auto", "pca", "tsne"} or transformer, default="auto"
            Likewise.
        subsample : int or None, default=2000
            The most rows, and the most centres, to draw. None draws all.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : UnitsDisplay
            With the display `regions_` and the artists `points_`, `centers_` and `outlines_`.
        """
        chain = Chain.of(estimator)
        network, (X, y) = chain.model, sample_rows(subsample, X, y)
        fitted(network, ["widths_"], "an RBF network")
        predicted = _as_numbers(network, estimator.predict(X))
        quartiles = np.quantile(predicted, [0.25, 0.5, 0.75])
        view = make_view(
            chain,
            X,
            predicted if is_classifier(network) else quartiles.searchsorted(predicted),
            features=features,
            projection=projection,
            coordinates=_seamless_activations(network),
            subject="activations",
        )
        is_drawn = np.isfinite(view.points).all(axis=1)
        anchors, predicted = view.points[is_drawn], predicted[is_drawn]
        centers = view.place(sample_rows(subsample, network.centers_)[0])
        # A centre excites its own unit more than any row does, so it projects beyond them.
        is_projected = features is None and not view.rows_at
        limits = _limits(np.vstack([anchors, centers]) if is_projected else anchors)
        if view.rows_at:
            axes = np.linspace(limits[0], limits[1], _RESOLUTION).T
            anchors = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
            with ignoring_names():
                predicted = _as_numbers(network, estimator.predict(view.rows_at(anchors)))

        display = cls(ax)
        display._draw_regions(anchors, predicted, limits)
        classes = display._color_regions(network)
        display._draw_rows(view.points, None if y is None else _as_numbers(network, y))
        display._draw_units(network, view, centers)
        display._legend([*classes, display.centers_], is_beside=len(classes) > _MAX_CLASSES_INSIDE)
        display.ax_.set(xlim=limits[:, 0], ylim=limits[:, 1])
        display._name_axes(*view.axis_names)
        return display

    def _draw_regions(self, anchors: Array, values: Array, limits: Array) -> None:
        """Give each point of the background the value of the nearest anchor."""
        nearest = make_pipeline(MinMaxScaler(), KNeighborsRegressor(1)).fit(anchors, values)
        self.regions_ = DecisionBoundaryDisplay.from_estimator(
            nearest,
            limits,
            plot_method="pcolormesh",
            grid_resolution=_RESOLUTION,
            eps=0,
            alpha=0.3,
            ax=self.ax_,
        )

    def _color_regions(self, network: Any) -> list[Any]:
        """Add a colour bar, or else colour by class and return the legend's entries."""
        from matplotlib.colors import ListedColormap
        from matplotlib.patches import Patch

        surface = self.regions_.surface_
        if not is_classifier(network):
            self.figure_.colorbar(surface, ax=self.ax_, label="Prediction").solids.set(alpha=1)
            return []
        colors = group_colors(np.arange(len(network.classes_)))
        surface.set(cmap=ListedColormap(colors), clim=(-0.5, len(colors) - 0.5))
        if len(colors) > _MAX_NAMED_CLASSES:
            return []
        pairs = zip(colors, network.classes_, strict=True)
        return [Patch(color=color, label=str(name)) for color, name in pairs]

    def _draw_rows(self, points: Array, values: Array | None) -> None:
        surface = self.regions_.surface_
        colors = "grey" if values is None else surface.to_rgba(values)
        self.points_ = self.ax_.scatter(*points.T, c=colors, s=9, linewidths=0, zorder=2)

    def _draw_units(self, network: Any, view: View, centers: Array) -> None:
        is_few = network.n_centers_ <= _MAX_OUTLINES
        # Many units sit on the rows themselves, and go behind them.
        size, width, layer = (50, 1.4, 3) if is_few else (16, 0.3, 1.5)
        self.centers_ = self.ax_.scatter(
            *centers.T,
            c="black",
            marker="+",
            s=size,
            linewidths=width,
            zorder=layer,
            label="centre",
        )
        self.outlines_ = []
        # A unit has no edge along an ignored column.
        if is_few and view.rows_at and network.n_features_in_ == 2 and network.scale_.all():
            angles = np.linspace(0, 2 * np.pi, 80)
            rows = network._fitted().outlines(np.column_stack([np.cos(angles), np.sin(angles)]))
            outlines = view.place(rows.reshape(-1, 2)).reshape(rows.shape).transpose(2, 0, 1)
            self.outlines_ = self.ax_.plot(*outlines, color="black", linewidth=0.6, alpha=0.6)


def _seamless_activations(network: Any) -> Callable[[Any], Any]:
    """Return the map from rows to activations that do not show where regions meet.

    A region's units are 0 outside it. But some centres have a unit in every region, and those
    add up to one whole unit.
    """
    centers = network.centers_
    with ignoring_names():
        if sparse.issparse(centers) or not sparse.issparse(network.transform(centers[:1])):
            return network.transform
    numbers: dict[str, int] = {}  # by their text, since centres may hold words and NaN
    center_of = np.array([numbers.setdefault(str(row.tolist()), len(numbers)) for row in centers])
    shared = np.argsort(-np.bincount(center_of), kind="stable")[:_N_SHARED_CENTERS]
    sums = one_hot(center_of, len(numbers))[:, shared]
    return lambda rows: dense(network.transform(rows) @ sums)


def _as_numbers(network: Any, y: Any) -> Array:
    """Return the positions of labels among the classes, or the first of some targets."""
    y = np.asarray(y).reshape(len(y), -1)[:, 0]
    if not is_classifier(network):
        return y.astype(float)
    if unknown := set(y.tolist()) - set(network.classes_.tolist()):
        raise ValueError(f"y has the labels {unknown}, which are not among {network.classes_}.")
    return network.classes_.searchsorted(y)


def _limits(points: Array) -> Array:
    """Return the picture's lower left and upper right corner."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = _MARGIN * (high - low)
    margin[margin == 0] = 1
    return np.array([low - margin, high + margin])
