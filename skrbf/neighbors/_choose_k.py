"""Score every k at once, by predicting training rows from all the others."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from .._core.block import Array, Block, as_matrix
from .._core.chunks import KEPT_ITEMS, rows_within
from .._core.duplicates import Hasher, column_ranges
from .._core.near_duplicates import N_NEIGHBORS, count_near_duplicates
from .._core.threads import Workers
from .._kernels.table import PRODUCTS, SQUARES
from .._kernels.vote import Lists, list_rows
from ._ballots import Counter, Gathered, called_ballots, shared_ballots
from ._model import ClassifierModel, RegressorModel, SupervisedModel
from ._searches import filtered, owners

_MAX_SCORED = 5000  # accuracy is then known to about half a point


class LeaveOneOut:
    """A sample of the training rows, each left out with its duplicates and near duplicates.

    Left out alone, repeated rows would always choose k = 1. One query stands for a whole *group*
    of duplicates. With `strata`, a code for each row, rare ones are sampled more densely.
    """

    def __init__(
        self, model: SupervisedModel, weights: Any, workers: Workers, strata: Array | None = None
    ) -> None:
        self.model, self.weights, self.workers = model, weights, workers
        self.X = model.index.rows()
        vote_weights = model.targets.relative_weights
        block = Block.of(as_matrix(self.X), vote_weights)
        ranges = np.nan_to_num(column_ranges(block, workers), posinf=0, neginf=0)
        hashes = Hasher.from_ranges(ranges).hash(block.table, workers)
        # Groups are numbered by hash, so the lowest numbers are a sample in any row order.
        voting = vote_weights.nonzero()[0]
        _, leaders, groups = np.unique(hashes[voting], return_index=True, return_inverse=True)
        self.groups = np.full(len(hashes), -1)
        self.groups[voting] = groups

        codes = np.zeros(len(voting), np.int64) if strata is None else strata[voting]
        is_sampled = groups <= _last_sampled(groups, codes)[codes]
        self.rows = voting[is_sampled]
        totals = np.bincount(codes, vote_weights[voting])
        codes, sampled_weights = codes[is_sampled], vote_weights[self.rows]
        sampled_totals = np.bincount(codes, sampled_weights)
        self.row_weights = sampled_weights * (totals[codes] / sampled_totals[codes])
        sampled_groups, self.query_of_row = np.unique(groups[is_sampled], return_inverse=True)
        self.queries = voting[leaders[sampled_groups]]

        first = model.index.duplicates.first
        entries = voting[first[voting] == voting] if len(first) else voting
        self.n_own_entries = np.bincount(self.groups[entries])[sampled_groups]

    def predict(self, ks: range, counters: list[Counter]) -> list[list[Array]]:
        """Return for each k each counter's results, with a row for each of the `queries`."""
        results = Gathered(len(self.queries))
        # Lists must be longer by a query's own group, so like sizes are searched together.
        sizes = np.frexp(self.n_own_entries)[1]
        for size in np.unique(sizes):
            chosen = (sizes == size).nonzero()[0]
            self.model.index.search.nearest(
                self.X[self.queries[chosen]],
                ks[-1] + N_NEIGHBORS + int(self.n_own_entries[chosen].max()),
                functools.partial(self._cast, chosen, ks, counters, results),
                self.workers,
                with_ties=True,
            )
        arrays = iter(results.arrays)
        return [[next(arrays) for _ in counters] for _ in ks]

    def _cast(
        self,
        chosen: Array,
        ks: range,
        counters: list[Counter],
        results: Gathered,
        lists: Lists,
        done: Array,
    ) -> None:
        model, own_groups = self.model, self.groups[self.queries[chosen[done]]]
        lists = filtered(lists, self.groups[lists.ids] != own_groups[owners(lists)])
        lists = _without_near_duplicates(lists, model.index.surrogate.kind)
        by_row = callable(self.weights)
        if by_row:
            distances, rows = (
                np.full((len(done), ks[-1]), np.inf),
                np.zeros((len(done), ks[-1]), int),
            )
            settings = np.arange(len(done)), False, model.index.surrogate.takes_root
            list_rows(lists, model.index.duplicates, *settings, distances, rows)
            distances = model.to_user(distances)
            ballots = (called_ballots(distances[:, :k], rows[:, :k], self.weights) for k in ks)
        else:
            ballots = (shared_ballots(model, lists, k, self.weights) for k in ks)
        results.put(chosen[done], [count(each, by_row) for each in ballots for count in counters])

    def in_blocks(self, max_k: int, counter: Counter, width: int) -> Callable[[int], Array]:
        """Return a function from k to the sampled rows' results, of `width` items each.

        It searches only when asked, for as many k as fit in memory.
        """
        n_at_once = rows_within(KEPT_ITEMS, len(self.queries) * width)

        @functools.lru_cache(maxsize=1)
        def block(first_k: int) -> list[list[Array]]:
            return self.predict(range(first_k, min(first_k + n_at_once, max_k + 1)), [counter])

        return lambda k: block(k - (k - 1) % n_at_once)[(k - 1) % n_at_once][0][self.query_of_row]


