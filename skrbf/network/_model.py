"""The fitted state of the networks."""

import functools

import numpy as np

from .._core.block import Array, Block, Matrix, as_matrix
from .._core.inputs import InputMap, pop_format_1_inputs
from .._core.record import Record, State, floats
from ._space import Space
from ._units import Head, HiddenLayer, Units


class NetworkModel(Record):
    inputs: InputMap
    offset: Array = floats("n_features")
    scale: Array = floats("n_features")
    limit: float
    metric: Array
    centers: Array = floats("n_units", "n_features")
    widths: Array = floats("n_units")
    basis: str
    normalize: bool
    alpha: float
    coef: Array = floats("n_outputs", "n_units")
    intercept: Array = floats("n_outputs")
    logit_coef: Array | None = floats("n_outputs", "n_units")
    logit_intercept: Array | None = floats("n_outputs")
    loss_curve: Array
    classes: Array | None
    is_flat: bool
    kept_rows: Matrix
    kept_weights: Array = floats("n_kept")
    kept_targets: Array

    @functools.cached_property
    def space(self) -> Space:
        return Space(self.offset, self.scale, self.limit, self.metric)

    @functools.cached_property
    def layer(self) -> HiddenLayer:
        return HiddenLayer(Units(self.centers, self.widths, self.basis, self.normalize))

    @functools.cached_property
    def head(self) -> Head:
        return Head(self.coef, self.intercept)

    @functools.cached_property
    def logits(self) -> Head:
        assert self.logit_coef is not None
        assert self.logit_intercept is not None
        return Head(self.logit_coef, self.logit_intercept)

    def check(self) -> None:
        if self.metric.shape[-1] != len(self.scale) or not np.isfinite(self.metric).all():
            raise ValueError("the metric does not suit the columns")

    def kept(self) -> Block:
        field = "targets" if self.classes is None else "codes"
        return Block.of(as_matrix(self.kept_rows), self.kept_weights, **{field: self.kept_targets})


def from_format_1(state: State, owner: str) -> State:
    """Take the model out of an estimator's state in format 1."""
    inputs = pop_format_1_inputs(state, owner)
    rows, weights, targets = state.pop("_kept")
    del state["n_centers_"], state["n_iter_"], state["_n_features_out"]
    return {
        "inputs": inputs,
        "offset": state.pop("_offset"),
        "scale": state.pop("scale_") / inputs["scale"],
        "limit": state.pop("_limit"),
        "metric": state.pop("metric_"),
        "centers": state.pop("_centers"),
        "widths": state.pop("widths_"),
        "basis": state.pop("basis_"),
        "normalize": state.pop("_normalized"),
        "alpha": state.pop("alpha_"),
        "coef": state.pop("coef_"),
        "intercept": state.pop("intercept_"),
        "logit_coef": state.pop("logit_coef_", None),
        "logit_intercept": state.pop("logit_intercept_", None),
        "loss_curve": state.pop("loss_curve_"),
        "classes": state.pop("classes_", None),
        "is_flat": state.pop("_is_flat", False),
        "kept_rows": rows,
        "kept_weights": weights,
        "kept_targets": targets,
    }
