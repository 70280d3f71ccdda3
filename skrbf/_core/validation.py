"""Turn users' rows and weights into arrays, or into an error that names the cause."""

import sys
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .block import Array, Block, Matrix

EXACT_INTEGERS = 2**53  # float64 holds every integer up to this one

_LARGEST_WEIGHT = 1e100  # weighted sums of squared distances must not overflow
_ENCODER_HINT = "Put skrbf.MixedEncoder() before the estimator to encode such columns."


def is_dask(X: Any) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(X, module.Array)


def is_plain(X: Any) -> bool:
    """Tell whether `X` is an array or a CSR matrix, and so has no names to check."""
    return type(X) in (np.ndarray, sparse.csr_array, sparse.csr_matrix)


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


def refuse_merged_integers(X: Any) -> None:
    for name, values in enumerate([X.tocsr().data]) if sparse.issparse(X) else _columns(X):
        if values.dtype.kind in "iu":
            values = values[(values > EXACT_INTEGERS) | (values < -EXACT_INTEGERS)]
        if values.dtype.kind in "iuO" and any(
            isinstance(v, Integral) and int(v) != float(v) for v in values.tolist()
        ):
            place = "X" if sparse.issparse(X) else f"Column {name!r} of X"
            raise ValueError(
                f"{place} holds integers above 2**53, which float64 cannot tell apart. "
                "Subtract an offset, or convert them to float to accept the rounding."
            )


def refuse_non_finite(block: Block, names: Array | None, allows_nan: bool) -> None:
    is_dense = isinstance(block.X, np.ndarray)
    values = block.X.ravel() if is_dense else block.X.data
    for at in np.flatnonzero(np.isinf(values) if allows_nan else ~np.isfinite(values))[:1]:
        column = int(at % block.X.shape[1] if is_dense else block.X.indices[at])
        place = f"column {column if names is None else names[column]!r}"
        if np.isnan(values[at]):
            raise ValueError(f"Input X contains NaN in {place}. {_ENCODER_HINT}")
        raise ValueError(f"Input X contains infinity in {place}.")


def _is_plain_frame(X: Any) -> bool:
    """Tell whether `X` is a pandas frame of NumPy's numbers alone."""
    module = sys.modules.get("pandas")
    if module is None or type(X) is not module.DataFrame:
        return False
    return all(isinstance(each, np.dtype) and each.kind in "fiu" for each in set(X.dtypes.tolist()))


def as_numeric(X: Any, owner: str | None = None) -> Matrix:
    """Return `X` as a numeric 2-D array or sparse matrix. `owner` is for error messages."""
    # The plain case first: `check_array` takes longer than a one-row prediction.
    if is_plain(X) and X.ndim == 2 and all(X.shape) and X.dtype.kind in "fiub":
        return X
    if _is_plain_frame(X) and all(X.shape):
        return X.to_numpy()
    if np.ma.is_masked(X):
        raise ValueError(f"Input X has masked (missing) values. {_ENCODER_HINT}")
    try:
        array = check_array(
            X, accept_sparse="csr", ensure_all_finite=False, estimator=owner, input_name="X"
        )
        if array.dtype.kind not in "fiub":
            _refuse_text(X)
            array = array.astype(np.float64)
    except TypeError, ValueError:
        _refuse_text(X)
        raise
    return array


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
