"""The fitted state of HierKMeans."""

import functools
from typing import Any

import numpy as np

from .._core.block import Array, Block
from .._core.inputs import InputMap, pop_format_1_inputs
from .._core.nearest import FixedCenters
from .._core.record import Record, State, floats, integers
from .._core.source import Source
from .._core.threads import SERIAL, Workers
from ._linkage import LINKAGES
from ._methods import merges_over
from ._records import Clustering, Groups, Hierarchy, Labelling


def user_inertia(inertia: Any, inputs: InputMap, on_sphere: bool) -> Any:
    """Convert sums of internal squared distances. Half of one is a cosine distance."""
    return inertia / 2 if on_sphere else inputs.to_user(inertia, power=2)


class KMeansModel(Record):
    """Points and heights are in the input map's internal coordinates, inertias in the user's."""

    inputs: InputMap
    centers: Array = floats("n_clusters", "n_features")
    seeds: Array = floats("n_seeds", "n_features")
    # What `partial_fit` remembers of the rows so far.
    summary_means: Array = floats("n_summaries", "n_features")
    summary_weights: Array = floats("n_summaries")
    # It only updates those while rows cost about as much as at the last clustering, and until
    # their weight has doubled.
    usual_cost: float  # the internal inertia for each unit of weight
    spare_weight: float
    on_sphere: bool  # the metric is cosine, and the centres have length 1
    inertia: float
    inertia_curve: Array  # (n_iterations,)
    merges: Array | None  # (n_leaves - 1, 4) in SciPy's format
    # In place of `merges` after an update: the linkage that gives them from the summaries.
    summary_linkage: str | None
    cut_scores: Array | None  # (n_cuts,)
    labels: Any  # (n_rows,) each row's centre
    leaf_labels: Any  # (n_rows,) each row's leaf, or None
    dask_chunks: Array | None = integers("n_chunks")  # if the rows came as a Dask array

    def to_user(self, lengths: Array) -> Array:
        """Convert coordinates or distances. On the sphere, the input's scale has dropped out."""
        return lengths if self.on_sphere else self.inputs.to_user(lengths)

    @property
    def has_hierarchy(self) -> bool:
        return self.merges is not None or self.summary_linkage is not None

    @functools.cached_property
    def user_merges(self) -> Array | None:
        if self.summary_linkage is not None:  # this takes longer than the update did
            leaves = Groups(means=self.summary_means, weights=self.summary_weights)
            merges = merges_over(leaves, len(self.centers), self.summary_linkage, SERIAL)
        elif self.merges is not None:
            merges = self.merges.copy()
        else:
            return None
        merges[:, 2] = self.to_user(merges[:, 2])
        return merges

    @functools.cached_property
    def prepared(self) -> FixedCenters:
        return FixedCenters(self.centers)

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
        if self.summary_linkage not in (None, *LINKAGES):
            raise ValueError(f"{self.summary_linkage!r} is not a linkage")


def _find_leaves(block: Block, hierarchy: Hierarchy, workers: Workers) -> Array:
    return hierarchy.find_leaves(block, workers)


def build_model(
    inputs: InputMap,
    source: Source,
    result: Clustering,
    rows: Labelling,
    on_sphere: bool,
    workers: Workers,
) -> KMeansModel:
    """Return the model of a clustering, which made `rows` of the source."""
    hierarchy, leaf_labels = result.hierarchy, None
    if hierarchy is not None:
        leaf_labels = source.replace(codes=rows.labels).label_rows(_find_leaves, hierarchy, workers)
    # Summing the gains backwards cancels nothing.
    curve = np.maximum([rows.inertia, *result.gains[:0:-1]], 0).cumsum()[::-1].copy()
    return KMeansModel(
        inputs=inputs,
        centers=result.centers,
        seeds=result.seeds,
        summary_means=result.summaries.means,
        summary_weights=result.summaries.weights,
        usual_cost=rows.mean_cost,
        spare_weight=float(result.summaries.weights.sum()),
        on_sphere=on_sphere,
        inertia=float(user_inertia(rows.inertia, inputs, on_sphere)),
        inertia_curve=user_inertia(curve, inputs, on_sphere),
        merges=hierarchy.merges if hierarchy else None,
        summary_linkage=None,
        cut_scores=hierarchy.scores if hierarchy else None,
        labels=rows.labels,
        leaf_labels=leaf_labels,
        dask_chunks=None if source.is_local else np.array(source.X.chunks[0]),
    )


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
        "usual_cost": 0.0,
        "spare_weight": 0.0,
        "on_sphere": False,
        "inertia": state.pop("inertia_"),
        "inertia_curve": state.pop("inertia_curve_"),
        "merges": None if merges is None else merges * np.array([1, 1, scale, 1]),
        "summary_linkage": None,
        "cut_scores": state.pop("cut_scores_", None),
        # After a fit on Dask these are graphs. They stay lazy, as their data may be gone.
        "labels": state.pop("labels_"),
        "leaf_labels": state.pop("leaf_labels_", None),
        "dask_chunks": None,
    }
