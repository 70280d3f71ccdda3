"""Curves that a fit leaves behind."""

from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier

from .._pipelines import Chain
from ._base import Display, fitted


class _CurveDisplay(Display):
    def _draw(self, values: Any, x_label: str, y_label: str, **style: Any) -> Self:
        (self.line_,) = self.ax_.plot(np.arange(1, len(values) + 1), values, **style)
        self.ax_.set(xlabel=x_label, ylabel=y_label)
        self.ax_.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        return self


class KScoreDisplay(_CurveDisplay):
    """The scores behind an automatic number of clusters or of neighbours.

    Parameters
    ----------
    ax : matplotlib Axes, default=None
        Where to draw. The default is a new figure.
    """

    choice_: Any

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw the score of each k, and mark the chosen one.

        Parameters
        ----------
        estimator : HierKMeans, KNNClassifier, KNNRegressor or Pipeline
            Fitted with ``n_clusters="auto"`` or ``n_neighbors="auto"``.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : KScoreDisplay
            With the artists `line_` and `choice_`.
        """
        estimator = Chain.of(estimator).model
        scores = fitted(estimator, ["cut_scores_", "loo_scores_"], "a k set to 'auto'")
        if hasattr(estimator, "cut_scores_"):
            k, names = (estimator.n_clusters_, ("Clusters", "Sharpness of the elbow"))
        else:
            is_accuracy = is_classifier(estimator) and estimator.scoring is None
            measure = "accuracy" if is_accuracy else "score"
            k, names = estimator.n_neighbors_, ("Neighbours", f"Leave-one-out {measure}")
        display = cls(ax)._draw(scores, *names, marker=".")
        display.choice_ = display.ax_.axvline(k, color="black", linestyle="--", label=f"k = {k}")
        display._legend([display.choice_])
        return display


class LossCurveDisplay(_CurveDisplay):
    """A network's training loss, or a clustering's inertia, by iteration.

    A network that was not refined, such as the default one, shows how it learned its distance.

    Parameters
    ----------
    ax : matplotlib Axes, default=None
        Where to draw. The default is a new figure.
    """

    @classmethod
    def from_estimator(cls, estimator: Any, *, name: str | None = None, ax: Any = None) -> Self:
        """Draw the curve. Call it again with the same `ax` to compare models.

        Parameters
        ----------
        estimator : RBFNetClassifier, RBFNetRegressor, HierKMeans or Pipeline
            A fitted model.
        name : str, default=None
            Its name in the legend. The default is its class.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : LossCurveDisplay
            With the artist `line_`.
        """
        estimator = Chain.of(estimator).model
        curve = fitted(estimator, ["loss_curve_", "inertia_curve_"], "a loss curve")
        axes = "Iteration", "Training loss" if hasattr(estimator, "loss_curve_") else "Inertia"
        if len(curve) < 2 <= len(getattr(estimator, "learning_curve_", ())):
            curve, axes = estimator.learning_curve_, ("Round of learning", "Held-out loss")
        display = cls(ax)._draw(
            curve,
            *axes,
            label=name or type(estimator).__name__,
            marker="." if len(curve) < 30 else "",
        )
        display._legend(list(display.ax_.lines))
        return display
