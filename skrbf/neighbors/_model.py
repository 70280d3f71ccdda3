"""The fitted state of KNNClassifier."""

import functools
from typing import Any

from .._core.block import Array
from .._core.inputs import InputMap, pop_format_1_inputs
from .._core.labels import class_weights
from .._core.record import Record, State
from .._kernels.vote import Voters
from ._index import Index
from ._metrics import ForeignSearch
from ._voting import gather_voters


class KNNModel(Record):
    inputs: InputMap
    index: Index  # the training rows, in internal coordinates
    metric: Any  # under its plainest name
    metric_params: dict[str, Any]
    leaf_size: int
    classes: list[Array]  # for each output
    class_weight: Any
    outputs_2d: bool
    n_neighbors: int
    loo_scores: Array | None  # (n_tried,)

    # These two are built on first use, so that a batch of a stream costs only its own size.

    @functools.cached_property
    def voters(self) -> list[Voters]:
        def weigh_classes(output: int, totals: Array) -> Array:
            return class_weights(self.class_weight, self.classes[output], totals)

        return gather_voters(self.index, list(map(len, self.classes)), weigh_classes)

    @functools.cached_property
    def foreign(self) -> ForeignSearch | None:
        """scikit-learn's search, for the metrics that our kernels lack."""
        if self.index.kind is not None:
            return None
        params = dict(self.metric_params)
        return ForeignSearch(
            self.index.batch().X,
            self.index.row_weights > 0,
            n_neighbors=1,
            algorithm=self.index.algorithm,
            leaf_size=self.leaf_size,
            metric=self.metric,
            p=params.pop("p") if self.metric == "minkowski" else 2,
            metric_params=params or None,
        )

    def check(self) -> None:
        codes = self.index.codes
        if len(codes) != len(self.classes) or any(
            not 0 <= output.min() <= output.max() < len(classes)
            for output, classes in zip(codes, self.classes, strict=True)
        ):
            raise ValueError("the label codes are out of range")


def from_format_1(state: State) -> State:
    """Take the model out of an estimator's state in format 1."""
    X, codes, weights = state.pop("_rows")
    classes, outputs_2d = state.pop("classes_"), state.pop("outputs_2d_")
    del state["n_samples_fit_"]
    return {
        "inputs": pop_format_1_inputs(state, "KNNClassifier"),
        "index": {
            "kind": state.pop("_kind"),
            "algorithm": state["algorithm"],
            "X": X,
            "codes": codes,
            "weights": weights,
        },
        "metric": state.pop("effective_metric_"),
        "metric_params": state.pop("effective_metric_params_"),
        "leaf_size": state["leaf_size"],
        "classes": classes if outputs_2d else [classes],
        "class_weight": state["class_weight"],
        "outputs_2d": outputs_2d,
        "n_neighbors": state.pop("n_neighbors_"),
        "loo_scores": state.pop("loo_scores_", None),
    }
