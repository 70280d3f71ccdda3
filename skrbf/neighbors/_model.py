"""The fitted state of the neighbour estimators."""

from functools import cached_property
from typing import Any

import numpy as np

from .._core.block import Array
from .._core.inputs import InputMap, pop_format_1_inputs
from .._core.labels import class_weights
from .._core.record import Record, State
from ._counting import Averager, VoteCounter
from ._index import Index
from ._metrics import Metric
from ._targets import Targets


class SearchModel(Record):
    """Rows to search."""

    inputs: InputMap
    index: Index  # the training rows, in internal coordinates

    def to_user(self, distances: Array) -> Array:
        """Convert the metric's distances from internal coordinates."""
        return self.inputs.to_user(distances, self.index.surrogate.degree)

    def to_internal(self, distances: Array) -> Array:
        with np.errstate(over="ignore"):
            for _ in range(self.index.surrogate.degree):
                distances = self.inputs.to_internal(distances)
        return distances


class SupervisedModel(SearchModel):
    """Rows with targets. Those of weight 0 are not searched."""

    targets: Targets
    outputs_2d: bool
    n_neighbors: int | None
    loo_scores: Array | None  # (n_tried,)

    def check(self) -> None:
        if not np.array_equal(self.targets.weights > 0, self.index.is_searched()):
            raise ValueError("the vote weights do not match the training rows")


class RegressorModel(SupervisedModel):
    @cached_property  # built on first use, so that a batch of a stream costs only its own size
    def averager(self) -> Averager:
        return Averager(self.targets, self.index.duplicates)


class ClassifierModel(SupervisedModel):
    classes: list[Array]  # for each output, what the targets' codes stand for
    declared: list[Array | None]  # for each output, the classes that stay even without a row
    class_weight: Any

    @cached_property  # as for the regressor
    def counters(self) -> list[VoteCounter]:
        counters, weights = [], self.targets.relative_weights
        for classes, column in zip(self.classes, self.targets.y.T, strict=True):
            codes = np.ascontiguousarray(column)
            totals = np.bincount(codes, weights, len(classes))
            factors = class_weights(self.class_weight, classes, totals)
            counters.append(VoteCounter(codes, weights, totals, factors, self.index.duplicates))
        return counters

    def check(self) -> None:
        super().check()
        codes, n_classes = self.targets.y, list(map(len, self.classes))
        if codes.dtype != np.int32 or not codes.shape[1] == len(n_classes) == len(self.declared):
            raise ValueError("the label codes do not match the classes")
        if codes.min() < 0 or (codes >= n_classes).any():
            raise ValueError("the label codes are out of range")


def from_format_1(state: State) -> State:
    """Take a classifier's model out of its state in format 1."""
    X, codes, weights = state.pop("_rows")
    classes, outputs_2d = state.pop("classes_"), state.pop("outputs_2d_")
    classes = classes if outputs_2d else [classes]
    metric = Metric(
        name=state.pop("effective_metric_"),
        params=state.pop("effective_metric_params_"),
        may_use_kernels=state.pop("_kind") is not None,
    )
    del state["n_samples_fit_"]
    return {
        "inputs": pop_format_1_inputs(state, "KNNClassifier"),
        "index": {
            "metric": metric.state(),
            "algorithm": state["algorithm"],
            "leaf_size": state["leaf_size"],
            "X": X,
            "is_searched": weights > 0,
        },
        "targets": {"y": codes, "weights": weights},
        "outputs_2d": outputs_2d,
        "n_neighbors": state.pop("n_neighbors_"),
        "loo_scores": state.pop("loo_scores_", None),
        "classes": classes,
        "declared": classes,  # format 1 never dropped a class
        "class_weight": state["class_weight"],
    }
