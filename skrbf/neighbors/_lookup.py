"""The nearest training rows, and those within a radius, at their distances under the metric."""

import numpy as np

from .._core.block import Array, Matrix, as_table
from .._core.chunks import KEPT_ITEMS
from .._core.duplicates import Hasher, link_duplicates
from .._core.threads import SERIAL, Workers
from .._kernels.vote import Lists, list_rows
from ._index import Index
from ._searches import by_distance, by_id, filtered, owners, runs, starts_of

_N_SAMPLED = 64  # queries from which the size of a radius search is estimated
_BYTES_PER_PAIR = 40  # a distance and an id, held twice while the chunks are joined
_ROOT_ROUNDING = 1 + 2.0**-50


def distinct_queries(index: Index, X: Matrix, workers: Workers) -> tuple[Matrix, Array | slice]:
    """Return the queries worth searching, and the index that spreads their results over X.

    Short texts often give the same sparse row, above all the empty one, and each such query can
    tie with thousands of rows.
    """
    if isinstance(X, np.ndarray) or index.surrogate.kind is None or X.shape[0] == 1:
        return X, slice(None)
    table = as_table(X)
    hashes = Hasher.plain(X.shape[1]).hash(table, workers)
    first = link_duplicates(table, hashes, np.zeros(X.shape[0], np.int32))[0]
    kept, positions = np.unique(first, return_inverse=True)
    return (X, slice(None)) if len(kept) == len(first) else (X[kept], positions)


def nearest_rows(index: Index, X: Matrix | None, k: int, workers: Workers) -> tuple[Array, Array]:
    """Return the distances and ids of each query's k nearest rows, each (n_queries, k).

    With X=None the queries are the training rows, and none is its own neighbour.
    """
    queries, positions = (
        (index.rows(), slice(None)) if X is None else distinct_queries(index, X, workers)
    )
    distances, rows = np.empty((queries.shape[0], k)), np.empty((queries.shape[0], k), np.int64)
    duplicates, takes_root = index.duplicates, index.surrogate.takes_root

    def unfold(lists: Lists, done: Array) -> None:
        list_rows(lists, duplicates, done, X is None, takes_root, distances, rows)

    index.search.nearest(queries, k + (X is None), unfold, workers, with_ties=False)
    return distances[positions], rows[positions]


def _require_memory(n_pairs: float) -> None:
    try:  # the system refuses more than it has, and gives no pages until they are written to
        np.empty(int(n_pairs) * _BYTES_PER_PAIR, np.uint8)
    except MemoryError:
        raise MemoryError(
            f"This radius gives about {n_pairs:.2g} pairs of neighbours, which would need "
            f"{n_pairs * _BYTES_PER_PAIR / 1e9:,.0f} GB. Use a smaller radius, or fewer queries "
            "at a time."
        ) from None


def _count_rows(index: Index, lists: Lists) -> int:
    counts = index.duplicates.counts
    return int(counts[lists.ids].sum()) if len(counts) else len(lists.ids)


def _check_size(index: Index, X: Matrix, bounds: Array) -> None:
    """Refuse at once if a sample of the queries shows that the result cannot fit."""
    if X.shape[0] * index.n_rows > KEPT_ITEMS and X.shape[0] > _N_SAMPLED:
        sample, sizes = np.arange(_N_SAMPLED) * X.shape[0] // _N_SAMPLED, []
        count = lambda lists, _: sizes.append(_count_rows(index, lists))  # noqa: E731
        index.search.within(X[sample], bounds[sample], count, SERIAL)
        _require_memory(sum(sizes) * X.shape[0] / _N_SAMPLED)


def rows_within(
    index: Index, X: Matrix | None, radii: Array, sorts_by_distance: bool, workers: Workers
) -> Lists:
    """Return each query's rows at a distance of at most its radius, by id or by distance.

    With X=None the queries are the training rows, and none is its own neighbour.
    """
    queries, takes_root = index.rows() if X is None else X, index.surrogate.takes_root
    with np.errstate(over="ignore"):
        bounds = radii**2 * _ROOT_ROUNDING if takes_root else radii
    _check_size(index, queries, bounds)
    first, _, counts = index.duplicates
    # The rows of each entry in turn, after those that belong to none.
    members, ends = first.argsort(), counts.cumsum() + (len(first) - counts.sum())
    pieces: list[tuple[Lists, Array]] = []
    n_pairs, lengths = 0, np.empty(queries.shape[0], np.int64)

    def keep(lists: Lists, done: Array) -> None:
        nonlocal n_pairs
        n_pairs += _count_rows(index, lists)
        if n_pairs > KEPT_ITEMS:
            _require_memory(n_pairs)
        starts, distances, ids = lists
        distances = np.sqrt(distances) if takes_root else distances
        if len(counts):
            sizes = counts[ids]
            starts, distances = starts_of(sizes)[starts], distances.repeat(sizes)
            ids = members[runs(ends[ids] - sizes, sizes)]
        lists = Lists(starts=starts, distances=distances, ids=ids)
        asking = done[owners(lists)]
        is_kept = distances <= radii[asking]  # the distance as it is reported decides
        if X is None:
            is_kept &= ids != asking
        lists = lists if is_kept.all() else filtered(lists, is_kept)
        lengths[done] = np.diff(lists.starts)
        pieces.append((by_distance(lists) if sorts_by_distance else by_id(lists), done))

    index.search.within(queries, bounds, keep, workers)
    starts = starts_of(lengths)
    joined = Lists(
        starts=starts, distances=np.empty(starts[-1]), ids=np.empty(starts[-1], np.int64)
    )

    def place(piece: tuple[Lists, Array]) -> None:
        lists, done = piece
        places = runs(starts[done], lengths[done])
        joined.distances[places], joined.ids[places] = lists.distances, lists.ids

    workers.map(place, pieces)
    return joined
