"""The one interface of our search and scikit-learn's, and the lists that both hand out."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from .._core.block import Array, Matrix
from .._core.threads import Workers
from .._kernels.vote import Lists

# Takes the lists of some queries, and those queries' row numbers. It may run on several threads
# at once, and it sees each query once.
Consumer = Callable[[Lists, Array], None]


class Search(Protocol):
    """Finds entries. All distances are those of the metric's surrogate."""

    def nearest(
        self, X: Matrix, k: int, consume: Consumer, workers: Workers, *, with_ties: bool
    ) -> None:
        """List each query's k nearest entries, or as many as there are.

        `with_ties` asks for all that tie with the last as well. Lists may go on past that.
        """

    def within(self, X: Matrix, radii: Array, consume: Consumer, workers: Workers) -> None:
        """List the entries within each query's radius, in no order, and maybe some others."""


def as_lists(distances: Array, ids: Array) -> Lists:
    """View arrays of shape (n_queries, n_places) as lists."""
    starts = np.arange(0, ids.size + 1, ids.shape[1])
    return Lists(starts=starts, distances=distances.ravel(), ids=ids.ravel())


def starts_of(lengths: Array) -> Array:
    return np.concatenate([[0], lengths.cumsum()])


def owners(lists: Lists) -> Array:
    """Return the list that each place belongs to."""
    return np.arange(len(lists.starts) - 1).repeat(np.diff(lists.starts))


def runs(starts: Array, lengths: Array) -> Array:
    """Join the ranges of these starts and lengths."""
    ends = lengths.cumsum()
    return (starts + lengths - ends).repeat(lengths) + np.arange(lengths.sum())


def filtered(lists: Lists, is_kept: Array) -> Lists:
    """Return the lists with only some of their places."""
    kept = is_kept.nonzero()[0]
    starts = kept.searchsorted(lists.starts)
    return Lists(starts=starts, distances=lists.distances[kept], ids=lists.ids[kept])


def _reordered(lists: Lists, order: Array) -> Lists:
    return lists._replace(distances=lists.distances[order], ids=lists.ids[order])


def by_id(lists: Lists) -> Lists:
    return _reordered(lists, (owners(lists) << 32 | lists.ids).argsort())


def by_distance(lists: Lists) -> Lists:
    """Sort each list by distance, and then by id."""
    lists = by_id(lists)
    return _reordered(lists, np.lexsort((lists.distances, owners(lists))))
