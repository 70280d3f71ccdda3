"""Our own search: it hands chunks of queries to the engines."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from .._core.block import Array, Matrix, as_matrix, as_table
from .._core.chunks import CACHE_ITEMS, row_chunks, rows_within
from .._core.cost import NEIGHBOR_NS
from .._core.threads import Workers
from .._kernels.found import MAX_SORTED, Found, group_log, sort_heaps
from .._kernels.measure import Points, Request
from .._kernels.vote import Lists
from ._engines import Engine, TreeEngine
from ._engines.base import as_points, empty_lists, empty_log
from ._searches import Consumer, as_lists, by_distance

_SPARE_PLACES = 8  # a query with more ties than this past its k-th row is searched twice
_SCAN_CHUNK = 512  # queries that share one pass over the rows, and fit in the cache
_TREE_CHUNK = 2048
_MIN_ORDERED = 4096  # on fewer rows or queries, sorting the queries saves no cache misses
_LOG_SIZE = 2 * CACHE_ITEMS


def in_storage(X: Matrix, is_dense: bool) -> Matrix:
    if isinstance(X, np.ndarray) == is_dense:
        return X
    return X.toarray() if is_dense else as_matrix(sparse.csr_array(X))


class KernelSearch:
    """Searches several engines as one. Each comes with the id of its first row."""

    def __init__(
        self, kind: int, engines: list[tuple[Engine, int]], n_rows: int, is_dense: bool
    ) -> None:
        self.kind, self.engines, self.n_rows, self.is_dense = kind, engines, n_rows, is_dense
        self.query_ns = sum(engine.query_ns for engine, _ in engines)

    def _in_chunks(
        self, X: Matrix, task: Callable[[Points, Array, int], None], k: int, workers: Workers
    ) -> None:
        """Call ``task(queries, rows, offset)``, where `queries` starts at row `offset` of X."""
        if isinstance(X, np.ndarray) == self.is_dense:
            self._in_chunks_from(X, 0, task, k, workers)
            return
        for block in row_chunks(*X.shape):
            self._in_chunks_from(in_storage(X[block], self.is_dense), block.start, task, k, workers)

    def _in_chunks_from(
        self,
        X: Matrix,
        offset: int,
        task: Callable[[Points, Array, int], None],
        k: int,
        workers: Workers,
    ) -> None:
        queries, main = as_points(as_table(X), self.kind, workers), self.engines[0][0]
        order, chunk = np.arange(X.shape[0]), _SCAN_CHUNK
        if isinstance(main, TreeEngine):
            chunk = _TREE_CHUNK
            if min(X.shape[0], self.n_rows) > _MIN_ORDERED:
                order = main.visiting_order(X, workers)
        workers.run(
            lambda start, stop: task(queries, order[start:stop], offset),
            len(order),
            self.query_ns + NEIGHBOR_NS * k,
            max_chunk=min(chunk, rows_within(CACHE_ITEMS, k)),
            label="Searching",
        )

    def _fill(self, found: Found, queries: Points, rows: Array) -> None:
        lists = np.arange(len(rows))
        for engine, first_id in self.engines:
            engine.search(
                Request(queries=queries, rows=rows, lists=lists, first_id=first_id, found=found)
            )

    def _logged(self, queries: Points, rows: Array, radii: Array) -> Iterator[tuple[Lists, Array]]:
        """Yield the lists within the radii, for as many `rows` at a time as fit the log."""
        found = empty_log(radii, min(len(rows) * self.n_rows, max(_LOG_SIZE, self.n_rows)))
        self._fill(found, queries, rows)
        n_pairs = int(found.n_logged[0])
        if n_pairs > found.ids.size:
            for part in row_chunks(len(rows), 2 * n_pairs / len(rows), _LOG_SIZE):
                yield from self._logged(queries, rows[part], radii[part])
            return
        lists = Lists(
            starts=np.zeros(len(rows) + 1, np.int64),
            distances=np.empty(n_pairs),
            ids=np.empty(n_pairs, np.int64),
        )
        group_log(found, lists.starts, lists.distances, lists.ids)
        yield lists, rows

    def nearest(
        self, X: Matrix, k: int, consume: Consumer, workers: Workers, *, with_ties: bool
    ) -> None:
        def search(queries: Points, rows: Array, offset: int) -> None:
            found = empty_lists(len(rows), k, _SPARE_PLACES * with_ties)
            self._fill(found, queries, rows)
            distances, ids = found.distances, found.ids
            if ids.shape[1] > MAX_SORTED:
                sort_heaps(found)
            last = distances[:, -1]
            if with_ties and (is_cut := (last == distances[:, k - 1]) & (last < np.inf)).any():
                # Ties ran past the end of these lists. A search by radius finds them all.
                for lists, cut in self._logged(queries, rows[is_cut], last[is_cut]):
                    consume(by_distance(lists), cut + offset)
                rows, distances, ids = rows[~is_cut], distances[~is_cut], ids[~is_cut]
            if len(rows):
                consume(as_lists(distances, ids), rows + offset)

        self._in_chunks(X, search, k, workers)

    def within(self, X: Matrix, radii: Array, consume: Consumer, workers: Workers) -> None:
        def search(queries: Points, rows: Array, offset: int) -> None:
            for lists, done in self._logged(queries, rows, radii[rows + offset]):
                consume(lists, done + offset)

        self._in_chunks(X, search, _SPARE_PLACES, workers)
