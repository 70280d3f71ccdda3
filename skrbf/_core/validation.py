"""Turn users' rows and weights into ours, or into an error that names the cause."""

import math
import sys
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .._kernels.table import Table
from .block import Array, Block, Matrix, as_matrix, as_table, magnitudes, widest
from .source import Source
from .threads import Workers

# Squared distances, summed over any number of weighted rows, must stay normal floats.
_FIT_EXPONENT = 300
_LARGEST = 2.0**480
_SMALLEST = 2.0**-440
_LARGEST_WEIGHT = 1e100

_ENCODER_HINT = "Put skrbf.MixedEncoder() before the estimator to encode such columns."


def is_dask(X: Any) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(X, module.Array)


def _columns(X: Any) -> Iterator[tuple[Any, Array]]:
    """Yield the name and the values of each column, for error messages."""
    if hasattr(X, "columns"):
        for index, name in enumerate(X.columns):
            yield name, np.asarray(X.iloc[:, index] if hasattr(X, "iloc") else X[name])
    elif not sparse.issparse(X):
        array = X if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
        yield from enumerate(array.T if array.ndim == 2 else ())


def _refuse_text(X: Any) -> None:
    for name, values in _columns(X):
        if values.dtype.kind in "MmSUT" or (
            values.dtype == object
            and any(isinstance(v, str | bytes) or hasattr(v, "isoformat") for v in values)
        ):
            raise ValueError(
                f"Column {name!r} of X holds text (strings) or dates, which cannot be "
                f"converted to float. {_ENCODER_HINT}"
            )


def _refuse_merged_integers(X: Any) -> None:
    for name, values in enumerate([X.tocsr().data]) if sparse.issparse(X) else _columns(X):
        if values.dtype.kind in "iu":
            values = values[(values > 2**53) | (values < -(2**53))]
        if values.dtype.kind in "iuO" and any(
            isinstance(v, Integral) and int(v) != float(v) for v in values.tolist()
        ):
            place = "X" if sparse.issparse(X) else f"Column {name!r} of X"
            raise ValueError(
                f"{place} holds integers above 2**53, which float64 cannot tell apart. "
                "Subtract an offset, or convert them to float to accept the rounding."
            )


def _refuse_non_finite(block: Block, names: Any) -> None:
    is_dense = isinstance(block.X, np.ndarray)
    values = block.X.ravel() if is_dense else block.X.data
    for at in np.flatnonzero(~np.isfinite(values))[:1]:
        column = int(at % block.X.shape[1] if is_dense else block.X.indices[at])
        place = f"column {column if names is None else names[column]!r}"
        if np.isnan(values[at]):
            raise ValueError(f"Input X contains NaN in {place}. {_ENCODER_HINT}")
        raise ValueError(f"Input X contains infinity in {place}.")


def check_columns(estimator: Any, X: Any, *, reset: bool) -> Matrix:
    """Return `X` as a numeric 2-D array or sparse matrix, and set or check its columns."""
    if (  # the plain case: `validate_data` takes longer than a one-row prediction
        type(X) is np.ndarray
        and X.ndim == 2
        and X.size
        and X.dtype.kind in "fiub"
        and "feature_names_in_" not in vars(estimator)
    ):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return X
    if np.ma.is_masked(X):
        raise ValueError(f"Input X has masked (missing) values. {_ENCODER_HINT}")
    try:
        array = validate_data(
            estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False
        )
        if array.dtype.kind not in "fiub":
            _refuse_text(X)
            array = array.astype(np.float64)
    except (TypeError, ValueError):
        _refuse_text(X)
        raise
    return array


def _check_values(estimator: Any, original: Any, source: Source, most: float) -> None:
    if not math.isfinite(most):
        source.map(_refuse_non_finite, getattr(estimator, "feature_names_in_", None))
    if most >= 2**53 and source.is_local:
        _refuse_merged_integers(original)


def _check_reach(most: float, unit: float) -> None:
    if most * unit > _LARGEST:
        raise ValueError(
            f"X holds a value of magnitude {most:.3g}, too large beside the fitted data: "
            "squared distances would overflow float64."
        )


def _choose_unit(least: float, most: float) -> float:
    """Return the power of two that brings the data to where squares are safe."""
    if least > _SMALLEST and most < 2.0**_FIT_EXPONENT:
        return 1.0
    unit = 2.0 ** min(_FIT_EXPONENT - math.frexp(most)[1], 1000)
    if unit < 1 and least * unit < _SMALLEST:
        raise ValueError(
            f"X holds magnitudes from {least:.3g} to {most:.3g}, too wide a range: squared "
            "distances would overflow or underflow float64. Clip the largest values."
        )
    return unit


def _block_magnitudes(block: Block, workers: Workers) -> tuple[float, float]:
    return magnitudes(block.table, workers)


def check_source(estimator: Any, X: Any, workers: Workers, *, reset: bool) -> Source:
    """Validate training rows. With `reset`, record their columns and their unit."""
    source: Source
    if is_dask(X):
        from .dask import DaskSource, by_rows

        source = DaskSource(by_rows(X))
        check_columns(estimator, np.zeros((1, *X.shape[1:]), X.dtype), reset=reset)
    else:
        source = Source(check_columns(estimator, X, reset=reset))
    least, most = widest(source.map(_block_magnitudes, workers))
    _check_values(estimator, X, source, most)
    if reset:
        estimator._unit = _choose_unit(least, most)
    _check_reach(most, estimator._unit)
    return source if estimator._unit == 1 else source.replace(unit=estimator._unit)


def check_queries(estimator: Any, X: Any, workers: Workers) -> tuple[Matrix, Table]:
    """Validate the rows to predict on, and return them in the fitted unit."""
    matrix = as_matrix(check_columns(estimator, X, reset=False))
    table = as_table(matrix)
    most = magnitudes(table, workers)[1]
    if not most < 2**53:
        _check_values(estimator, X, Source(matrix), most)
    _check_reach(most, estimator._unit)
    if estimator._unit == 1:
        return matrix, table
    matrix = as_matrix(matrix, estimator._unit)
    return matrix, as_table(matrix)


def check_weights(
    weights: Any, n_rows: int, name: str = "sample_weight", *, lazy: bool = False
) -> Any:
    """Return per-row weights as float64, or None. With `lazy`, a Dask array stays one."""
    if weights is None:
        return None
    if lazy and is_dask(weights):
        from .dask import by_rows

        weights = by_rows(weights).astype(np.float64)
    elif np.isscalar(weights):
        weights = np.full(n_rows, weights, np.float64)
    else:
        weights = check_array(
            weights, ensure_2d=False, dtype=np.float64, order="C", input_name=name
        )
    if weights.shape != (n_rows,):
        raise ValueError(f"{name}.shape == {weights.shape}, expected {(n_rows,)}.")
    least, most = float(weights.min()), float(weights.max())
    if not 0 <= least <= most <= _LARGEST_WEIGHT:
        raise ValueError(
            f"{name} must be neither negative, NaN nor above {_LARGEST_WEIGHT:g}, but it "
            f"runs from {least:g} to {most:g}."
        )
    if most == 0:
        raise ValueError(f"{name} must contain at least one non-zero number: all weights are zero.")
    return weights
