"""Check training rows and queries, and take a copy of the former."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import neighbors
from sklearn.utils.validation import check_is_fitted

from .._core.block import Array, Matrix, as_matrix
from .._core.chunks import CACHE_ITEMS, rows_within
from .._core.cost import ITEM_NS
from .._core.inputs import Columns, InputMap
from .._core.threads import Workers
from .._core.validation import is_dask
from ._foreign import check_rows
from ._lookup import nearest_rows
from ._metrics import Metric
from ._model import SearchModel

TREES = neighbors.KDTree, neighbors.BallTree

_N_PROBES = 64


def _compact_copy(X: Array, workers: Workers) -> Any:
    """Copy rows, and large ones as float32 if that changes no value, as with counts."""

    def fill(copy: Array, start: int, stop: int) -> bool:
        with np.errstate(over="ignore"):
            copy[start:stop] = X[start:stop]
        return copy.dtype == X.dtype or np.array_equal(copy[start:stop], X[start:stop])

    def attempt(dtype: Any) -> Array | None:
        copy, chunk = np.empty(X.shape, dtype), rows_within(CACHE_ITEMS // 4, X.shape[1])
        parts = workers.run(partial(fill, copy), len(X), ITEM_NS * X.shape[1], max_chunk=chunk)
        return copy if all(parts) else None

    head = np.empty(X[:_N_PROBES].shape, np.float32)
    may_shrink = X.size > CACHE_ITEMS // 4 and fill(head, 0, _N_PROBES)
    narrow = attempt(np.float32) if may_shrink else None
    return attempt(X.dtype) if narrow is None else narrow


def own_rows(
    X: Any, inputs: InputMap | None, metric: Metric, owner: str, workers: Workers
) -> tuple[InputMap, Matrix]:
    """Return the input map, new unless given, and a copy of the training rows under it."""
    if isinstance(X, TREES):
        X = np.asarray(X.data)
    elif isinstance(X, neighbors.NearestNeighbors):
        check_is_fitted(X)
        X = X._fit_X  # scikit-learn has no public way to get them
    elif is_dask(X):
        X = X.compute()
    if metric.surrogate.kind is None:
        matrix = check_rows(X, metric, owner).copy()
        inputs = inputs or InputMap(columns=Columns.of(X, owner), scale=1.0)
        inputs.columns.verify(X)
        return inputs, matrix
    if inputs is None:
        inputs, source = InputMap.fit(X, owner, workers)
    else:
        source = inputs.source(X, workers)
    matrix = as_matrix(source.X, inputs.scale)
    return inputs, matrix.copy() if sparse.issparse(matrix) else _compact_copy(matrix, workers)


def check_queries(model: SearchModel, X: Any, workers: Workers) -> Matrix | None:
    """Return queries in internal coordinates. None, for the training rows, stays None."""
    if X is None:
        return None
    if model.index.surrogate.kind is not None:
        return model.inputs.queries(X, workers)
    queries = check_rows(X, model.index.metric, model.inputs.columns.owner)
    model.inputs.columns.verify(X)
    return queries


def require_same_metric(tree: Any, model: SearchModel, workers: Workers) -> None:
    """Refuse a tree that was built for another metric, which scikit-learn would go on to use."""
    index = model.index
    if index.n_searched == index.n_rows == len(tree.data):
        probes, k = np.array(tree.data[:_N_PROBES]), min(index.n_rows, 5)
        distances = nearest_rows(index, model.inputs.to_internal(probes), k, workers)[0]
        if not np.allclose(model.to_user(distances), tree.query(probes, k)[0], rtol=1e-6):
            raise ValueError(
                f"This {type(tree).__name__} was built with another metric than "
                f"{index.metric.name!r}. Give the estimator the tree's metric."
            )
