"""The KNNClassifier estimator."""

import copy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin

from .._core import parameters as rules
from .._core.block import Array
from .._core.estimator import FittedAttribute, row_wise
from .._core.labels import (
    as_labels,
    encode,
    extend_classes,
    require_length,
    require_targets,
)
from .._core.record import State
from .._core.threads import Workers
from .._core.validation import check_weights, is_dask
from .._kernels.heap import Found
from ._index import Batch, Index
from ._metrics import is_rooted, kernel_kind, resolve_metric
from ._model import KNNModel, from_format_1
from ._search import NeighborSearch
from ._voting import NO_ROWS, Ballot, as_found, leave_one_out


def _encode(labels: Array, known: list[Array] | None, declared: Any) -> tuple[list[Array], Array]:
    """Return each output's classes, and the labels' codes, a column for each output."""
    columns = labels.reshape(len(labels), -1).T
    if known is not None and len(known) != len(columns):
        raise ValueError(f"y has {len(columns)} outputs, but it had {len(known)}.")
    if labels.ndim == 1 or declared is None:
        declared = [declared] * len(columns)
    classes, codes = [], np.empty(columns.T.shape, np.int32)
    for output, column in enumerate(columns):
        seen, local = encode(column)
        classes.append(extend_classes(known[output] if known else None, seen, declared[output]))
        has_all = len(seen) == len(classes[output])
        codes[:, output] = local if has_all else classes[output].searchsorted(seen)[local]
    return classes, codes


def _aged(model: KNNModel, classes: list[Array], factor: float, workers: Workers) -> Index:
    """Return a model's index with codes into `classes`, and votes multiplied by `factor`."""
    if factor == 1 and list(map(len, model.classes)) == list(map(len, classes)):
        return model.index
    moves = [new.searchsorted(old) for new, old in zip(classes, model.classes, strict=True)]

    def revise(batch: Batch) -> Batch:
        codes = [move[column] for move, column in zip(moves, batch.codes.T, strict=True)]
        return batch._replace(codes=np.array(codes, np.int32).T, weights=batch.weights * factor)

    return model.index.revised(revise, workers)


