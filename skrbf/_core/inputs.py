"""The fitted map from users' rows to the rows that kernels read."""

import functools
import math
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .block import Array, Block, Matrix, as_matrix, as_table, magnitudes, widest
from .record import Record, State
from .source import Source
from .threads import Workers
from .validation import (
    EXACT_INTEGERS,
    as_numeric,
    is_dask,
    is_plain,
    refuse_merged_integers,
    refuse_non_finite,
)

# Squared distances, summed over any number of weighted rows, must stay normal floats.
_FIT_EXPONENT = 300
_LARGEST = 2.0**480
_SMALLEST = 2.0**-440


@functools.cache
def _stand_in(owner: str) -> type:
    """Return a class for `validate_data` to write to, whose name appears in its messages."""
    return type(owner, (BaseEstimator,), {})


def _names_of(X: Any) -> list[Any]:
    # An Arrow table's `columns` are its data. Ask the type: a pandas column could have this name.
    names = X.column_names if hasattr(type(X), "column_names") else getattr(X, "columns", [])
    return names.tolist() if hasattr(names, "tolist") else list(names)


class Columns(Record):
    """The columns that a model was fitted on."""

    owner: str  # the estimator's class, for messages
    n_features: int
    names: Array | None  # (n_features,) of str, if the table had names

    @classmethod
    def of(cls, X: Any, owner: str) -> Self:
        """Return the columns of a table that is known to be two-dimensional."""
        if is_plain(X):
            return cls(owner=owner, n_features=X.shape[1], names=None)
        seen = _stand_in(owner)()
        validate_data(seen, X, skip_check_array=True)
        names = getattr(seen, "feature_names_in_", None)
        return cls(owner=owner, n_features=seen.n_features_in_, names=names)

    @functools.cached_property
    def _name_list(self) -> list[str] | None:
        return None if self.names is None else self.names.tolist()

    def verify(self, X: Any) -> None:
        """Raise or warn, as scikit-learn does, unless a table has these columns."""
        # The plain cases first: `validate_data` takes longer than a one-row prediction.
        if self.names is None:
            if is_plain(X) and X.shape[1:] == (self.n_features,):
                return
        elif _names_of(X) == self._name_list:
            return
        fitted = _stand_in(self.owner)()
        fitted.n_features_in_ = self.n_features
        if self.names is not None:
            fitted.feature_names_in_ = self.names
        validate_data(fitted, X, skip_check_array=True, reset=False)

    def check(self) -> None:
        if self.names is not None and len(self.names) != self.n_features:
            raise ValueError(f"there are {len(self.names)} names for {self.n_features} columns")


def pop_format_1_columns(state: State, owner: str) -> State:
    """Take the state of `Columns` out of an estimator's state in format 1."""
    n_features, names = state.pop("n_features_in_"), state.pop("feature_names_in_", None)
    return {"owner": owner, "n_features": n_features, "names": names}


def _open(X: Any, owner: str) -> tuple[Source, Any]:
    """Return the rows as a source, and a table with their columns."""
    if is_dask(X):
        from .dask import DaskSource, by_rows

        return DaskSource(by_rows(X)), as_numeric(np.zeros((1, *X.shape[1:]), X.dtype), owner)
    return Source(as_numeric(X, owner)), X


def _block_magnitudes(block: Block, allows_nan: bool, workers: Workers) -> tuple[float, float]:
    least, most = magnitudes(block.table, workers)
    if allows_nan and math.isnan(most):
        values = block.X if isinstance(block.X, np.ndarray) else block.X.data
        lowest, highest = (each.reduce(values, None, initial=0) for each in (np.fmin, np.fmax))
        most = float(max(-lowest, highest))
    return least, most


def _choose_scale(least: float, most: float) -> float:
    """Return the power of two that brings the data to where squares are safe."""
    if least > _SMALLEST and most < 2.0**_FIT_EXPONENT:
        return 1.0
    scale = 2.0 ** min(_FIT_EXPONENT - math.frexp(most)[1], 1000)
    if scale < 1 and least * scale < _SMALLEST:
        raise ValueError(
            f"X holds magnitudes from {least:.3g} to {most:.3g}, too wide a range: squared "
            "distances would overflow or underflow float64. Clip the largest values."
        )
    return scale


class InputMap(Record):
    """Checks numeric rows, and multiplies them by a power of two, which rounds nothing.

    Models hold their points in these *internal* coordinates. The scale is 1 unless squares of
    the data would overflow or underflow.
    """

    columns: Columns
    scale: float

    allows_nan = False

    @classmethod
    def _magnitudes(
        cls, X: Any, source: Source, columns: Columns, workers: Workers
    ) -> tuple[float, float]:
        """Return the smallest nonzero and the largest magnitude, after checking the values."""
        least, most = widest(source.map(_block_magnitudes, cls.allows_nan, workers))
        if not math.isfinite(most):
            source.map(refuse_non_finite, columns.names, cls.allows_nan)
        if most >= EXACT_INTEGERS and source.is_local:  # Dask chunks are checked as they are read
            refuse_merged_integers(X)
        return least, most

    @classmethod
    def fit(cls, X: Any, owner: str, workers: Workers, **fields: Any) -> tuple[Self, Source]:
        """Return the map for some training rows, and those rows under it."""
        source, table = _open(X, owner)
        columns = Columns.of(table, owner)
        scale = _choose_scale(*cls._magnitudes(X, source, columns, workers))
        return cls(columns=columns, scale=scale, **fields), source.scaled(scale)

    def source(self, X: Any, workers: Workers) -> Source:
        """Return more rows, of any number."""
        source, table = _open(X, self.columns.owner)
        self.columns.verify(table)
        self._check_reach(self._magnitudes(X, source, self.columns, workers)[1])
        return source.scaled(self.scale)

    def queries(self, X: Any, workers: Workers) -> Matrix:
        """Return rows that fit in memory."""
        matrix = as_matrix(as_numeric(X, self.columns.owner), workers=workers)
        self.columns.verify(X)
        if not magnitudes(as_table(matrix), workers)[1] < EXACT_INTEGERS or self.scale != 1:
            self._check_reach(self._magnitudes(X, Source(matrix), self.columns, workers)[1])
            matrix = as_matrix(matrix, self.scale)
        return matrix

    def _check_reach(self, most: float) -> None:
        if most * self.scale > _LARGEST:
            raise ValueError(
                f"X holds a value of magnitude {most:.3g}, too large beside the fitted data: "
                "squared distances would overflow float64."
            )

    def to_internal(self, lengths: Any) -> Any:
        """Convert coordinates or distances from the user's scale, into a new array."""
        return lengths * self.scale

    def to_user(self, values: Any, power: int = 1) -> Any:
        """Convert coordinates or distances back, or with `power` 2 their squares."""
        if self.scale != 1:
            with np.errstate(over="ignore"):
                for _ in range(power):  # the scale's square could overflow
                    values = values / self.scale
        return values

    def check(self) -> None:
        if math.frexp(self.scale)[0] != 0.5:
            raise ValueError(f"the scale {self.scale} is not a power of two")


def pop_format_1_inputs(state: State, owner: str) -> State:
    """Take the state of an `InputMap` out of an estimator's state in format 1."""
    return {"columns": pop_format_1_columns(state, owner), "scale": state.pop("_unit")}
