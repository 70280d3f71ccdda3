"""The half of KNNClassifier that finds neighbours, and knows nothing of classes."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._core import parameters as rules
from .._core.block import Array, Matrix, as_matrix, as_table
from .._core.chunks import CACHE_ITEMS, rows_within
from .._core.cost import ITEM_NS
from .._core.estimator import Estimator
from .._core.inputs import Columns, InputMap
from .._core.threads import Workers
from .._kernels.heap import Found
from .._kernels.vote import list_rows
from ._metrics import in_user_scale
from ._model import KNNModel
from ._voting import NO_ROWS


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

    may_shrink = X.size > CACHE_ITEMS // 4 and fill(np.empty(X[:64].shape, np.float32), 0, 64)
    narrow = attempt(np.float32) if may_shrink else None
    return attempt(X.dtype) if narrow is None else narrow


def _check_foreign(X: Any, metric: Any, owner: str) -> Matrix:
    return check_array(
        X,
        accept_sparse="csr",
        dtype=float,
        order="C",
        ensure_all_finite="allow-nan" if metric == "nan_euclidean" else True,
        estimator=owner,
        input_name="X",
    )


class NeighborSearch(Estimator[KNNModel]):
    """Checks rows and queries, and searches on our kernels or through scikit-learn."""

    n_neighbors: int | str

    def _own_rows(
        self, X: Any, inputs: InputMap | None, kind: int | None, metric: Any
    ) -> tuple[InputMap, Matrix]:
        """Return the input map, new unless given, and a copy of the rows under it."""
        owner, workers = type(self).__name__, self._workers
        if kind is None:
            matrix = _check_foreign(X, metric, owner).copy()
            inputs = inputs or InputMap(columns=Columns.of(X, owner), scale=1.0)
            inputs.columns.verify(X)
            return inputs, matrix
        if inputs is None:
            inputs, source = InputMap.fit(X, owner, workers)
        else:
            source = inputs.source(X, workers)
        matrix = as_matrix(source.X, inputs.scale)
        return inputs, matrix.copy() if sparse.issparse(matrix) else _compact_copy(matrix, workers)

    def _check_k(self, model: KNNModel, k: Any, leave_out: bool) -> int:
        if k is None:
            k = model.n_neighbors if self.n_neighbors == "auto" else self.n_neighbors
        if type(k) is not int or k < 1:
            rules.integer(1).check("n_neighbors", k)
        if k > model.index.n_voters - leave_out:
            raise ValueError(
                f"Expected n_neighbors {'<' if leave_out else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {model.index.n_voters}."
            )
        return int(k)

    def _queries(self, model: KNNModel, X: Any) -> tuple[Matrix, Any]:
        if X is not None:
            return model.inputs.queries(X, self._workers)
        X = model.index.batch().X
        return X, as_table(X)

    def _search(self, model: KNNModel, X: Any, n_neighbors: Any) -> tuple[Array, Array]:
        k, workers = self._check_k(model, n_neighbors, X is None), self._workers
        if model.foreign and X is None:
            everyone = np.arange(model.index.n_rows)
            return model.foreign.kneighbors_apart(everyone, everyone, k, workers)
        if model.foreign:
            queries = _check_foreign(X, model.metric, type(self).__name__)
            model.inputs.columns.verify(X)
            return model.foreign.kneighbors(queries, k, workers)
        queries, table = self._queries(model, X)
        distances, indices = np.empty((table.n_rows, k)), np.empty((table.n_rows, k), np.int64)
        following = model.index.entries.following

        def unfold(found: Found, rows: Array) -> None:
            lists = np.empty((len(rows), k)), np.empty((len(rows), k), np.int64)
            list_rows(found, following, rows if X is None else NO_ROWS, *lists)
            distances[rows] = in_user_scale(lists[0], model.metric, model.inputs)
            indices[rows] = lists[1]

        model.index.search(queries, table, k + (X is None), unfold, workers)
        return distances, indices

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows. Among equally near ones, earlier rows go first.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), default=None
            Query rows. None finds each training row's neighbours among the others.
        n_neighbors : int, default=None
            How many to find, if not the classifier's own number.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Distances in rising order. Only if `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
            Positions of those rows among the training rows held.
        """
        distances, indices = self._search(self._fitted(), X, n_neighbors)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return the result of `kneighbors` as a sparse matrix.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), default=None
            As in `kneighbors`.
        n_neighbors : int, default=None
            As in `kneighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the entries are ones or distances.

        Returns
        -------
        graph : CSR matrix of shape (n_queries, n_samples_fit)
            Row i has an entry for each neighbour of query i.
        """
        rules.one_of("connectivity", "distance").check("mode", mode)
        model = self._fitted()
        distances, indices = self._search(model, X, n_neighbors)
        if mode == "connectivity":
            distances[:] = 1
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        shape = len(indices), model.index.n_rows
        return sparse.csr_matrix((distances.ravel(), indices.ravel(), starts), shape)
