"""Neighbour weights for any target: who holds the k places, and how much each counts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.block import Array, Matrix
from .._core.threads import Workers
from .._kernels import vote
from .._kernels.vote import Ballots, Lists
from ._lookup import distinct_queries, nearest_rows
from ._model import SupervisedModel
from ._searches import as_lists

# Turns ballots into one result for each query. The flag says that they list rows, not entries.
Counter = Callable[[Ballots, bool], Array]

_NO_ROWS = np.empty(0, np.int64)


def shared_ballots(
    model: SupervisedModel, lists: Lists, k: int, weights: str | None, own_rows: Array = _NO_ROWS
) -> Ballots:
    """Return ballots on which the rows tied at the k-th distance share the places left."""
    weighting = vote.UNIFORM
    if weights == "distance":
        weighting = vote.INVERSE_ROOT if model.index.surrogate.takes_root else vote.INVERSE
    stops, shares = np.empty(len(lists.starts) - 1, np.int64), np.empty(len(lists.ids))
    ballots = Ballots(lists=lists, stops=stops, shares=shares, own_rows=own_rows)
    vote.share_places(ballots, model.index.duplicates, k, weighting)
    return ballots


def called_ballots(distances: Array, rows: Array, weigh: Callable[[Array], Any]) -> Ballots:
    """Return ballots over single rows (n_queries, k), with the weights of a user's function.

    Places at infinite distance are empty.
    """
    given = np.asarray(weigh(distances.copy()), float)
    try:
        shares = np.where(distances == np.inf, 0.0, np.broadcast_to(given, distances.shape))
    except ValueError:
        raise ValueError(
            f"weights returned shape {given.shape} for distances of shape {distances.shape}."
        ) from None
    if np.isnan(shares[~np.isnan(distances)]).any():
        raise ValueError("weights returned NaN.")
    shares[np.isnan(shares)] = 0
    is_infinite = np.isinf(shares)  # as from 1 / d at an exact match, which then decides alone
    shares = np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, shares)
    lists = as_lists(distances, rows)
    return Ballots(lists=lists, stops=lists.starts[1:], shares=shares.ravel(), own_rows=_NO_ROWS)


def poll(
    model: SupervisedModel,
    X: Matrix | None,
    k: int,
    weights: Any,
    counters: list[Counter],
    workers: Workers,
) -> list[Array]:
    """Return each counter's results. With X=None each training row is left out in turn."""
    index = model.index
    if callable(weights):
        distances, rows = nearest_rows(index, X, k, workers)
        ballots = called_ballots(model.to_user(distances), rows, weights)
        if not ballots.shares.reshape(rows.shape).any(axis=1).all():
            raise ValueError(
                "All neighbors of some sample is getting zero weights. Please modify 'weights' "
                "to avoid this case if you are using a user-defined function."
            )
        return [count(ballots, True) for count in counters]

    queries, positions = (
        (index.rows(), slice(None)) if X is None else distinct_queries(index, X, workers)
    )
    results = Gathered(queries.shape[0])

    def cast(lists: Lists, done: Array) -> None:
        ballots = shared_ballots(model, lists, k, weights, done if X is None else _NO_ROWS)
        results.put(done, [count(ballots, False) for count in counters])

    index.search.nearest(queries, k + (X is None), cast, workers, with_ties=True)
    return [result[positions] for result in results.arrays]


class Gathered:
    """Arrays with a row for each query, which several threads fill in."""

    def __init__(self, n_queries: int) -> None:
        self.n_queries, self._arrays = n_queries, dict[int, Array]()

    def put(self, queries: Array, parts: list[Array]) -> None:
        for at, part in enumerate(parts):
            if at not in self._arrays:  # if two threads get here, the first array is kept
                self._arrays.setdefault(at, np.empty((self.n_queries, *part.shape[1:]), part.dtype))
            self._arrays[at][queries] = part

    @property
    def arrays(self) -> list[Array]:
        return list(self._arrays.values())
