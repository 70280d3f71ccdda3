"""scikit-learn's search, for the metrics that our kernels lack."""

import copy
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_array
from tqdm import tqdm

from .._core.block import Array, Matrix
from .._core.threads import Workers
from .._kernels.vote import Lists
from ._metrics import Metric
from ._searches import Consumer, as_lists, starts_of

_FIRST_TERMS = 2**26  # the first chunk is a short one, before the metric's speed is known
_CHUNK_SECONDS = 0.3
_MAX_GROWTH = 16
# scikit-learn warns when it has to convert rows to booleans for these.
_BOOLEAN_METRICS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")


def check_rows(X: Any, metric: Metric, owner: str) -> Matrix:
    """Return rows or distances as scikit-learn's search takes them."""
    if metric.name == "precomputed" and sparse.issparse(X) and X.format in ("bsr", "dia", "dok"):
        raise TypeError(
            f"Sparse matrix in {X.format!r} format is not supported: it cannot tell a distance "
            "of 0 from a missing one."
        )
    return check_array(
        X,
        accept_sparse="csr",
        dtype=[np.float64, np.bool_] if metric.name in _BOOLEAN_METRICS else np.float64,
        order="C",
        ensure_all_finite="allow-nan" if metric.name == "nan_euclidean" else True,
        estimator=owner,
        input_name="X",
    )


class ForeignSearch:
    """Searches the `rows` of X. Each is an entry of its own, and ties are cut off at k."""

    def __init__(
        self, X: Matrix, rows: Array, metric: Metric, algorithm: str, leaf_size: int
    ) -> None:
        self.rows, self.is_whole, self.n_features = rows, len(rows) == X.shape[0], X.shape[1]
        params = dict(metric.params)
        self.search = NearestNeighbors(
            n_neighbors=1,
            algorithm=algorithm,
            leaf_size=leaf_size,
            metric=metric.name,
            p=params.pop("p") if metric.name == "minkowski" else None,
            metric_params=params or None,
        )
        self.search.fit(X if self.is_whole else self._columns(X[rows]))

    def _columns(self, X: Matrix) -> Matrix:
        drops = self.search.metric == "precomputed" and not self.is_whole
        return X[:, self.rows] if drops else X

    def _in_chunks(
        self,
        X: Matrix,
        find: Callable[[Any, Matrix, Array], Lists],
        consume: Consumer,
        workers: Workers,
    ) -> None:
        """Search in chunks, sized by the clock, that Ctrl-C can wait for."""
        search = copy.copy(self.search)
        # scikit-learn's Mahalanobis distance gives wrong results on several threads.
        search.n_jobs = 1 if search.metric == "mahalanobis" else workers.n_jobs
        X, start, n_queries = self._columns(X), 0, X.shape[0]
        size = _FIRST_TERMS // len(self.rows) // self.n_features + 8
        with tqdm(
            desc="Searching", total=n_queries, leave=False, disable=not workers.verbose
        ) as bar:
            while start < n_queries:
                began, stop = time.perf_counter(), min(start + size, n_queries)
                queries = np.arange(start, stop)
                lists = find(search, X[start:stop], queries)
                distances = np.asarray(lists.distances, float)
                consume(lists._replace(distances=distances, ids=self.rows[lists.ids]), queries)
                bar.update(len(queries))
                pace = _CHUNK_SECONDS / (time.perf_counter() - began)
                start, size = stop, int(size * min(pace, _MAX_GROWTH)) + 1

    def nearest(
        self, X: Matrix, k: int, consume: Consumer, workers: Workers, *, with_ties: bool
    ) -> None:
        def find(search: Any, chunk: Matrix, queries: Array) -> Lists:
            return as_lists(*search.kneighbors(chunk, min(k, len(self.rows))))

        self._in_chunks(X, find, consume, workers)

    def within(self, X: Matrix, radii: Array, consume: Consumer, workers: Workers) -> None:
        def find(search: Any, chunk: Matrix, queries: Array) -> Lists:
            distances, ids = search.radius_neighbors(chunk, radii[queries].max())
            starts = starts_of(np.fromiter(map(len, ids), np.int64))
            return Lists(
                starts=starts, distances=np.concatenate(distances), ids=np.concatenate(ids)
            )

        self._in_chunks(X, find, consume, workers)
