"""Training rows that stay searchable while batches come and go. It knows nothing of targets."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from .._core.block import Array, Matrix, as_matrix, as_table, stack
from .._core.duplicates import Hasher, link_duplicates
from .._core.record import State
from .._core.threads import SERIAL, Workers
from .._kernels.vote import Duplicates
from ._engines import Engine, build_engine
from ._foreign import ForeignSearch
from ._kernel_search import KernelSearch, in_storage
from ._metrics import Metric
from ._searches import Search

NO_DUPLICATES = Duplicates(
    first=np.empty(0, np.int32), following=np.empty(0, np.int32), counts=np.empty(0, np.int64)
)

_SEGMENTS_IN_WINDOW = 8  # each batch rebuilds the oldest segment, so that one should be small


class Segment(NamedTuple):
    """Successive rows, with an engine over their entries: the first of each distinct row."""

    X: Matrix  # (n_rows, n_features)
    first: Array  # (n_rows,) the entry that holds each row, or -1 if it is not searched
    following: Array  # (n_rows,) the next row of that entry, or -1
    n_searched: int
    n_entries: int
    engine: Engine | None  # None without entries, and where scikit-learn searches

    @property
    def n_rows(self) -> int:
        return len(self.first)


class Index:
    """Immutable segments of falling size, so that a row is indexed O(log n) times.

    A row's id is its position among all rows held. Rows that are not *searched* keep their
    position, but are never neighbours.
    """

    def __init__(
        self, metric: Metric, algorithm: str, leaf_size: int, segments: tuple[Segment, ...] = ()
    ) -> None:
        self.metric, self.algorithm, self.leaf_size = metric, algorithm, leaf_size
        self.surrogate, self.segments = metric.surrogate, segments
        self.n_rows = sum(segment.n_rows for segment in segments)
        self.n_searched = sum(segment.n_searched for segment in segments)

    def _with(self, segments: list[Segment]) -> Self:
        return type(self)(self.metric, self.algorithm, self.leaf_size, tuple(segments))

    def _segment(self, X: Matrix, is_searched: Array, workers: Workers) -> Segment:
        rows, kind = np.arange(len(is_searched), dtype=np.int32), self.surrogate.kind
        if kind is None:
            first, following = np.where(is_searched, rows, -1), np.full_like(rows, -1)
        else:
            table, tags = as_table(X), np.subtract(is_searched, 1, dtype=np.int32)
            hashes = Hasher.plain(X.shape[1]).hash(table, workers)
            first, following = link_duplicates(table, hashes, tags)
        ids = (first == rows).nonzero()[0]
        engine = None
        if kind is not None and len(ids):
            engine = build_engine(X, kind, ids, self.algorithm, workers)
        return Segment(
            X=X,
            first=first,
            following=following,
            n_searched=int(np.count_nonzero(is_searched)),
            n_entries=len(ids),
            engine=engine,
        )

    def extended(self, X: Matrix, is_searched: Array, window: int | None, workers: Workers) -> Self:
        """Return the index with rows added, keeping the last `window`. It then owns `X`."""
        segments, limit = list(self.segments), window or self.n_rows + X.shape[0]
        if segments:
            X = in_storage(X, isinstance(segments[0].X, np.ndarray))
        if X.shape[0] > limit:
            X, is_searched = X[-limit:].copy(), is_searched[-limit:]
        n_new = X.shape[0]
        excess = self.n_rows + n_new - limit
        while segments and segments[0].n_rows <= excess:
            excess -= segments.pop(0).n_rows
        if segments and excess > 0:
            oldest = segments[0]
            segments[0] = self._segment(
                oldest.X[excess:].copy(), oldest.first[excess:] >= 0, workers
            )
        largest = limit // _SEGMENTS_IN_WINDOW if window else limit
        parts, masks = [X], [is_searched]
        while segments and segments[-1].n_rows <= min(2 * n_new, largest - n_new):
            merged = segments.pop()
            n_new += merged.n_rows
            parts, masks = [merged.X, *parts], [merged.first >= 0, *masks]
        return self._with([*segments, self._segment(stack(parts), stack(masks), workers)])

    def restricted(self, is_searched: Array, workers: Workers) -> Self:
        """Return the index that searches only these rows, all of which it searches now."""
        masks = np.split(is_searched, self._offsets[1:])
        return self._with(
            [
                old
                if np.count_nonzero(mask) == old.n_searched
                else self._segment(old.X, mask, workers)
                for old, mask in zip(self.segments, masks, strict=True)
            ]
        )

    @cached_property
    def _offsets(self) -> list[int]:
        return np.cumsum([0] + [segment.n_rows for segment in self.segments[:-1]]).tolist()

    def rows(self) -> Matrix:
        return stack([segment.X for segment in self.segments])

    def is_searched(self) -> Array:
        return stack([segment.first >= 0 for segment in self.segments])

    @cached_property
    def duplicates(self) -> Duplicates:
        if all(segment.n_entries == segment.n_searched for segment in self.segments):
            return NO_DUPLICATES
        links = [np.array([segment.first, segment.following]) for segment in self.segments]
        for pair, offset in zip(links[1:], self._offsets[1:], strict=True):
            pair[pair >= 0] += offset
        first, following = np.concatenate(links, axis=1)
        counts = np.bincount(first + 1, minlength=self.n_rows + 1)[1:]
        return Duplicates(first=first, following=following, counts=counts)

    @cached_property
    def search(self) -> Search:
        if self.surrogate.kind is None:
            searched = self.is_searched().nonzero()[0]
            return ForeignSearch(self.rows(), searched, self.metric, self.algorithm, self.leaf_size)
        pairs = zip(self.segments, self._offsets, strict=True)
        engines = [(segment.engine, offset) for segment, offset in pairs if segment.engine]
        is_dense = isinstance(self.segments[0].X, np.ndarray)
        return KernelSearch(self.surrogate.kind, engines, self.n_rows, is_dense)

    def state(self) -> State:
        """Return the rows. The engines are rebuilt on loading, for the CPU at hand."""
        return {
            "metric": self.metric.state(),
            "algorithm": self.algorithm,
            "leaf_size": self.leaf_size,
            "X": self.rows(),
            "is_searched": self.is_searched(),
        }

    @classmethod
    def from_state(cls, state: State, sizes: dict[str, int]) -> Self:
        index = cls(Metric.from_state(state["metric"]), state["algorithm"], state["leaf_size"])
        X, is_searched = state["X"], np.asarray(state["is_searched"], bool)
        if (*is_searched.shape, sizes["n_features"]) != X.shape or not is_searched.any():
            raise ValueError(f"the training rows have shape {X.shape}")
        if index.surrogate.kind is not None:
            X = as_matrix(X)
            if not np.isfinite(X.data if sparse.issparse(X) else X).all():
                raise ValueError("the training rows are not finite")
        return index.extended(X, is_searched, None, SERIAL)