class KNNClassifier(ClassifierMixin, MultiOutputMixin, NeighborSearch):
    """Classify by a vote among the exact nearest training rows.

    A drop-in for :class:`sklearn.neighbors.KNeighborsClassifier`. Rows tied at the k-th
    distance share the places left, and a tied vote goes to the class with the nearest
    member, so no prediction depends on the order of the rows.

    Parameters
    ----------
    n_neighbors : int or "auto", default=5
        Number of neighbours. "auto" takes the best k up to `max_neighbors` by
        leave-one-out accuracy, on at most 5,000 distinct rows.
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        How a neighbour's distance counts. A callable maps an array of distances to an
        array of weights, and uses scikit-learn's search.
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default="auto"
        Asks for a tree (used up to 16 columns) or a full scan. It never changes a result.
    leaf_size : int, default=30
        Affects only the metrics that scikit-learn searches.
    p : float, default=2
        Power of the Minkowski metric.
    metric : str or callable, default="minkowski"
        Any metric of :class:`~sklearn.neighbors.NearestNeighbors`. Euclidean, squared
        Euclidean, Manhattan and cosine run on compiled kernels.
    metric_params : dict, default=None
        Further arguments for the metric.
    class_weight : dict or "balanced", default=None
        Multiplies each class's votes. "balanced" gives all classes equal total weight.
    max_neighbors : int, default=30
        The largest k that ``n_neighbors="auto"`` tries.
    window : int, default=None
        Keep only this many of the most recent rows.
    forgetting_factor : float, default=1.0
        Each `partial_fit` multiplies the votes of all earlier rows by this.
    n_jobs : int, default=None
        Number of threads. None means all the cores that the process may use.
    verbose : bool, default=False
        Show a progress bar during long searches.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
        The class labels.
    n_neighbors_ : int
        The number of neighbours in use.
    loo_scores_ : ndarray of shape (n_tried,)
        Leave-one-out accuracy for k = 1, 2, ... Only with ``n_neighbors="auto"``.
    effective_metric_ : str or callable
        The metric, under its plainest name.
    effective_metric_params_ : dict
        Its remaining arguments.
    n_samples_fit_ : int
        Number of training rows held.
    outputs_2d_ : bool
        Whether `y` had several columns.
    n_features_in_ : int
        Number of columns seen during fit.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names.

    Examples
    --------
    >>> from skrbf import KNNClassifier
    >>> knn = KNNClassifier(n_neighbors=1).fit([[-1], [1], [5]], ["a", "b", "b"])
    >>> knn.predict_proba([[0], [4]])
    array([[0.5, 0.5],
           [0. , 1. ]])
    """

    _rules: ClassVar = rules.SHARED_RULES | {
        "n_neighbors": rules.integer(1) | rules.AUTO,
        "weights": rules.one_of("uniform", "distance", None) | rules.CALLABLE,
        "algorithm": rules.one_of("auto", "kd_tree", "ball_tree", "brute"),
        "leaf_size": rules.integer(1),
        "p": rules.ABOVE_ZERO | rules.NONE,
        "metric": rules.instance(str, "a string") | rules.CALLABLE,
        "metric_params": rules.NONE | rules.instance(dict, "a dict"),
        "class_weight": rules.CLASS_WEIGHT,
        "max_neighbors": rules.integer(1),
        "window": rules.NONE | rules.integer(1),
    }
    _model_type = KNNModel

    classes_ = FittedAttribute(
        lambda model: model.classes if model.outputs_2d else model.classes[0]
    )
    n_neighbors_ = FittedAttribute("n_neighbors")
    loo_scores_ = FittedAttribute("loo_scores")
    effective_metric_ = FittedAttribute("metric")
    effective_metric_params_ = FittedAttribute("metric_params")
    n_samples_fit_ = FittedAttribute("index.n_rows")
    outputs_2d_ = FittedAttribute("outputs_2d")
    n_features_in_ = FittedAttribute("inputs.columns.n_features")
    feature_names_in_ = FittedAttribute("inputs.columns.names")

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        class_weight: Any = None,
        max_neighbors: int = 30,
        window: int | None = None,
        forgetting_factor: float = 1.0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.class_weight = class_weight
        self.max_neighbors = max_neighbors
        self.window = window
        self.forgetting_factor = forgetting_factor
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, vote_weight: Any = None) -> Self:
        """Store a copy of the training rows, and index it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, or their distances if ``metric="precomputed"``.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Class labels.
        vote_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's vote. Unlike a repeat, a heavy row still takes only one
            of the k places. Rows of weight 0 are never neighbours.

        Returns
        -------
        self : KNNClassifier
            The fitted classifier.
        """
        return self._learn(None, X, y, vote_weight, None)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, vote_weight: Any = None) -> Self:
        """Add rows. The result equals `fit` on all the rows so far.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            More training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels.
        classes : array-like, or a list of them for several outputs, default=None
            All labels that will occur. Without it, classes are added as they arrive.
        vote_weight : array-like of shape (n_samples,), default=None
            As in `fit`.

        Returns
        -------
        self : KNNClassifier
            The updated classifier.
        """
        if self.metric == "precomputed":
            raise ValueError("partial_fit needs rows, not metric='precomputed'.")
        return self._learn(self._model, X, y, vote_weight, classes)

    def _learn(self, old: KNNModel | None, X: Any, y: Any, weights: Any, declared: Any) -> Self:
        self._check_parameters()
        require_targets(self, y)
        workers = self._workers
        if old is None:
            metric, metric_params = resolve_metric(self.metric, self.p, self.metric_params)
            kind = None if callable(self.weights) else kernel_kind(metric, metric_params)
        else:
            metric, metric_params, kind = old.metric, old.metric_params, old.index.kind
        X = X.compute() if is_dask(X) else X
        inputs, X = self._own_rows(X, old.inputs if old else None, kind, metric)
        labels = as_labels(y, multi_output=True)
        require_length(labels, X.shape[0])
        classes, codes = _encode(labels, old.classes if old else None, declared)
        weights = check_weights(weights, X.shape[0], "vote_weight")
        weights = np.ones(X.shape[0]) if weights is None else np.array(weights)
        index = Index(kind, self.algorithm)
        if old is not None:
            index = _aged(old, classes, self.forgetting_factor, workers)
        model = KNNModel(
            inputs=inputs,
            index=index.extended(Batch(X=X, codes=codes, weights=weights), self.window, workers),
            metric=metric,
            metric_params=metric_params,
            leaf_size=self.leaf_size,
            classes=classes,
            class_weight=copy.copy(self.class_weight),
            outputs_2d=labels.ndim == 2,
            n_neighbors=1 if self.n_neighbors == "auto" else int(self.n_neighbors),
            loo_scores=None,
        )
        if self.n_neighbors == "auto":
            max_k = max(min(self.max_neighbors, model.index.n_voters - 1), 1)
            scores = leave_one_out(model.index, model.foreign, self._ballot(model), max_k, workers)
            model = model.replace(loo_scores=scores, n_neighbors=int(scores.round(12).argmax()) + 1)
        elif self.class_weight is not None or model.foreign:
            self._ballot(model)  # a bad metric or class weight fails now, not in `predict`
        self._model = model
        return self

    def _ballot(self, model: KNNModel) -> Ballot:
        rooted = model.foreign is None and is_rooted(model.metric)
        return Ballot(voters=model.voters, weights=self.weights, rooted=rooted)

    def _poll(self, model: KNNModel, X: Any, winners_only: bool) -> list[Array]:
        """Return for each output the class probabilities, or just the winners' codes."""
        k, ballot = self._check_k(model, None, X is None), self._ballot(model)
        if model.foreign or callable(ballot.weights):
            shares = ballot.by_row().vote(as_found(*self._search(model, X, k)), k)
            return [each.argmax(axis=1) for each in shares] if winners_only else shares
        queries, table = self._queries(model, X)
        results = [
            np.empty(table.n_rows, np.intp)
            if winners_only
            else np.empty((table.n_rows, len(voters.priors)))
            for voters in ballot.voters
        ]

        def count(found: Found, rows: Array) -> None:
            shares = ballot.vote(found, k, rows if X is None else NO_ROWS)
            for result, each in zip(results, shares, strict=True):
                result[rows] = each.argmax(axis=1) if winners_only else each

        model.index.search(queries, table, k + (X is None), count, self._workers)
        return results

    @row_wise
    def predict(self, X: Any) -> Array:
        """Predict the class with the most votes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), or None
            Query rows. None predicts each training row from all the others.

        Returns
        -------
        y : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            Class labels.
        """
        model = self._fitted()
        labels = list(map(np.ndarray.take, model.classes, self._poll(model, X, True)))
        return np.column_stack(labels) if model.outputs_2d else labels[0]

    @row_wise
    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the votes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), or None
            As in `predict`.

        Returns
        -------
        p : ndarray of shape (n_queries, n_classes), or a list of them for several outputs
            Probabilities, in the order of `classes_`.
        """
        model = self._fitted()
        shares = self._poll(model, X, False)
        return shares if model.outputs_2d else shares[0]

    def _from_format_1(self, state: State) -> State:
        if "_unit" in state:
            state["_model"] = from_format_1(state)
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.positive_only = tags.input_tags.pairwise
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags
