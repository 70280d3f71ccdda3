"""Turn ballots into predictions: class votes, or weighted means."""

from functools import cached_property

import numpy as np
from scipy import sparse

from .._core.block import Array
from .._kernels.vote import Ballots, Duplicates, Voters, Votes, add_up, vote
from ._index import NO_DUPLICATES
from ._targets import Targets

_NO_STARTS = np.empty(0, np.int64)
_ALL_ONES = np.empty(0)
_NO_PROBABILITIES = np.empty((0, 0))


class VoteCounter:
    """Counts the votes for one output.

    Ballots list entries, or with `by_row` single rows.
    """

    def __init__(
        self, codes: Array, weights: Array, totals: Array, factors: Array, duplicates: Duplicates
    ) -> None:
        """Take each row's class and weight, and each class's total weight and factor."""
        self.duplicates = duplicates
        self.rows = self.entries = Voters(
            starts=_NO_STARTS,
            codes=codes,
            weights=_ALL_ONES if weights.min() == 1 else weights,
            row_codes=codes,
            row_weights=weights,
            class_weights=factors,
            priors=totals * factors / (totals @ factors),
        )
        if len(duplicates.first):
            kept = duplicates.first >= 0
            cells = weights[kept], (duplicates.first[kept], codes[kept])
            sums = sparse.csr_array(cells, shape=(len(codes), len(totals)))
            self.entries = self.rows._replace(
                starts=sums.indptr.astype(np.int64),
                codes=sums.indices.astype(np.int32, copy=False),
                weights=sums.data,
            )

    def _vote(self, ballots: Ballots, by_row: bool, probabilities: Array) -> Array:
        n_classes, winners = len(self.rows.priors), np.empty(len(ballots.stops), np.int64)
        numbers, codes = np.zeros((2, n_classes)), np.zeros((3, n_classes), np.int32)
        tally = Votes(
            level=numbers[0], votes=numbers[1], is_listed=codes[0], classes=codes[1], tied=codes[2]
        )
        voting = (NO_DUPLICATES, self.rows) if by_row else (self.duplicates, self.entries)
        vote(ballots, *voting, tally, winners, probabilities)
        return winners

    def winners(self, ballots: Ballots, by_row: bool) -> Array:
        """Return the code of each query's likeliest class."""
        return self._vote(ballots, by_row, _NO_PROBABILITIES)

    def probabilities(self, ballots: Ballots, by_row: bool) -> Array:
        probabilities = np.zeros((len(ballots.stops), len(self.rows.priors)))
        self._vote(ballots, by_row, probabilities)
        return probabilities


class Averager:
    """Takes weighted means of all outputs."""

    def __init__(self, targets: Targets, duplicates: Duplicates) -> None:
        self.duplicates, weights = duplicates, targets.relative_weights
        # (n_rows, n_outputs + 1) the weighted targets, and then the weight
        self.rows = self.entries = np.column_stack([targets.y * weights[:, None], weights])
        self.totals = self.rows.sum(axis=0)
        if len(duplicates.first):
            self.entries = self._by_entry(self.rows)

    def _by_entry(self, values: Array) -> Array:
        bins = self.duplicates.first + 1
        return np.column_stack([np.bincount(bins, each, len(bins) + 1) for each in values.T])[1:]

    @cached_property
    def _others(self) -> Array:
        """Return for each row the sums over its duplicates."""
        first = self.duplicates.first
        if not len(first):
            return np.zeros_like(self.rows)
        # Subtracting a row that outweighs the rest of its entry would round the rest away.
        outweighs = abs(self.rows) > 0.75 * self._by_entry(abs(self.rows))[first]
        rest = self._by_entry(np.where(outweighs, 0, self.rows))
        return np.where(outweighs, rest[first], self.entries[first] - self.rows)

    def means(self, ballots: Ballots, by_row: bool) -> Array:
        """Return an array of shape (n_queries, n_outputs)."""
        sums = np.zeros((len(ballots.stops), len(self.totals)))
        voting = (NO_DUPLICATES, self.rows) if by_row else (self.duplicates, self.entries)
        add_up(ballots, *voting, self._others if len(ballots.own_rows) else self.rows, sums)
        sums[sums[:, -1] == 0] = self.totals  # no neighbour has a say
        return sums[:, :-1] / sums[:, -1:]
