"""A picture of an RBF network."""

from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.inspection import DecisionBoundaryDisplay

from ._base import Display, fitted

_MAX_OUTLINES = 64


class UnitsDisplay(Display):
    """A network's units over its decision regions, or over its predicted values.

    Parameters
    ----------
    ax : matplotlib Axes, default=None
        Where to draw. The default is a new figure.
    """

    regions_: DecisionBoundaryDisplay
    centers_: Any
    outlines_: list[Any]

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, y: Any = None, *, ax: Any = None) -> Self:
        """Draw each unit's centre and, for up to 64 units, its outline at one width.

        Parameters
        ----------
        estimator : RBFNetClassifier or RBFNetRegressor
            A network fitted on two columns.
        X : array-like of shape (n_samples, 2)
            Rows to draw. They also set the extent.
        y : array-like of shape (n_samples,), default=None
            Class labels by which to colour them.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : UnitsDisplay
            With the display `regions_` and the artists `centers_` and `outlines_`.
        """
        from matplotlib.colors import ListedColormap

        widths = fitted(estimator, ["widths_"], "an RBF network")
        if estimator.n_features_in_ != 2:
            raise ValueError(f"This display needs 2 columns, not {estimator.n_features_in_}.")
        display, points, centers = cls(ax), np.asarray(X, float), estimator.centers_
        ax, colours = display.ax_, ["grey"]
        display.regions_ = DecisionBoundaryDisplay.from_estimator(
            estimator,
            X,
            response_method="predict",
            plot_method="pcolormesh",
            grid_resolution=300,
            eps=0.08 * np.ptp(points, axis=0).min(),
            alpha=0.3,
            ax=ax,
        )
        limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
        if is_classifier(estimator):
            classes = estimator.classes_
            palette = ListedColormap([f"C{code}" for code in range(len(classes))])
            display.regions_.surface_.set(cmap=palette, clim=(-0.5, len(classes) - 0.5))
            colours = colours if y is None else palette(classes.searchsorted(y))
        ax.scatter(*points.T, c=colours, s=9, linewidths=0)

        is_small = len(widths) <= _MAX_OUTLINES
        display.centers_ = ax.scatter(
            *centers.T, c="black", marker="+", s=50 if is_small else 5, linewidths=0.4 + is_small
        )
        display.outlines_ = []
        if is_small and estimator.scale_.all():  # a unit has no edge along an ignored column
            angles = np.linspace(0, 2 * np.pi, 80)
            circle = np.column_stack([np.cos(angles), np.sin(angles)])
            outlines = estimator._fitted().outlines(circle).transpose(2, 0, 1)
            display.outlines_ = ax.plot(*outlines, color="black", linewidth=0.6, alpha=0.6)
        ax.set(**limits)
        display._name_axes(estimator, (0, 1))
        return display
