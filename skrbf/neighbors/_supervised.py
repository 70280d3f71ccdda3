"""What the classifier and the regressor share: weighted rows, streams, and the choice of k."""

from typing import Any, ClassVar

import numpy as np

from .._core import parameters as rules
from .._core.block import Array, Matrix
from .._core.estimator import FittedAttribute
from .._core.validation import check_weights
from ._ballots import Counter, poll
from ._base import (
    METRIC_PARAMETER,
    METRIC_PARAMS_PARAMETER,
    P_PARAMETER,
    SEARCH_ATTRIBUTES,
    SEARCH_PARAMETERS,
    WORKER_PARAMETERS,
    NeighborsEstimator,
)
from ._index import Index
from ._inputs import check_queries
from ._model import SupervisedModel
from ._targets import Targets

FIRST_PARAMETERS = f"""\
n_neighbors : int or "auto", default=5
        Number of neighbours. "auto" takes the best k up to `max_neighbors` by
        leave-one-out `scoring`, on about 5,000 distinct rows at most.
    weights : {{"uniform", "distance"}}, callable or None, default="uniform"
        How a neighbour's distance counts. A callable maps an array of distances to an
        array of weights, and gets exactly k rows for each query, even among ties.
    {SEARCH_PARAMETERS}
    {P_PARAMETER}
    {METRIC_PARAMETER}
    {METRIC_PARAMS_PARAMETER}"""

LAST_PARAMETERS = f"""\
max_neighbors : int, default=30
        The largest k that ``n_neighbors="auto"`` tries.
    scoring : str or callable, default=None
        What ``n_neighbors="auto"`` maximises: the name of a scikit-learn scorer, or a
        scorer from `make_scorer`. None means the same measure as `score`. Unequal weights
        reach it as `sample_weight`.
    window : int, default=None
        Keep only this many of the most recent rows.
    forgetting_factor : float, default=1.0
        Each `partial_fit` multiplies the votes of all earlier rows by this.
    {WORKER_PARAMETERS}"""

SHARED_ATTRIBUTES = f"""\
n_neighbors_ : int
        The number of neighbours in use.
    loo_scores_ : ndarray of shape (n_tried,)
        Leave-one-out scores for k = 1, 2, ... Only with ``n_neighbors="auto"``.
    outputs_2d_ : bool
        Whether `y` had several columns.
    {SEARCH_ATTRIBUTES}"""

_SCORE_ROUNDING = 1e-12  # scores this close tie, and the smaller k wins


class SupervisedNeighbors[Model: SupervisedModel](NeighborsEstimator[Model]):
    """Base of the estimators whose neighbours vote."""

    _rules: ClassVar = NeighborsEstimator._rules | {
        "n_neighbors": rules.integer(1) | rules.AUTO | rules.NONE,
        "weights": rules.one_of("uniform", "distance", None) | rules.CALLABLE,
        "max_neighbors": rules.integer(1),
        "scoring": rules.NONE | rules.instance(str, "a string") | rules.CALLABLE,
        "window": rules.NONE | rules.integer(1),
        "forgetting_factor": rules.SHARED_RULES["forgetting_factor"],
    }

    weights: Any
    max_neighbors: int
    scoring: Any
    window: int | None
    forgetting_factor: float

    n_neighbors_ = FittedAttribute("n_neighbors")
    loo_scores_ = FittedAttribute("loo_scores")
    outputs_2d_ = FittedAttribute("outputs_2d")

    def _stream_so_far(self) -> Model | None:
        if self.metric == "precomputed":
            raise ValueError("partial_fit needs rows, not metric='precomputed'.")
        return self._model

    def _add_rows(
        self, index: Index, targets: Targets | None, X: Matrix, y: Array, vote_weight: Any
    ) -> tuple[Index, Targets]:
        """Return an index and its targets after a batch, with `y` of shape (n_rows, n_outputs)."""
        weights = check_weights(vote_weight, X.shape[0], "vote_weight")
        weights = np.ones(X.shape[0]) if weights is None else np.array(weights)
        if targets is not None and targets.n_outputs != y.shape[1]:
            raise ValueError(f"y has {y.shape[1]} outputs, but it had {targets.n_outputs}.")
        if targets is not None and self.forgetting_factor < 1:
            targets = Targets.of(targets.y, targets.weights * self.forgetting_factor)
            index = index.restricted(targets.weights > 0, self._workers)  # a weight can reach 0
        targets = Targets.of(y, weights) if targets is None else targets.extended(y, weights)
        index = index.extended(X, weights > 0, self.window, self._workers)
        if not index.n_searched:
            raise ValueError("vote_weight is 0 for every row in the window.")
        return index, targets.last(index.n_rows) if self.window else targets

    def _score_each_k(self, model: Model, max_k: int) -> Array:
        """Return the leave-one-out scores for k = 1 to `max_k`."""
        raise NotImplementedError

    def _with_k(self, model: Model) -> Model:
        if self.n_neighbors != "auto":
            return model.replace(n_neighbors=self.n_neighbors and int(self.n_neighbors))
        scores = self._score_each_k(
            model, max(min(self.max_neighbors, model.index.n_searched - 1), 1)
        )
        best = np.fmax.reduce(scores)
        is_best = scores >= best - _SCORE_ROUNDING * abs(best)
        return model.replace(loo_scores=scores, n_neighbors=int(is_best.argmax()) + 1)

    def _default_k(self, model: Model) -> Any:
        return model.n_neighbors if self.n_neighbors == "auto" else self.n_neighbors

    def _poll(self, model: Model, X: Any, counters: list[Counter]) -> list[Array]:
        queries, k = check_queries(model, X, self._workers), self._check_k(model, None, X is None)
        return poll(model, queries, k, self.weights, counters, self._workers)
