"""The training rows of a classifier, searchable while batches come and go."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._core.block import Array, Matrix, as_matrix, as_table, stack
from .._core.chunks import CACHE_ITEMS, TEMPORARY_ITEMS, rows_within
from .._core.cost import NEIGHBOR_NS
from .._core.duplicates import Hasher, link_duplicates
from .._core.record import State
from .._core.threads import SERIAL, Workers
from .._kernels.heap import FEW_TIES, Found, sort_found
from .._kernels.table import Table
from ._engines import Engine, TreeEngine, as_points, build_engine, empty_found

Consumer = Callable[[Found, Array], None]


class Batch(NamedTuple):
    """Training rows in their order of arrival."""

    X: Matrix
    codes: Array  # (n_rows, n_outputs)
    weights: Array

    def tail(self, n_rows: int) -> "Batch":
        return Batch(*(field[-n_rows:].copy() for field in self))


def join_batches(batches: list[Batch]) -> Batch:
    return Batch(*(stack(list(field)) for field in zip(*batches, strict=True)))


class Segment(NamedTuple):
    """A batch with an engine over its entries: the first of each row and label."""

    batch: Batch
    first: Array
    following: Array
    engine: Engine | None

    @property
    def n_rows(self) -> int:
        return len(self.first)


class Entries(NamedTuple):
    """For each row: its entry, its next duplicate, and for entries their totals."""

    first: Array
    following: Array
    counts: Array
    weights: Array


def _sort_ties(found: Found) -> None:
    for distances, ids, count in zip(found.distances, found.ids, found.counts, strict=True):
        ids[distances[: found.k].searchsorted(distances[found.k - 1]) : count].sort()


class Index:
    """Immutable segments of falling size, so that a row is indexed O(log n) times.

    With ``kind=None`` the rows are only stored, for another library to search.
    """

    def __init__(self, kind: int | None, algorithm: str, segments: Any = ()) -> None:
        self.kind, self.algorithm = kind, algorithm
        self.segments: tuple[Segment, ...] = tuple(segments)
        self.n_rows = sum(segment.n_rows for segment in self.segments)

    def _segment(self, batch: Batch, workers: Workers) -> Segment:
        X, codes, weights = batch
        rows = np.arange(len(weights), dtype=np.int32)
        if self.kind is None:
            return Segment(batch, np.where(weights > 0, rows, -1), rows * 0 - 1, None)
        if codes.shape[1] > 1:
            codes = np.unique(codes, axis=0, return_inverse=True)[1].astype(np.int32)
        table = as_table(X)
        hashes = Hasher.plain(X.shape[1]).hash(table, workers)
        tags = np.where(weights > 0, codes.ravel(), -1)
        first, following = link_duplicates(table, hashes, tags)
        ids = (first == rows).nonzero()[0]
        if not len(ids):
            return Segment(batch, first, following, None)
        engine = build_engine(X, self.kind, ids, self.algorithm, workers)
        return Segment(batch, first, following, engine)

    def extended(self, batch: Batch, window: int | None, workers: Workers) -> "Index":
        """Return the index with `batch` added, keeping the last `window` rows."""
        segments, n_new = list(self.segments), len(batch.weights)
        if segments:
            batch = batch._replace(X=self._in_storage(batch.X))
        limit = window or self.n_rows + n_new
        if n_new > limit:
            batch, n_new = batch.tail(limit), limit
        excess = self.n_rows + n_new - limit
        while segments and segments[0].n_rows <= excess:
            excess -= segments.pop(0).n_rows
        if segments and excess > 0:
            rest = segments[0].batch.tail(segments[0].n_rows - excess)
            segments[0] = self._segment(rest, workers)
        # Under a window segments stay small, since each batch rebuilds the oldest one.
        largest = limit // 8 if window else limit
        batches = [batch]
        while segments and segments[-1].n_rows <= min(2 * n_new, largest - n_new):
            n_new += segments[-1].n_rows
            batches.insert(0, segments.pop().batch)
        segments.append(self._segment(join_batches(batches), workers))
        return Index(self.kind, self.algorithm, segments)

    def revised(self, revise: Callable[[Batch], Batch], workers: Workers) -> "Index":
        """Return the index with each batch's labels renumbered or its weights scaled."""
        segments = []
        for segment in self.segments:
            batch = revise(segment.batch)
            # A weight can fade to 0, and such a row is no neighbour.
            has_lost = np.count_nonzero(batch.weights) < np.count_nonzero(segment.batch.weights)
            segments.append(
                self._segment(batch, workers) if has_lost else segment._replace(batch=batch)
            )
        return Index(self.kind, self.algorithm, segments)

    def batch(self) -> Batch:
        return join_batches([segment.batch for segment in self.segments])

    def state(self) -> State:
        """Return the rows. The engines are rebuilt on loading, for the CPU at hand."""
        return {"kind": self.kind, "algorithm": self.algorithm, **self.batch()._asdict()}

    @classmethod
    def from_state(cls, state: State, sizes: dict[str, int]) -> "Index":
        X, codes, weights = state["X"], state["codes"].astype(np.int32), np.array(state["weights"])
        if X.shape != (len(codes), sizes["n_features"]) or weights.shape != (len(codes),):
            raise ValueError(f"the training rows have shape {X.shape}")
        if not 0 <= weights.min() <= weights.max() < np.inf:
            raise ValueError("the vote weights are out of range")
        if state["kind"] is not None:
            X = as_matrix(X)
            if not np.isfinite(X.data if sparse.issparse(X) else X).all():
                raise ValueError("the training rows are not finite")
        batch = Batch(X=X, codes=codes, weights=weights.astype(np.float64, copy=False))
        return cls(state["kind"], state["algorithm"]).extended(batch, None, SERIAL)

    @cached_property
    def codes(self) -> Array:
        """Class codes, of shape (n_outputs, n_rows)."""
        return np.array(stack([part.batch.codes for part in self.segments]).T, order="C")

    @cached_property
    def row_weights(self) -> Array:
        weights = stack([segment.batch.weights for segment in self.segments])
        return weights / (weights.max() or 1)  # equal weights become exactly 1

    @cached_property
    def entries(self) -> Entries:
        links, offset = [], 0
        for segment in self.segments:
            pair = np.array([segment.first, segment.following])
            links.append(np.where(pair >= 0, pair + offset, -1) if offset else pair)
            offset += segment.n_rows
        first, following = np.concatenate(links, axis=1)
        counts, weights = (first >= 0).astype(np.float64), self.row_weights
        if following.max() >= 0:
            counts, weights = (
                np.bincount(first + 1, values, self.n_rows + 1)[1:] for values in (counts, weights)
            )
        return Entries(first, following, counts, weights)

    @cached_property
    def n_voters(self) -> int:
        return int(np.count_nonzero(self.entries.first >= 0))

    @cached_property
    def _engines(self) -> list[tuple[Engine, int]]:
        offsets = np.cumsum([0] + [part.n_rows for part in self.segments]).tolist()
        pairs = zip(self.segments, offsets, strict=False)
        return [(part.engine, offset) for part, offset in pairs if part.engine]

    def _in_storage(self, X: Matrix) -> Matrix:
        is_dense = isinstance(self.segments[0].batch.X, np.ndarray)
        if isinstance(X, np.ndarray) == is_dense:
            return X
        return X.toarray() if is_dense else as_matrix(sparse.csr_array(X))

    def search(
        self,
        X: Matrix,
        table: Table,
        k: int,
        consume: Consumer,
        workers: Workers,
        floor: float = -1.0,
    ) -> None:
        """Hand `consume` the sorted lists for chunks of queries, with their row numbers.

        A list holds the k nearest entries beyond distance `floor`, and all that tie with
        the last. `consume` runs on several threads, and sees each query once.
        """
        assert self.kind is not None
        if isinstance(X, np.ndarray) != isinstance(self.segments[0].batch.X, np.ndarray):
            step = rows_within(TEMPORARY_ITEMS, X.shape[1])
            for at in range(0, X.shape[0], step):
                part = self._in_storage(X[at : at + step])

                def shifted(found: Found, rows: Array, at: int = at) -> None:
                    consume(found, rows + at)

                self.search(part, as_table(part), k, shifted, workers, floor)
            return

        queries, n_queries = as_points(table, self.kind, workers), table.n_rows

        def search_rows(rows: Array, capacity: int) -> None:
            found = empty_found(len(rows), k, capacity, floor)
            for engine, offset in self._engines:
                engine.search(queries, rows, offset, found)
            needed = sort_found(found)
            if needed <= capacity:
                if needed > k + FEW_TIES:
                    _sort_ties(found)
                consume(found, rows)
                return
            # Queries with more ties than there was room for are searched again.
            fits = found.counts <= capacity
            done = Found(k, floor, found.distances[fits], found.ids[fits], found.counts[fits])
            consume(done, rows[fits])
            rows, step = rows[~fits], rows_within(CACHE_ITEMS, needed)
            for start in range(0, len(rows), step):
                search_rows(rows[start : start + step], needed)

        main = self._engines[0][0]
        if isinstance(main, TreeEngine) and min(n_queries, self.n_rows) > 4096:
            order, chunk = main.visiting_order(table), 2048
        else:
            order, chunk = np.arange(n_queries), 512
        workers.run(
            lambda start, stop: search_rows(order[start:stop], k + FEW_TIES),
            n_queries,
            sum(engine.query_ns for engine, _ in self._engines) + NEIGHBOR_NS * k,
            max_chunk=min(chunk, rows_within(CACHE_ITEMS, k + FEW_TIES)),
            label="Searching",
        )
