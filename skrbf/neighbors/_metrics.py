"""Which metrics run on our kernels, and scikit-learn's search for all the others."""

import copy
import time
from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors
from tqdm import tqdm

from .._core.block import Array, Matrix
from .._core.inputs import InputMap
from .._core.threads import Workers
from .._kernels.table import ABSOLUTES, PRODUCTS, SQUARES

_KINDS = {
    "euclidean": SQUARES,
    "l2": SQUARES,
    "sqeuclidean": SQUARES,
    "manhattan": ABSOLUTES,
    "cityblock": ABSOLUTES,
    "l1": ABSOLUTES,
    "cosine": PRODUCTS,
}
_FIRST_ITEMS = 2**26
_CHUNK_SECONDS = 0.3
_MINKOWSKI_NAMES = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def resolve_metric(metric: Any, p: Any, params: Any) -> tuple[Any, dict[str, Any]]:
    """Return the metric's plainest name, and the parameters that it still needs."""
    params = dict(params or {})
    if metric not in ("minkowski", "p"):
        return metric, params
    p, w = params.pop("p", p), params.pop("w", None)
    if w is None and p in _MINKOWSKI_NAMES:
        return _MINKOWSKI_NAMES[p], params
    return "minkowski", params | {"p": p, "w": w}


def kernel_kind(metric: Any, params: dict[str, Any]) -> int | None:
    """Return the kernels' code for a resolved metric, or None if they lack it."""
    return _KINDS.get(metric) if isinstance(metric, str) and not params else None


def in_user_scale(distances: Array, metric: str, inputs: InputMap) -> Array:
    """Convert the kernels' distances, which may be overwritten."""
    if is_rooted(metric):
        np.sqrt(distances, out=distances)
    return inputs.to_user(distances, power={"cosine": 0, "sqeuclidean": 2}.get(metric, 1))


def is_rooted(metric: Any) -> bool:
    """Tell whether the kernels work with the square of this metric."""
    return metric in ("euclidean", "l2")


class ForeignSearch:
    """scikit-learn's search over the training rows that have a vote."""

    def __init__(self, X: Matrix, has_vote: Array, **params: Any) -> None:
        self.X, self.rows = X, has_vote.nonzero()[0]
        self.is_whole = bool(has_vote.all())
        self.search = NearestNeighbors(**params)
        self.search.fit(X if self.is_whole else self._columns(X[self.rows]))

    def _columns(self, X: Matrix) -> Matrix:
        drops = self.search.metric == "precomputed" and not self.is_whole
        return X[:, self.rows] if drops else X

    def kneighbors(self, X: Matrix, k: int, workers: Workers) -> tuple[Array, Array]:
        search = copy.copy(self.search)
        # scikit-learn's Mahalanobis distance gives wrong results on several threads.
        search.n_jobs = 1 if search.metric == "mahalanobis" else workers.n_jobs
        X, parts, start = self._columns(X), [], 0
        size = _FIRST_ITEMS // self.X.shape[0] // self.X.shape[1] + 8
        with tqdm(
            desc="Searching", total=X.shape[0], leave=False, disable=not workers.verbose
        ) as bar:
            while start < X.shape[0]:  # in chunks, sized by the clock, that Ctrl-C can wait for
                began = time.perf_counter()
                parts.append(search.kneighbors(X[start : start + size], k))
                bar.update(len(parts[-1][0]))
                pace = _CHUNK_SECONDS / (time.perf_counter() - began)
                start, size = start + size, int(size * min(pace, 16)) + 1
        distances, positions = map(np.concatenate, zip(*parts, strict=True))
        return np.ascontiguousarray(distances, float), self.rows[positions]

    def kneighbors_apart(
        self, rows: Array, groups: Array, k: int, workers: Workers
    ) -> tuple[Array, Array]:
        """Return the neighbours of training `rows` outside their own groups.

        Where fewer than k exist, the lists end in infinite distances.
        """
        n_fetched = min(k + np.bincount(groups)[groups[rows]].max(), len(self.rows))
        distances, found = self.kneighbors(self.X[rows], int(n_fetched), workers)
        is_own = groups[found] == groups[rows, None]
        distances[is_own] = np.inf
        order = is_own.argsort(axis=1, kind="stable")[:, :k]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(found, order, 1)
