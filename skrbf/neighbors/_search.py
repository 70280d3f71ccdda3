"""The half of KNNClassifier that finds neighbours, and knows nothing of classes."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from .._core import parameters as rules
from .._core.block import Array, Matrix, as_matrix, as_table
from .._core.estimator import Estimator
from .._core.threads import Workers
from .._core.validation import check_queries, check_source
from .._kernels.heap import Found
from .._kernels.vote import list_rows
from ._index import Index
from ._metrics import ForeignSearch, in_user_units
from ._voting import NO_ROWS

_COPY_ITEMS = 2**17


def _compact_copy(X: Array, workers: Workers) -> Any:
    """Copy rows, and large ones as float32 if that changes no value, as with counts."""

    def fill(copy: Array, start: int, stop: int) -> bool:
        with np.errstate(over="ignore"):
            copy[start:stop] = X[start:stop]
        return copy.dtype == X.dtype or np.array_equal(copy[start:stop], X[start:stop])

    def attempt(dtype: Any) -> Array | None:
        copy, chunk = np.empty(X.shape, dtype), _COPY_ITEMS // X.shape[1] + 32
        parts = workers.run(partial(fill, copy), len(X), 0.5 * X.shape[1], max_chunk=chunk)
        return copy if all(parts) else None

    may_shrink = X.size > _COPY_ITEMS and fill(np.empty(X[:64].shape, np.float32), 0, 64)
    narrow = attempt(np.float32) if may_shrink else None
    return attempt(X.dtype) if narrow is None else narrow


class NeighborSearch(Estimator):
    """Checks rows and queries, and searches on our kernels or through scikit-learn."""

    n_neighbors: int | str
    algorithm: str
    leaf_size: int
    n_neighbors_: int
    n_samples_fit_: int
    effective_metric_: Any
    effective_metric_params_: dict[str, Any]
    _kind: int | None  # the kernels' code for the metric, if they search
    _index: Index

    def _check_foreign(self, X: Any, *, reset: bool) -> Matrix:
        finite = "allow-nan" if self.effective_metric_ == "nan_euclidean" else True
        checks = {"accept_sparse": "csr", "ensure_all_finite": finite, "order": "C"}
        return validate_data(self, X, reset=reset, dtype=float, **checks)

    def _own_copy(self, X: Any, *, reset: bool) -> Matrix:
        if self._kind is None:
            self._unit = 1.0
            return self._check_foreign(X, reset=reset).copy()
        source = check_source(self, X, self._workers, reset=reset)
        matrix = as_matrix(source.X, self._unit)
        return matrix.copy() if sparse.issparse(matrix) else _compact_copy(matrix, self._workers)

    def _prepare(self) -> None:
        self._foreign: ForeignSearch | None = None
        if self._kind is None:
            params = dict(self.effective_metric_params_)
            self._foreign = ForeignSearch(
                self._index.batch().X,
                self._index.row_weights > 0,
                bool(self.verbose),
                n_neighbors=1,
                algorithm=self.algorithm,
                leaf_size=self.leaf_size,
                metric=self.effective_metric_,
                p=params.pop("p") if self.effective_metric_ == "minkowski" else 2,
                metric_params=params or None,
                # scikit-learn's Mahalanobis distance gives wrong results on several threads.
                n_jobs=1 if self.effective_metric_ == "mahalanobis" else self.n_jobs,
            )

    def _check_k(self, k: Any, leave_out: bool) -> int:
        if k is None:
            k = self.n_neighbors_ if self.n_neighbors == "auto" else self.n_neighbors
        if type(k) is not int or k < 1:
            rules.integer(1).check("n_neighbors", k)
        if k > self._index.n_voters - leave_out:
            raise ValueError(
                f"Expected n_neighbors {'<' if leave_out else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self._index.n_voters}."
            )
        return int(k)

    def _queries(self, X: Any) -> tuple[Matrix, Any]:
        if X is not None:
            return check_queries(self, X, self._workers)
        X = self._index.batch().X
        return X, as_table(X)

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
        self._require_fitted()
        k = self._check_k(n_neighbors, X is None)
        if self._foreign and X is None:
            everyone = np.arange(self.n_samples_fit_)
            distances, indices = self._foreign.kneighbors_apart(everyone, everyone, k)
        elif self._foreign:
            queries = self._check_foreign(X, reset=False)
            distances, indices = self._foreign.kneighbors(queries, k)
        else:
            queries, table = self._queries(X)
            shape = table.n_rows, k
            distances, indices = np.empty(shape), np.empty(shape, np.int64)
            following = self._index.entries.following

            def unfold(found: Found, rows: Array) -> None:
                lists = np.empty((len(rows), k)), np.empty((len(rows), k), np.int64)
                list_rows(found, following, rows if X is None else NO_ROWS, *lists)
                distances[rows] = in_user_units(lists[0], self.effective_metric_, self._unit)
                indices[rows] = lists[1]

            self._index.search(queries, table, k + (X is None), unfold, self._workers)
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
        distances, indices = self.kneighbors(X, n_neighbors)
        if mode == "connectivity":
            distances[:] = 1
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        shape = len(indices), self.n_samples_fit_
        return sparse.csr_matrix((distances.ravel(), indices.ravel(), starts), shape)
