"""The KNNClassifier estimator."""

import copy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin

from .._core import parameters as rules
from .._core.block import Array
from .._core.estimator import FittedAttribute, row_wise
from .._core.labels import (
    as_labels,
    class_weights,
    encode,
    extend_classes,
    require_length,
    require_targets,
)
from .._core.record import State
from ._choose_k import classifier_scores
from ._model import ClassifierModel, from_format_1
from ._supervised import FIRST_PARAMETERS, LAST_PARAMETERS, SHARED_ATTRIBUTES, SupervisedNeighbors
from ._targets import Targets


def _encode(
    labels: Array, old: ClassifierModel | None, given: Any
) -> tuple[list[Array], list[Array | None], Array]:
    """Return each output's classes and declared classes, and the codes (n_rows, n_outputs).

    `given` is the `classes` argument of `partial_fit`.
    """
    columns = labels.reshape(len(labels), -1).T
    if old and len(old.classes) != len(columns):
        raise ValueError(f"y has {len(columns)} outputs, but it had {len(old.classes)}.")
    if labels.ndim == 1 or given is None:
        given = [given] * len(columns)
    classes, codes = [], np.empty(columns.T.shape, np.int32)
    declared: list[Array | None] = list(old.declared) if old else [None] * len(columns)
    for output, column in enumerate(columns):
        seen, local = encode(column)
        classes.append(extend_classes(old.classes[output] if old else None, seen, given[output]))
        has_all = len(seen) == len(classes[output])
        codes[:, output] = local if has_all else classes[output].searchsorted(seen)[local]
        if given[output] is not None:
            declared[output] = classes[output]
    return classes, declared, codes


def _recoded(targets: Targets, old_classes: list[Array], classes: list[Array]) -> Targets:
    """Return the targets with codes into other classes, which hold all of their labels."""
    if list(map(len, old_classes)) == list(map(len, classes)):
        return targets
    moves = [new.searchsorted(old) for new, old in zip(classes, old_classes, strict=True)]
    codes = [move[column] for move, column in zip(moves, targets.y.T, strict=True)]
    return Targets.of(np.column_stack(codes).astype(np.int32), targets.weights)


def _for_window(class_weight: Any, classes: list[Array], is_first_batch: bool) -> Any:
    """Make a dict name every class. It may then name others too, such as those that have left."""
    if not isinstance(class_weight, dict):
        return class_weight
    for labels in classes if is_first_batch else ():
        class_weights(class_weight, labels, np.ones(len(labels)))  # refuses misspelt labels
    return {label: 1 for labels in classes for label in labels.tolist()} | class_weight


def _still_present(classes: Array, declared: Array | None, codes: Array) -> Array:
    is_kept = np.bincount(codes, minlength=len(classes)) > 0
    if declared is not None:
        is_kept[classes.searchsorted(declared)] = True
    return classes[is_kept]


class KNNClassifier(ClassifierMixin, SupervisedNeighbors[ClassifierModel]):
    __doc__ = f"""Classify by a vote among the exact nearest training rows.

    A drop-in for :class:`sklearn.neighbors.KNeighborsClassifier`. Rows tied at the k-th
    distance share the places left, and a tied vote goes to the class with the nearest
    member, so no prediction depends on the order of the rows.

    Parameters
    ----------
    {FIRST_PARAMETERS}
    class_weight : dict or "balanced", default=None
        Multiplies each class's votes. "balanced" gives all classes equal total weight.
    {LAST_PARAMETERS}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
        The class labels.
    {SHARED_ATTRIBUTES}

    Examples
    --------
    >>> from skrbf import KNNClassifier
    >>> knn = KNNClassifier(n_neighbors=1).fit([[-1], [1], [5]], ["a", "b", "b"])
    >>> knn.predict_proba([[0], [4]])
    array([[0.5, 0.5],
           [0. , 1. ]])
    """

    _rules: ClassVar = SupervisedNeighbors._rules | {"class_weight": rules.CLASS_WEIGHT}
    _model_type = ClassifierModel

    classes_ = FittedAttribute(
        lambda model: model.classes if model.outputs_2d else model.classes[0]
    )

    def __init__(
        self,
        n_neighbors: int | str | None = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        class_weight: Any = None,
        max_neighbors: int = 30,
        scoring: Any = None,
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
        self.scoring = scoring
        self.window = window
        self.forgetting_factor = forgetting_factor
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, vote_weight: Any = None) -> Self:
        """Store a copy of the training rows, and index it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, or their distances if ``metric="precomputed"``. A `KDTree`, a
            `BallTree` or a fitted `NearestNeighbors` stands for its rows.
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
            All labels that will occur. Without it, classes come as they arrive, and
            go as they leave the `window`.
        vote_weight : array-like of shape (n_samples,), default=None
            As in `fit`.

        Returns
        -------
        self : KNNClassifier
            The updated classifier.
        """
        return self._learn(self._stream_so_far(), X, y, vote_weight, classes)

    def _learn(
        self, old: ClassifierModel | None, X: Any, y: Any, vote_weight: Any, given_classes: Any
    ) -> Self:
        require_targets(self, y)
        inputs, index, rows = self._read_rows(X, old)
        labels = as_labels(y, multi_output=True)
        require_length(labels, rows.shape[0])
        classes, declared, codes = _encode(labels, old, given_classes)
        earlier = _recoded(old.targets, old.classes, classes) if old else None
        index, targets = self._add_rows(index, earlier, rows, codes, vote_weight)
        class_weight = copy.copy(self.class_weight)
        if self.window:
            class_weight = _for_window(class_weight, classes, old is None)
            present = list(map(_still_present, classes, declared, targets.y.T, strict=True))
            targets, classes = _recoded(targets, classes, present), present
        model = ClassifierModel(
            inputs=inputs,
            index=index,
            targets=targets,
            outputs_2d=labels.ndim == 2,
            n_neighbors=None,
            loo_scores=None,
            classes=classes,
            declared=declared,
            class_weight=class_weight,
        )
        model = self._with_k(model)
        if self.class_weight is not None:
            _ = model.counters  # a bad class weight fails now, not in `predict`
        self._publish(model, X)
        return self

    def _score_each_k(self, model: ClassifierModel, max_k: int) -> Array:
        return classifier_scores(model, self.weights, self.scoring, max_k, self._workers)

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
        codes = self._poll(model, X, [counter.winners for counter in model.counters])
        labels = list(map(np.ndarray.take, model.classes, codes, strict=True))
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
        shares = self._poll(model, X, [counter.probabilities for counter in model.counters])
        return shares if model.outputs_2d else shares[0]

    def _from_format_1(self, state: State) -> State:
        if "_unit" in state:
            state["_model"] = from_format_1(state)
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