def _without_near_duplicates(lists: Lists, kind: int | None) -> Lists:
    """Drop from each list the rows at distance 0, and those far nearer than all the others."""
    lists = filtered(lists, lists.distances != 0)
    places = lists.starts[:-1, None] + np.arange(N_NEIGHBORS)
    places[places >= lists.starts[1:, None]] = -1
    nearest = np.append(lists.distances, np.inf)[places]
    # The cosine distance is a square too: half that of the distance between unit rows.
    counts = count_near_duplicates(np.sqrt(nearest) if kind in (SQUARES, PRODUCTS) else nearest)
    return filtered(lists, np.arange(len(lists.ids)) >= (lists.starts[:-1] + counts)[owners(lists)])


def _last_sampled(groups: Array, strata: Array) -> Array:
    """Return for each stratum the highest group that is scored."""
    if not strata.any():
        return np.array([_MAX_SCORED - 1])
    n_groups = groups.max() + 1
    pairs = np.unique(strata * n_groups + groups)
    starts = pairs.searchsorted(np.arange(strata.max() + 2) * n_groups)
    quota = _MAX_SCORED // np.count_nonzero(np.diff(starts)) + 1
    return np.maximum(
        pairs[np.minimum(starts[:-1] + quota, starts[1:]) - 1] % n_groups, _MAX_SCORED - 1
    )


class _KnownRegressor(RegressorMixin, BaseEstimator):
    """Stands in for a fitted estimator before a scorer, which passes k in place of X."""

    def __init__(self, predict: Callable[[int], Array]) -> None:
        self.predict = predict


class _KnownClassifier(ClassifierMixin, BaseEstimator):
    """The same for a classifier."""

    def __init__(self, classes_: Array, predict: Any, predict_proba: Any) -> None:
        self.classes_, self.predict, self.predict_proba = classes_, predict, predict_proba


def _score_each_k(scoring: Any, known: Any, max_k: int, y: Array, weights: Array) -> list[float]:
    scorer = get_scorer(scoring)
    extra = {} if weights.min() == weights.max() else {"sample_weight": weights}
    return [scorer(known, k, y, **extra) for k in range(1, max_k + 1)]


def classifier_scores(
    model: ClassifierModel, weights: Any, scoring: Any, max_k: int, workers: Workers
) -> Array:
    """Return the score for k = 1 to `max_k`, averaged over the outputs. The default is accuracy."""
    scores = []
    if scoring is None:
        sample = LeaveOneOut(model, weights, workers)
        winners = sample.predict(range(1, max_k + 1), [each.winners for each in model.counters])
    for output, counter in enumerate(model.counters):
        codes, classes = counter.rows.codes, model.classes[output]
        if scoring is not None:
            # Most scores turn on the rare classes. Sampling those densely takes sample weights,
            # which all of scikit-learn's own class scorers accept.
            strata = codes.astype(np.int64) if isinstance(scoring, str) else None
            sample = LeaveOneOut(model, weights, workers, strata)
        truths = codes[sample.rows]
        row_weights = sample.row_weights * counter.rows.class_weights[truths]
        if scoring is None:
            are_right = (each[output][sample.query_of_row] == truths for each in winners)
            scores.append([row_weights[each].sum() / row_weights.sum() for each in are_right])
        else:
            known = _known_classifier(sample, counter, classes, np.unique(truths), max_k)
            scores.append(_score_each_k(scoring, known, max_k, classes[truths], row_weights))
    return np.mean(scores, axis=0)


def _known_classifier(
    sample: LeaveOneOut, counter: Any, classes: Array, present: Array, max_k: int
) -> _KnownClassifier:
    winners = sample.in_blocks(max_k, counter.winners, 1)
    probabilities = sample.in_blocks(max_k, counter.probabilities, len(classes))

    def predict(k: int) -> Array:
        return classes[winners(k)]

    def predict_proba(k: int) -> Array:
        return probabilities(k)[:, present]

    return _KnownClassifier(classes[present], predict, predict_proba)


def regressor_scores(
    model: RegressorModel, weights: Any, scoring: Any, max_k: int, workers: Workers
) -> Array:
    """Return the score for k = 1 to `max_k`. The default is R^2."""
    sample = LeaveOneOut(model, weights, workers)
    means = sample.in_blocks(max_k, model.averager.means, model.targets.n_outputs)
    columns = slice(None) if model.outputs_2d else 0

    def predict(k: int) -> Array:
        return means(k)[:, columns]

    y, known = model.targets.y[sample.rows, columns], _KnownRegressor(predict)
    return np.array(_score_each_k(scoring or "r2", known, max_k, y, sample.row_weights))
