"""A picture of the hierarchy of a HierKMeans."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import dendrogram, to_tree

from .._pipelines import Chain
from ._base import Display, fitted, group_colors

_NEUTRAL = "#333333"


class DendrogramDisplay(Display):
    """The top of the hierarchy, with the cut that gave the seeds.

    Below the cut, a branch has the colour of the cluster in which most of its rows ended, as
    in :class:`ClusterDisplay`.

    Parameters
    ----------
    ax : matplotlib Axes, default=None
        Where to draw. The default is a new figure.
    """

    tree_: dict[str, Any]
    tips_: Any
    cut_: Any

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the dendrogram.

        Parameters
        ----------
        estimator : HierKMeans or Pipeline
            A model fitted with hierarchical seeding.
        ax : matplotlib Axes, default=None
            Where to draw.
        **kwargs : dict
            Passed to :func:`scipy.cluster.hierarchy.dendrogram`.

        Returns
        -------
        display : DendrogramDisplay
            With SciPy's result `tree_`, the branches' ends `tips_` and the line `cut_`.
        """
        model = Chain.of(estimator).model
        merges = fitted(model, ["linkage_matrix_"], "hierarchical seeding")
        if not len(merges):
            raise ValueError("A dendrogram needs at least two distinct rows.")
        n_leaves = len(merges) + 1
        heights = np.concatenate([[0], merges[:, 2], [1.1 * merges[:, 2].max()]])
        n_kept = max(n_leaves - model.n_clusters_, 0)
        cut, color_of = heights[n_kept : n_kept + 2].mean(), _node_colors(model, n_leaves + n_kept)
        options = {
            "truncate_mode": "lastp",
            "p": max(4 * model.n_clusters_, 40),
            "link_color_func": None if "color_threshold" in kwargs else color_of,
            "no_labels": True,
        }
        display = cls(ax)
        ax = display.ax_
        display.tree_ = dendrogram(merges, ax=ax, **options | kwargs)

        # A cluster that is a single tip has no link to show its colour.
        tips = display.tree_["leaves"]
        places = [5 + 10 * np.arange(len(tips)), np.zeros(len(tips))]  # SciPy's layout
        draw_line, height_axis = ax.axhline, ax.yaxis
        if kwargs.get("orientation") in ("left", "right"):
            places, draw_line, height_axis = places[::-1], ax.axvline, ax.xaxis
        colors = list(map(color_of, tips))
        display.tips_ = ax.scatter(*places, c=colors, s=16, marker="s", clip_on=False, zorder=3)
        label = f"cut into {model.n_clusters_}"
        display.cut_ = draw_line(cut, color="black", linestyle="--", label=label)
        height_axis.set_label_text(f"{model.linkage.capitalize()} distance")
        low, high = height_axis.get_view_interval()
        height_axis.set_view_interval(1.1 * low, 1.1 * high, ignore=True)  # room for the legend
        display._legend([display.cut_])
        return display


def _node_colors(model: Any, first_above_cut: int) -> Callable[[int], str]:
    """Return the function from a node of the hierarchy to its colour."""
    from matplotlib.colors import to_hex

    nodes = to_tree(model.linkage_matrix_, rd=True)[1]
    leaves, labels = np.asarray(model.leaf_labels_), np.asarray(model.labels_)
    shape = len(model.linkage_matrix_) + 1, model.n_clusters_
    counts = sparse.csr_array((np.ones(len(labels)), (leaves, labels)), shape)

    def color_of(node: int) -> str:
        if node >= first_above_cut:
            return _NEUTRAL
        votes = counts[nodes[node].pre_order()].sum(axis=0)
        # After `partial_fit` only the last batch has labels, and it may miss a branch.
        return to_hex(group_colors(votes.argmax()).tolist()) if votes.any() else _NEUTRAL

    return color_of
