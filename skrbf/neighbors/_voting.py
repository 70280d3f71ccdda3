"""Votes over neighbour lists, and the leave-one-out accuracy of every k."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.block import Array, Block, as_table
from .._core.chunks import TEMPORARY_ITEMS
from .._core.duplicates import Hasher, column_ranges
from .._core.threads import Workers
from .._kernels import vote as kernels
from .._kernels.heap import Found
from .._kernels.vote import Voters
from ._index import Index
from ._metrics import ForeignSearch

NO_ROWS = np.empty(0, np.int64)
_NOT_GIVEN = np.empty((0, 0))
_MAX_SCORED = 5000  # accuracy is then known to about half a point


class Ballot(NamedTuple):
    """Who votes for each output, and how distance counts."""

    voters: list[Voters]
    weights: Any
    rooted: bool  # the lists hold squared distances

    def vote(self, found: Found, k: int, own_rows: Array = NO_ROWS) -> list[Array]:
        """Return each output's class probabilities."""
        weighting, given = kernels.UNIFORM, _NOT_GIVEN
        if callable(self.weights):
            distances = found.distances[:, :k]
            given = np.ascontiguousarray(self.weights(distances.copy()), float)
            if given.shape != distances.shape or (given < 0).any() or np.isinf(given).any():
                raise ValueError(
                    "weights must return finite, non-negative numbers in the shape of the "
                    f"distances, {distances.shape}."
                )
            ids, counts = found.ids[:, :k].copy(), np.minimum(found.counts, k)
            found = Found(k, found.floor, distances.copy(), ids, counts)
        elif self.weights == "distance":
            weighting = kernels.INVERSE_ROOT if self.rooted else kernels.INVERSE
        results = []
        for voters in self.voters:
            n_classes = len(voters.priors)
            shares = np.zeros((len(found.counts), n_classes))
            scratch = np.zeros((2, n_classes))
            kernels.vote(found, k, voters, own_rows, weighting, given, scratch, shares)
            results.append(shares)
        return results

    def by_row(self) -> "Ballot":
        """Return the ballot for lists of single rows, at their true distances."""
        n_rows = len(self.voters[0].labels)
        first, counts = np.arange(n_rows, dtype=np.int32), np.ones(n_rows)
        voters = [
            each._replace(first=first, counts=counts, weights=each.row_weights, all_ones=False)
            for each in self.voters
        ]
        return Ballot(voters, self.weights, rooted=False)


def gather_voters(
    index: Index, n_classes: list[int], weigh_classes: Callable[[int, Array], Array]
) -> list[Voters]:
    """Return each output's voters. `weigh_classes` maps class totals to factors."""
    result = []
    first, _, counts, weights = index.entries
    all_ones = bool(counts.min() == weights.min() == 1)
    for output, labels in enumerate(index.codes):
        totals = np.bincount(labels, index.row_weights, n_classes[output])
        factors = weigh_classes(output, totals)
        priors = totals * factors / (totals @ factors)
        entries = first, counts, weights, all_ones
        result.append(Voters(labels, index.row_weights, *entries, factors, priors))
    return result


def as_found(distances: Array, rows: Array) -> Found:
    counts = np.count_nonzero(distances != np.inf, axis=1)
    return Found(distances.shape[1], -1.0, distances, rows, counts)


def leave_one_out(
    index: Index, foreign: ForeignSearch | None, ballot: Ballot, max_k: int, workers: Workers
) -> Array:
    """Return the weighted accuracy for k = 1 to `max_k`, from one search.

    A row is left out with all its duplicates, or repeated rows would always choose k = 1.
    """
    X = index.batch().X
    block = Block.of(X, index.row_weights)
    entries = (index.entries.counts > 0).nonzero()[0]
    if foreign or len(entries) > _MAX_SCORED:
        ranges = np.nan_to_num(column_ranges(block, workers), posinf=0, neginf=0)
        hashes = Hasher.from_ranges(ranges).hash(block.table, workers)
        limit = np.unique(hashes[entries])[:_MAX_SCORED][-1]  # a sample in any row order
        entries = entries[hashes[entries] <= limit]
    is_right = np.zeros((len(ballot.voters), max_k, len(entries)), bool)

    def score(found: Found, positions: Array) -> None:
        truths = index.codes[:, entries[positions]]
        for k in range(1, max_k + 1):
            for output, shares in enumerate(ballot.vote(found, k)):
                is_right[output, k - 1, positions] = shares.argmax(axis=1) == truths[output]

    if foreign is None:
        queries = X[entries]
        index.search(queries, as_table(queries), max_k, score, workers, floor=0.0)
    else:
        groups = np.unique(hashes, return_inverse=True)[1]
        n_items = len(entries) * (max_k + np.bincount(groups).max())
        for part in np.array_split(np.arange(len(entries)), n_items // TEMPORARY_ITEMS + 1):
            score(as_found(*foreign.kneighbors_apart(entries[part], groups, max_k, workers)), part)

    accuracies = []
    for voters, rights in zip(ballot.voters, is_right, strict=True):
        weights = voters.weights[entries] * voters.class_weights[voters.labels[entries]]
        accuracies.append((rights * weights).sum(axis=1) / weights.sum())
    return np.mean(accuracies, axis=0)
