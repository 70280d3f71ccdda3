"""A picture of what sets each cluster apart."""

from typing import Any, Self

import numpy as np
from sklearn.utils import check_consistent_length, column_or_1d

from .._core import parameters as rules
from .._core.block import Array
from .._pipelines import Chain
from ._base import Display, fitted
from ._inputs import find_columns, open_table, table_names
from ._traits import Traits, measure_traits, most_telling

_MAX_CLUSTERS = 12  # more would not leave room for the numbers
_FULL_COLOR = 2.0  # in standard deviations
_INCHES_PER_LETTER, _INCHES_PER_LINE = 0.08, 0.25


class ClusterProfileDisplay(Display):
    """Each cluster beside the whole table, in the table's own units.

    A line gives the mean of a column, or the share of rows that have a category, a flag or a
    missing cell. Its colours tell how far each cluster lies from the whole table.

    Parameters
    ----------
    ax : matplotlib Axes, default=None
        Where to draw. The default is a new figure.

    Attributes
    ----------
    names_ : list of str
        The names of the lines.
    clusters_ : ndarray of shape (n_clusters,)
        The clusters that are shown.
    means_ : ndarray of shape (n_lines, n_clusters + 1)
        The means and shares, the whole table's last. Dates and durations are in seconds.
    image_ : matplotlib AxesImage
        The colours.
    texts_ : ndarray of matplotlib Text, of the shape of `means_`
        The numbers as they are written.
    """

    clusters_: Array
    texts_: Array

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        features: Any = None,
        clusters: Any = None,
        max_lines: int = 16,
        ax: Any = None,
    ) -> Self:
        """Profile the clusters into which a model puts the rows of `X`.

        Parameters
        ----------
        estimator : HierKMeans or Pipeline
            A fitted model.
        X : {dataframe, array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to profile. Texts are profiled by the words of the pipeline's vectorizer.
        features : list of int or str, default=None
            Columns to show, in this order. By default each cluster in turn picks the line on
            which it is most unusual.
        clusters : list of int, default=None
            Clusters to show, in this order. The default is the 12 largest.
        max_lines : int, default=16
            The most lines. If `features` make more, the clusters pick among those.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : ClusterProfileDisplay
            The picture and its numbers.
        """
        chain = Chain.of(estimator)
        fitted(chain.model, ["cluster_centers_"], "a clustering")
        labels, names, steps = estimator.predict(X), None, iter(chain.steps)
        while open_table(X) is None:
            vectorizer = next(steps)
            X, names = vectorizer.transform(X), Chain([vectorizer], None).feature_names()
        categorical = getattr(next(steps, None), "categorical_features", "from_dtype")
        return cls.from_predictions(
            labels,
            X,
            features=features,
            clusters=clusters,
            max_lines=max_lines,
            feature_names=names,
            categorical_features=categorical,
            ax=ax,
        )

    @classmethod
    def from_predictions(
        cls,
        labels: Any,
        X: Any,
        *,
        features: Any = None,
        clusters: Any = None,
        max_lines: int = 16,
        feature_names: Any = None,
        categorical_features: Any = "from_dtype",
        ax: Any = None,
    ) -> Self:
        """Profile any groups of rows, also by columns that the clustering never saw.

        Parameters
        ----------
        labels : array-like of shape (n_samples,)
            Each row's cluster, as a number or a name.
        X : {dataframe, array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to profile.
        features : list of int or str, default=None
            As in :meth:`from_estimator`.
        clusters : list, default=None
            Likewise.
        max_lines : int, default=16
            Likewise.
        feature_names : array-like of str, default=None
            Names for the columns of an array or a sparse matrix.
        categorical_features : array-like of {bool, int, str}, "from_dtype" or None, \
default="from_dtype"
            Columns to take as categories whatever they hold, as in :class:`skrbf.MixedEncoder`.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : ClusterProfileDisplay
            The picture and its numbers.
        """
        rules.integer(1).check("max_lines", max_lines)
        table, labels = open_table(X), column_or_1d(labels)
        if table is None:
            raise ValueError("X must be a table of rows and columns.")
        check_consistent_length(table, labels)
        names = table_names(table) if feature_names is None else list(map(str, feature_names))
        if len(names) != table.shape[1]:
            raise ValueError(f"There are {len(names)} feature_names for {table.shape[1]} columns.")
        positions = list(range(len(names))) if features is None else find_columns(features, names)
        present, groups, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        shown = _choose_clusters(clusters, present.tolist(), sizes)

        traits = measure_traits(table, names, positions, categorical_features, groups)
        traits = traits._replace(means=traits.means[:, [*shown, -1]])
        lines = np.arange(len(traits.names))
        if features is None or len(lines) > max_lines:
            lines = most_telling(traits.contrasts[:, :-1], max_lines)

        display = cls(ax)
        display.clusters_ = present[shown]
        display._draw(traits, lines, sizes[shown] / len(labels))
        if ax is None:
            display._fit_figure_to_texts()
        return display

    def _draw(self, traits: Traits, lines: Array, shares: Array) -> None:
        ax, contrasts = self.ax_, traits.contrasts[lines]
        self.names_, self.means_ = [traits.names[at] for at in lines], traits.means[lines]
        self.image_ = ax.imshow(
            contrasts, cmap="RdBu_r", vmin=-_FULL_COLOR, vmax=_FULL_COLOR, aspect="auto"
        )
        self.texts_ = np.empty(contrasts.shape, object)
        style = {"ha": "center", "va": "center", "fontsize": "small", "parse_math": False}
        for (line, column), text in np.ndenumerate(np.array(list(map(traits.spell, lines)))):
            color = "white" if abs(contrasts[line, column]) > 0.6 * _FULL_COLOR else "black"
            self.texts_[line, column] = ax.text(column, line, text, color=color, **style)

        pairs = zip([*self.clusters_, "All"], [*shares, 1], strict=True)
        headings = [f"{name}\n{share:.0%}" for name, share in pairs]
        ax.set_xticks(range(len(headings)), headings, parse_math=False)
        ax.set_yticks(range(len(lines)), self.names_, parse_math=False)
        ax.set_xlabel("Cluster, and its share of the rows")
        ax.axvline(len(shares) - 0.5, color="black", linewidth=0.8)
        label = "Standard deviations from the whole table"
        self.figure_.colorbar(self.image_, ax=ax, label=label, extend="both", aspect=40)

    def _fit_figure_to_texts(self) -> None:
        n_lines, n_columns = self.texts_.shape
        cell = 2 + max(len(text.get_text()) for text in self.texts_.flat)
        width = _INCHES_PER_LETTER * (max(map(len, self.names_)) + n_columns * cell)
        # The margins hold the colour bar and the headings.
        needed = width + 1.5, _INCHES_PER_LINE * n_lines + 1
        self.figure_.set_size_inches(np.maximum(self.figure_.get_size_inches(), needed))


def _choose_clusters(clusters: Any, present: list[Any], sizes: Array) -> list[int]:
    """Return the positions of the clusters to show among those that have rows."""
    if clusters is None:
        return sorted(np.argsort(-sizes, kind="stable")[:_MAX_CLUSTERS].tolist())
    if not len(clusters) or not set(clusters) <= set(present):
        raise ValueError(f"clusters must be some of those that have rows, but got {clusters!r}.")
    return list(map(present.index, clusters))
