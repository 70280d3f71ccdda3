"""The fitted state of the networks, and the pass from a user's rows to outputs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.block import Array, Block, Matrix, as_matrix, dense, stack
from .._core.chunks import TEMPORARY_ITEMS, rows_within
from .._core.cost import EXP_NS, ITEM_NS, SCATTERED_NS, tile_ns
from .._core.inputs import pop_format_1_inputs
from .._core.record import Record, State, floats, integers
from .._core.threads import Workers
from ._calibration import Spread
from ._importances import swap_importances
from ._layer import Head, HiddenLayer
from ._reading import TableMap
from ._space import WIDE, Space
from ._units import softmax


class KeptRows(Record):
    """A weighted sample of the training rows, from which `partial_fit` goes on."""

    cells: Matrix  # (n_kept, n_features)
    weights: Array = floats("n_kept")
    codes: Array | None = integers("n_kept", dtype=np.int32)
    targets: Array | None = floats("n_kept", "n_outputs")
    variances: Array | None = floats("n_kept", "n_outputs")

    def block(self) -> Block:
        labels = {"codes": self.codes, "targets": self.targets, "variances": self.variances}
        return Block.of(as_matrix(self.cells), self.weights, **labels)


class NetworkModel(Record):
    inputs: TableMap
    space: Space
    layer: HiddenLayer
    coef: Array = floats("n_outputs", "n_units")
    intercept: Array = floats("n_outputs")
    alpha: float | Array  # one for each output, if they differ
    learning_curve: Array = floats("n_checks")
    loss_curve: Array = floats("n_iterations")
    kept: KeptRows
    # Of a classifier.
    classes: Array | None
    logit_coef: Array | None = floats("n_outputs", "n_units")
    logit_intercept: Array | None = floats("n_outputs")
    # Of a regressor.
    spread: Spread | None
    is_flat: bool  # `y` was one-dimensional

    @functools.cached_property
    def outputs(self) -> Head:
        return Head(self.layer, self.coef, self.intercept)

    @functools.cached_property
    def logits(self) -> Head:
        assert self.logit_coef is not None
        assert self.logit_intercept is not None
        return Head(self.layer, self.logit_coef, self.logit_intercept)

    def outputs_and_spreads(self, points: Matrix) -> Array:
        """Return both, side by side."""
        if self.spread is None:
            raise ValueError("A network saved by skrbf 0.1 knows no spread. Fit it again.")
        return np.hstack([self.outputs(points), self.spread(points)])

    def apply(self, function: Callable[[Matrix], Matrix], X: Any, workers: Workers) -> Matrix:
        """Return `function` of the coordinates of a user's rows, computed in chunks."""
        return self._apply_to_cells(function, self.inputs.cells(X, workers), workers)

    def _apply_to_cells(
        self, function: Callable[[Matrix], Matrix], cells: Matrix, workers: Workers
    ) -> Matrix:
        if cells.shape[0] == 1:
            return function(self.space(cells))
        width, n_units = self.layer.units.centers.shape[1], self.layer.spans[0].stop
        parts = workers.run(
            lambda start, stop: function(self.space(cells[start:stop])),
            cells.shape[0],
            tile_ns(n_units, min(width, WIDE)) + EXP_NS * n_units + 5 * SCATTERED_NS * width,
            chunk_ns=ITEM_NS * width * self.layer.n_units,  # each reads all the units
            max_chunk=rows_within(
                TEMPORARY_ITEMS // 4, max(min(width, WIDE), len(self.layer.spans))
            ),
            label="Predicting",
        )
        return stack(parts)

    @functools.cached_property
    def centers(self) -> Matrix:
        """The units' centres, as the user would write them."""
        cells = self.space.inverse(self.layer.units.centers)
        return self.inputs.restore(cells[self.layer.unit_centers])

    def outlines(self, directions: Array) -> Array:
        """Return the rows one width from each centre, (n_directions, n_centers, n_features).

        `directions` are unit vectors among the smooth coordinates.
        """
        units = self.layer.units
        points = np.repeat(dense(units.centers)[None], len(directions), axis=0)
        points[..., : directions.shape[1]] += directions[:, None] * units.widths[:, None]
        cells = self.inputs.to_user(self.space.inverse(np.concatenate(points)))
        return cells.reshape(*points.shape[:2], -1)

    @functools.cached_property
    def importances(self) -> Array:
        cells = as_matrix(self.kept.cells)
        if cells.shape[0] < 2:
            cells = as_matrix(self.space.inverse(self.layer.units.centers))
        scales = np.abs(self.coef).max(axis=1) if self.spread is None else self.spread.far

        def comparable_outputs(points: Matrix) -> Array:
            if self.classes is not None:
                return softmax(self.logits(points))
            return self.outputs(points) / scales.clip(1e-300)

        return swap_importances(
            cells, lambda rows: self._apply_to_cells(comparable_outputs, rows, Workers(1))
        )

    def check(self) -> None:
        units, n_features = self.layer.units, self.inputs.columns.n_features
        if self.coef.shape[1] != self.layer.n_units or self.kept.cells.shape != (
            len(self.kept.weights),
            n_features,
        ):
            raise ValueError("the weights or the kept rows have the wrong shape")
        if units.centers.shape[1] != self.space.n_smooth + len(units.caps):
            raise ValueError("the centres do not lie in the space")
        if self.classes is not None and len(self.classes) != len(self.coef):
            raise ValueError("the classes do not match the outputs")


def from_format_1(state: State, owner: str) -> State:
    """Take the model out of an estimator's state in format 1: a linear space, and one region."""
    inputs, none = pop_format_1_inputs(state, owner), np.zeros(0, np.int64)
    cells, weights, y = state.pop("_kept")
    classes = state.pop("classes_", None)
    del state["n_centers_"], state["n_iter_"], state["_n_features_out"]
    space = {
        "offset": state.pop("_offset"),
        "columns": np.arange(inputs["columns"]["n_features"]),
        "scale": state.pop("scale_") / inputs["scale"],
        "limit": state.pop("_limit"),
        "warp": None,
        "metric": state.pop("metric_"),
        **dict.fromkeys(["ranked", "categories", "flagged"], none),
        "level_factor": 1.0,
        "caps": np.zeros(0),
    }
    units = {
        "centers": state.pop("_centers"),
        "widths": state.pop("widths_"),
        "caps": np.zeros(0),
        "basis": state.pop("basis_"),
        "cusp": 0.0,
        "normalize": state.pop("_normalized"),
    }
    codes, targets = (None, y) if classes is None else (y, None)
    return {
        "inputs": inputs | {"schema": None},
        "space": space,
        "layer": {"units": units, "regions": None},
        "coef": state.pop("coef_"),
        "intercept": state.pop("intercept_"),
        "alpha": state.pop("alpha_"),
        "learning_curve": np.zeros(0),
        "loss_curve": state.pop("loss_curve_"),
        "kept": {
            "cells": cells,
            "weights": weights,
            "codes": codes,
            "targets": targets,
            "variances": None if targets is None else np.zeros(targets.shape),
        },
        "classes": classes,
        "logit_coef": state.pop("logit_coef_", None),
        "logit_intercept": state.pop("logit_intercept_", None),
        "spread": None,
        "is_flat": state.pop("_is_flat", False),
    }
