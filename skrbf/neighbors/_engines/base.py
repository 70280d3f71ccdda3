"""What all engines share: their interface, and the arguments of a search."""

from typing import Protocol

import numpy as np

from ..._core.block import Array, aligned_zeros, round_up
from ..._core.cost import pass_ns
from ..._core.threads import Workers
from ..._kernels.found import BLOCK, Found
from ..._kernels.measure import Points, Request, square_norms
from ..._kernels.simd import PAIR_LANES
from ..._kernels.table import PRODUCTS, Table

_NO_NORMS = np.empty(0)
_NO_LOG = np.zeros(1, np.int64)
_GOLDEN_RATIO = 0.6180339887498949


class Engine(Protocol):
    """An exact search of a fixed set of rows."""

    query_ns: float  # the rough cost of one query

    def search(self, request: Request) -> None:
        """Offer each query every row that may lie within its bound."""


def as_points(table: Table, kind: int, workers: Workers) -> Points:
    if kind != PRODUCTS:
        return Points(kind=kind, table=table, squared_norms=_NO_NORMS)
    norms = np.empty(table.n_rows)
    workers.run(
        lambda start, stop: square_norms(table, start, stop, norms), len(norms), pass_ns(table)
    )
    return Points(kind=kind, table=table, squared_norms=norms)


def screen_factors(points: Points, rows: Array) -> Array:
    """Return what the screens multiply each row by: for the cosine, to unit length."""
    if points.kind != PRODUCTS:
        return np.ones(len(rows))
    norms = np.sqrt(points.squared_norms[rows])
    return 1 / np.where(norms > 0, norms, 1)


def scatter(ids: Array) -> Array:
    """Shuffle runs of rows. In sorted data each row would beat all the rows before it."""
    n_runs = len(ids) // PAIR_LANES
    order = (np.arange(n_runs) * _GOLDEN_RATIO % 1).argsort()
    runs = ids[: n_runs * PAIR_LANES].reshape(n_runs, PAIR_LANES)
    return np.concatenate([runs[order].ravel(), ids[runs.size :]])


def empty_lists(n_lists: int, k: int, n_spare: int = 0) -> Found:
    """Return lists for the k nearest rows, with at least `n_spare` more places."""
    capacity = round_up(k + n_spare, BLOCK)
    distances, ids = aligned_zeros(2 * n_lists * capacity, float).reshape(2, n_lists, capacity)
    distances.fill(np.inf)
    bounds = np.full(n_lists, np.inf)
    return Found(k=k, bounds=bounds, distances=distances, ids=ids.view(np.int64), n_logged=_NO_LOG)


def empty_log(radii: Array, capacity: int) -> Found:
    """Return room for `capacity` pairs, from queries that each have one of the `radii`."""
    distances, ids = np.empty((1, capacity)), np.empty((1, capacity), np.int64)
    return Found(k=0, bounds=radii, distances=distances, ids=ids, n_logged=np.zeros(1, np.int64))


def request_for(queries: Points, rows: Array, found: Found) -> Request:
    return Request(queries=queries, rows=rows, lists=np.arange(len(rows)), first_id=0, found=found)


def narrowed(request: Request, chosen: Array) -> Request:
    """Return the request for only some of its queries."""
    return request._replace(rows=request.rows[chosen], lists=request.lists[chosen])
