"""The fitted state of HierKMeans."""

import functools
from typing import Any

import numpy as np

from .._core.block import Array
from .._core.inputs import InputMap, pop_format_1_inputs
from .._core.record import Record, State, floats, integers


class KMeansModel(Record):
    """Points and heights are in the input map's internal coordinates, inertias in the user's."""

    inputs: InputMap
    centers: Array = floats("n_clusters", "n_features")
    seeds: Array = floats("n_seeds", "n_features")
    # What `partial_fit` remembers of the rows so far.
    summary_means: Array = floats("n_summaries", "n_features")
    summary_weights: Array = floats("n_summaries")
    inertia: float
    inertia_curve: Array  # (n_iterations,)
    merges: Array | None  # (n_leaves - 1, 4) in SciPy's format
    cut_scores: Array | None  # (n_cuts,)
    labels: Any  # (n_rows,) each row's centre
    leaf_labels: Any  # (n_rows,) each row's leaf, or None
    dask_chunks: Array | None = integers("n_chunks")  # if the rows came as a Dask array

    @functools.cached_property
    def user_merges(self) -> Array | None:
        if self.merges is None:
            return None
        merges = self.merges.copy()
        merges[:, 2] = self.inputs.to_user(merges[:, 2])
        return merges

    def like_the_rows(self, labels: Any) -> Any:
        """Return labels as a Dask array if the rows were one, unless Dask is absent here."""
        if self.dask_chunks is None or labels is None:
            return labels
        try:
            from .._core.dask import as_lazy
        except ImportError:
            return labels
        return as_lazy(labels, self.dask_chunks)

    def check(self) -> None:
        if not (len(self.centers) and len(self.summary_means)):
            raise ValueError("there are no centres")


def from_format_1(state: State) -> State:
    """Take the model out of an estimator's state in format 1."""
    inputs = pop_format_1_inputs(state, "HierKMeans")
    scale, merges = inputs["scale"], state.pop("linkage_matrix_", None)
    means, weights = state.pop("_summaries")
    del state["n_clusters_"], state["n_iter_"], state["_n_features_out"]
    return {
        "inputs": inputs,
        "centers": state.pop("cluster_centers_") * scale,
        "seeds": state.pop("init_centers_") * scale,
        "summary_means": means,
        "summary_weights": weights,
        "inertia": state.pop("inertia_"),
        "inertia_curve": state.pop("inertia_curve_"),
        "merges": None if merges is None else merges * np.array([1, 1, scale, 1]),
        "cut_scores": state.pop("cut_scores_", None),
        # After a fit on Dask these are graphs. They stay lazy, as their data may be gone.
        "labels": state.pop("labels_"),
        "leaf_labels": state.pop("leaf_labels_", None),
        "dask_chunks": None,
    }
