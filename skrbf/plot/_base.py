"""What the displays share."""

from typing import Any

from sklearn.utils.validation import check_is_fitted


class Display:
    """Holds the axes of a picture, as `ax_` and `figure_`."""

    def __init__(self, ax: Any = None) -> None:
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots()[1]
        self.ax_, self.figure_ = ax, ax.figure

    def _name_axes(self, estimator: Any, features: tuple[int, int]) -> None:
        names = getattr(estimator, "feature_names_in_", None)
        for set_label, at in zip((self.ax_.set_xlabel, self.ax_.set_ylabel), features, strict=True):
            set_label(f"Feature {at}" if names is None else names[at], parse_math=False)

    def _legend(self, handles: list[Any]) -> None:
        # Users' names stay text: no "$" starts a formula, and no "_" hides an entry.
        legend = self.ax_.legend(handles, ["label"] * len(handles))
        for text, handle in zip(legend.get_texts(), handles, strict=True):
            text.set(text=handle.get_label(), parse_math=False)


def fitted(estimator: Any, attributes: list[str], needs: str) -> Any:
    """Return the first of `attributes` that a fitted estimator has."""
    check_is_fitted(estimator)
    for attribute in attributes:
        if hasattr(estimator, attribute):
            return getattr(estimator, attribute)
    raise ValueError(f"This display needs {needs}, but got {estimator!r}.")
