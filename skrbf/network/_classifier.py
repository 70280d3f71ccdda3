"""The RBFNetClassifier estimator."""

import functools
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin

from .._core import parameters as rules
from .._core.block import Array, Block
from .._core.estimator import fitting, require_array, row_wise
from .._core.labels import as_labels, class_weights, encode, extend_classes
from .._core.source import Source
from .._core.validation import is_dask
from ._base import SHARED_ATTRIBUTES, SHARED_PARAMETERS, RBFNet
from ._examples import Targets
from ._reservoir import with_class_codes
from ._train import Network
from ._units import Head, softmax


def _class_totals(block: Block, n_classes: int) -> Array:
    return np.bincount(block.y, block.weights, n_classes)


class RBFNetClassifier(ClassifierMixin, RBFNet):
    __doc__ = f"""Classify with a radial basis function network that tunes itself.

    Units sit at cluster centres, and their output weights are solved by least squares.
    Scaling, metric, basis, width and ridge are chosen from the training rows, unless they
    are given. No step is random.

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
    _derived = (*RBFNet._derived, "_logits")

    def __init__(
        self,
        n_centers: int | str = "auto",
        *,
        max_centers: int = 4000,
        linkage: str = "ward",
        clusterer: Any = None,
        centers: Any = None,
        scaling: str | None = "robust",
        metric: str = "auto",
        basis: str = "auto",
        width: Any = "auto",
        normalize: bool = False,
        alpha: float | str = "auto",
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
    def from_report(cls, n_centers: int = 10, **params: Any) -> Self:
        """Return the estimator set to the report's recipe.

        Parameters
        ----------
        n_centers : int, default=10
            Number of units.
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
        return cls(n_centers, **recipe | params)

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the network.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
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
        return self._learn(self._labelled(X, y, sample_weight, None, True), is_stream=False)

    @fitting
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train afresh on a batch and on a bounded sample of all earlier rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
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
        reset = not self.__sklearn_is_fitted__()
        return self._learn(self._labelled(X, y, sample_weight, classes, reset), is_stream=True)

    def _labelled(self, X: Any, y: Any, sample_weight: Any, declared: Any, reset: bool) -> Source:
        """Update the classes, and return the rows with their class codes."""
        source = self._source(X, y, sample_weight, reset=reset)
        known = None if reset else self.classes_
        if is_dask(y) and not source.is_local:
            from .._core.dask import distinct_labels, map_labels

            seen = encode(as_labels(distinct_labels(y)))[0]
            self.classes_: Array = extend_classes(known, seen, declared)
            codes = map_labels(self.classes_.searchsorted, y)
        else:
            seen, codes = encode(as_labels(y))
            self.classes_ = extend_classes(known, seen, declared)
            codes = self.classes_.searchsorted(seen).astype(np.int32)[codes]
        if known is not None:
            rows, weights, old_codes = self._kept
            self._kept = rows, weights, self.classes_.searchsorted(known)[old_codes]
        return self._with_targets(source, codes)

    def _weigh(self, source: Source, *, by_class: bool) -> tuple[Source, Targets, Any]:
        totals = source.reduce(_class_totals, np.add, len(self.classes_))
        factors = class_weights(self.class_weight if by_class else None, self.classes_, totals)
        if (factors != 1).any():
            source = source.weighted_by_class(factors)
        undo = functools.partial(with_class_codes, class_factors=factors)
        return source, Targets(np.arange(len(totals)), totals * factors), undo

    def _record(self, network: Network) -> None:
        super()._record(network)
        assert network.logits is not None
        self.logit_coef_, self.logit_intercept_ = (network.logits[0].T.copy(), network.logits[1])

    def _restore(self) -> None:
        super()._restore()
        n_classes = len(self.classes_)
        require_array("coef_", self.coef_, "f", n_classes, self.n_centers_)
        require_array("logit_coef_", self.logit_coef_, "f", n_classes, self.n_centers_)
        require_array("logit_intercept_", self.logit_intercept_, "f", n_classes)
        self._logits = Head(self.logit_coef_, self.logit_intercept_)

    @row_wise
    def predict(self, X: Any) -> Array:
        """Predict the most probable class.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Class labels.
        """
        return self.classes_[softmax(self._forward(X, self._logits)).argmax(axis=1)]

    @row_wise
    def predict_proba(self, X: Any) -> Array:
        """Return calibrated class probabilities.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        p : ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        return softmax(self._forward(X, self._logits))

    @row_wise
    def decision_function(self, X: Any) -> Array:
        """Return the logits behind `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        logits : ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
            For two classes, the log odds of the second.
        """
        logits = self._forward(X, self._logits)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    @row_wise
    def predict_outputs(self, X: Any) -> Array:
        """Return the raw outputs, from which the report's SSE is computed.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        outputs : ndarray of shape (n_samples, n_classes)
            The least-squares fit to one-hot targets.
        """
        return self._forward(X, self._head)
