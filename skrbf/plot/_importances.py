"""A picture of how much each column matters to a model."""

from typing import Any, Self

import numpy as np

from .._core import parameters as rules
from .._pipelines import Chain
from ._base import Display, fitted
from ._inputs import unnamed_columns


class FeatureImportanceDisplay(Display):
    """A network's `feature_importances_` as bars, the largest on top.

    Parameters
    ----------
    ax : matplotlib Axes, default=None
        Where to draw. The default is a new figure.
    """

    bars_: Any

    @classmethod
    def from_estimator(cls, estimator: Any, *, max_features: int = 15, ax: Any = None) -> Self:
        """Draw a bar for each of the most important columns.

        Parameters
        ----------
        estimator : RBFNetClassifier, RBFNetRegressor or Pipeline
            A fitted model. In a pipeline, the columns are those that reach the network.
        max_features : int, default=15
            The most bars. The axis says how much the other columns hold.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : FeatureImportanceDisplay
            With the artists `bars_`.
        """
        rules.integer(1).check("max_features", max_features)
        chain = Chain.of(estimator)
        shares = fitted(chain.model, ["feature_importances_"], "feature importances")
        names = chain.feature_names() or unnamed_columns(len(shares))
        shown, others = np.split(np.argsort(-shares, kind="stable"), [max_features])
        title = "Share of the importance"
        if len(others):
            title += f" ({shares[others].sum():.0%} is in {len(others):,} more)"

        display, places = cls(ax), np.arange(len(shown))
        ax = display.ax_
        display.bars_ = ax.barh(places, shares[shown])
        ax.set_yticks(places, [names[at] for at in shown], parse_math=False)
        ax.set(xlabel=title, ylim=(len(shown) - 0.5, -0.5))
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        return display
