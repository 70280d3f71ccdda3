"""The RBFNetClassifier estimator."""

import functools
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin

from .._core import parameters as rules
from .._core.block import Array, Block
from .._core.estimator import FittedAttribute, row_wise
from .._core.labels import as_labels, class_weights, encode, extend_classes, require_length
from .._core.source import Source
from .._core.validation import is_dask
from ._base import SHARED_ATTRIBUTES, SHARED_PARAMETERS, RBFNet, Undo
from ._model import NetworkModel
from ._reservoir import with_class_codes
from ._tasks import Classification, Task
from ._units import softmax


def _class_totals(block: Block, n_classes: int) -> Array:
    return np.bincount(block.codes, block.weights, n_classes)


class RBFNetClassifier(ClassifierMixin, RBFNet):
    __doc__ = f"""Classify with a radial basis function network that tunes itself.

    It takes raw tables, with text, dates and missing cells. By default a unit sits at every
    row, and the network learns from the rows how much each column counts, how wide the units
    are, and how noisy the labels are. No step depends on a seed.

    Parameters
    ----------
    {SHARED_PARAMETERS}
    per_class : bool or "auto", default="auto"
        Cluster each class apart. "auto" does, unless a `clusterer` is given.
    use_priors : bool, default=True
        Let probabilities fall back to the class shares far from the data. Without it they
        fall back to equal ones.
    class_weight : dict or "balanced", default=None
        Multiplies each class's row weights. "balanced" makes their totals equal.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    logit_coef_ : ndarray of shape (n_classes, `n_centers_`)
        Weights from the activations to the calibrated logits.
    logit_intercept_ : ndarray of shape (n_classes,)
        The logits far from all units.
    {SHARED_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skrbf import RBFNetClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> RBFNetClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
    True
    """

    _rules: ClassVar = RBFNet._rules | {
        "per_class": rules.AUTO | rules.BOOLEAN,
        "use_priors": rules.BOOLEAN,
        "class_weight": rules.CLASS_WEIGHT,
    }

    classes_ = FittedAttribute("classes")
    logit_coef_ = FittedAttribute("logit_coef")
    logit_intercept_ = FittedAttribute("logit_intercept")

    def __init__(
        self,
        n_centers: int | str = "auto",
        *,
        max_centers: int = 1_000_000,
        linkage: str = "ward",
        clusterer: Any = None,
        centers: Any = None,
        categorical_features: Any = "from_dtype",
        scaling: str | None = "robust",
        metric: str = "auto",
        basis: str = "auto",
        width: Any = "auto",
        normalize: bool = False,
        alpha: Any = "auto",
        solver: str | None = "auto",
        learning_rate: float = 0.1,
        max_iter: int = 100,
        error_goal: float = 0.0,
        early_stopping: bool = False,
        stream_memory: int = 20_000,
        forgetting_factor: float = 1.0,
        n_jobs: int | None = None,
        verbose: bool = False,
        per_class: bool | str = "auto",
        use_priors: bool = True,
        class_weight: Any = None,
    ) -> None:
        super().__init__(
            n_centers=n_centers,
            max_centers=max_centers,
            linkage=linkage,
            clusterer=clusterer,
            centers=centers,
            categorical_features=categorical_features,
            scaling=scaling,
            metric=metric,
            basis=basis,
            width=width,
            normalize=normalize,
            alpha=alpha,
            solver=solver,
            learning_rate=learning_rate,
            max_iter=max_iter,
            error_goal=error_goal,
            early_stopping=early_stopping,
            stream_memory=stream_memory,
            forgetting_factor=forgetting_factor,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.per_class = per_class
        self.use_priors = use_priors
        self.class_weight = class_weight

    @classmethod
    def from_report(cls, n_centers: int | None = None, **params: Any) -> Self:
        """Return the estimator set to the recipe of :doc:`the report <report>`.

        Parameters
        ----------
        n_centers : int, default=None
            Number of units. None is 10, or as many as `centers` or a `clusterer` give.
        **params : dict
            Parameters to set otherwise.

        Returns
        -------
        estimator : RBFNetClassifier
            An unfitted network.
        """
        recipe: dict[str, Any] = {
            "scaling": "minmax",
            "metric": "euclidean",
            "linkage": "single",
            "per_class": False,
            "basis": "gaussian",
            "width": "cluster",
            "alpha": 0.0,
            "solver": "gd",
            "max_iter": 300,
            "use_priors": False,
        }
        is_placed = any(params.get(name) is not None for name in ("centers", "clusterer"))
        default = "auto" if is_placed else 10
        return cls(default if n_centers is None else n_centers, **recipe | params)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the network.

        Parameters
        ----------
        X : {dataframe, array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Training rows, at any scale.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self : RBFNetClassifier
            The fitted network.
        """
        return self._fit(None, X, y, sample_weight, None, is_stream=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train afresh on a batch and on a bounded sample of all earlier rows.

        Parameters
        ----------
        X : {dataframe, array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            More training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like of shape (n_classes,), default=None
            All labels that will occur. Without it, classes are added as they arrive.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self : RBFNetClassifier
            The updated network.
        """
        return self._fit(self._model, X, y, sample_weight, classes, is_stream=True)

    def _fit(
        self, old: NetworkModel | None, X: Any, y: Any, weights: Any, declared: Any, is_stream: bool
    ) -> Self:
        inputs, source = self._read(old, X, y, weights)
        known, past = (old.classes, old.kept.block()) if old else (None, None)
        if is_dask(y) and not source.is_local:
            from .._core.dask import distinct_labels, map_labels

            classes = extend_classes(known, encode(as_labels(distinct_labels(y)))[0], declared)
            codes = map_labels(classes.searchsorted, y)
        else:
            seen, codes = encode(as_labels(y))
            classes = extend_classes(known, seen, declared)
            codes = classes.searchsorted(seen).astype(np.int32)[codes]
        if past and known is not None:
            past = past._replace(codes=classes.searchsorted(known)[past.codes])
        require_length(codes, source.n_rows)
        return self._learn(
            inputs, source.replace(codes=codes), is_stream=is_stream, past=past, classes=classes
        )

    def _task(
        self, source: Source, classes: Any, *, weigh_classes: bool
    ) -> tuple[Task, Source, Undo]:
        totals = source.reduce(_class_totals, np.add, len(classes))
        factors = class_weights(self.class_weight if weigh_classes else None, classes, totals)
        if (factors != 1).any():
            source = source.weighted_by_class(factors)
        task = Classification(class_totals=totals * factors, use_priors=bool(self.use_priors))
        return task, source, functools.partial(with_class_codes, class_factors=factors)

    @row_wise
    def predict(self, X: Any) -> Array:
        """Predict the most probable class.

        Parameters
        ----------
        X : {dataframe, array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Class labels.
        """
        model = self._fitted()
        assert model.classes is not None
        return model.classes[softmax(model.apply(model.logits, X, self._workers)).argmax(axis=1)]

    @row_wise
    def predict_proba(self, X: Any) -> Array:
        """Return calibrated class probabilities.

        Parameters
        ----------
        X : {dataframe, array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        p : ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        model = self._fitted()
        return softmax(model.apply(model.logits, X, self._workers))

    @row_wise
    def decision_function(self, X: Any) -> Array:
        """Return the logits behind `predict_proba`.

        Parameters
        ----------
        X : {dataframe, array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        logits : ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
            For two classes, the log odds of the second.
        """
        model = self._fitted()
        logits = model.apply(model.logits, X, self._workers)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    @row_wise
    def predict_outputs(self, X: Any) -> Array:
        """Return the raw outputs, from which :doc:`the report's <report>` SSE is computed.

        Parameters
        ----------
        X : {dataframe, array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        outputs : ndarray of shape (n_samples, n_classes)
            The least-squares fit to one-hot targets.
        """
        model = self._fitted()
        return model.apply(model.outputs, X, self._workers)
