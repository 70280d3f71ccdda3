"""What the displays share."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._core.block import Array


class Display:
    """Holds the axes of a picture, as `ax_` and `figure_`."""

    def __init__(self, ax: Any = None) -> None:
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        self.ax_, self.figure_ = ax, ax.figure

    def _name_axes(self, x_name: str, y_name: str) -> None:
        self.ax_.set_xlabel(x_name, parse_math=False)
        self.ax_.set_ylabel(y_name, parse_math=False)

    def _legend(self, handles: list[Any], *, is_beside: bool = False) -> None:
        # Matplotlib warns if it takes long to find the best place, unless that was asked for.
        placement = (
            {"loc": "upper left", "bbox_to_anchor": (1, 1)} if is_beside else {"loc": "best"}
        )
        # Users' names stay text: no "$" starts a formula, and no "_" hides an entry.
        legend = self.ax_.legend(handles, ["label"] * len(handles), **placement)
        for text, handle in zip(legend.get_texts(), handles, strict=True):
            text.set(text=handle.get_label(), parse_math=False)


def fitted(estimator: Any, attributes: list[str], needs: str) -> Any:
    """Return the first of `attributes` that a fitted estimator has."""
    check_is_fitted(estimator)
    for attribute in attributes:
        if hasattr(estimator, attribute):
            return getattr(estimator, attribute)
    raise ValueError(f"This display needs {needs}, but got {estimator!r}.")


def group_colors(labels: Any) -> Array:
    """Return the RGBA colour of each cluster or class number, the same in every display."""
    from matplotlib import colormaps

    paired = colormaps["tab20"](np.arange(20))
    # Matplotlib's ten usual colours come first, and then their pale partners.
    palette = np.vstack([paired[::2], paired[1::2], colormaps["tab20b"](np.arange(20))])
    return palette[np.asarray(labels) % len(palette)]
