"""Clustering accuracy and the squared error of outputs, with scorers for model selection."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import make_scorer
from sklearn.metrics.cluster import contingency_matrix
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from ._pipelines import Chain

__all__ = [
    "clustering_accuracy",
    "clustering_accuracy_scorer",
    "neg_sse_scorer",
    "raw_outputs",
    "sum_squared_error",
]


def clustering_accuracy(y_true: ArrayLike, labels: ArrayLike) -> float:
    """Compute accuracy under the best one-to-one matching of clusters to classes.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True classes.

    labels : array-like of shape (n_samples,)
        Cluster labels. The rows of a cluster left unmatched count as errors.

    Returns
    -------
    accuracy : float
        The share of rows whose cluster is matched to their class.

    Examples
    --------
    >>> from skrbf.metrics import clustering_accuracy
    >>> clustering_accuracy(["a", "a", "b", "b"], [1, 1, 0, 1])
    0.75
    """
    y_true, labels = _check_labels(y_true, "y_true"), _check_labels(labels, "labels")
    check_consistent_length(y_true, labels)
    counts = contingency_matrix(y_true, labels)
    matching = linear_sum_assignment(counts, maximize=True)
    return float(counts[matching].sum() / len(y_true))


def sum_squared_error(
    y_true: ArrayLike, outputs: ArrayLike, *, labels: ArrayLike | None = None
) -> float:
    """Compute the squared error summed over one-hot outputs, averaged over rows.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True classes.

    outputs : array-like of shape (n_samples, n_classes)
        One output per class, such as :func:`raw_outputs` returns.

    labels : array-like of shape (n_classes,), default=None
        The class of each column of `outputs`; by default the sorted classes of
        `y_true`. A true class not listed is taken to have an output of 0.

    Returns
    -------
    sse : float
        The SSE of :doc:`the report <report>`. For probabilities it is the multiclass Brier
        score.

    Examples
    --------
    >>> from skrbf.metrics import sum_squared_error
    >>> sum_squared_error(["a", "b"], [[1.0, 0.0], [0.5, 0.5]])
    0.25
    """
    y_true = _check_labels(y_true, "y_true")
    outputs = np.asarray(check_array(outputs, dtype=np.float64, input_name="outputs"))
    check_consistent_length(y_true, outputs)
    labels = np.unique(y_true) if labels is None else _check_labels(labels, "labels")
    if not len(set(labels)) == len(labels) == outputs.shape[1]:
        raise ValueError(
            f"outputs has {outputs.shape[1]} columns, but the classes are {labels}. "
            "Pass labels with one distinct class for each column."
        )
    one_hot = y_true[:, None] == labels
    if not one_hot.any():
        raise ValueError(f"No class of y_true is among the labels {labels}.")
    # A training fold can lack a rare class; its absent output is wrong by 1.
    unlisted = ~one_hot.any(axis=1)
    return float(np.mean(np.square(outputs - one_hot).sum(axis=1) + unlisted))


def raw_outputs(estimator: Any, X: ArrayLike) -> NDArray[np.float64]:
    """Return a network's raw outputs, or another classifier's probabilities.

    Parameters
    ----------
    estimator : estimator
        A fitted classifier, which may be nested in pipelines and searches.

    X : array-like of shape (n_samples, n_features)
        Input to `estimator`.

    Returns
    -------
    outputs : ndarray of shape (n_samples, n_classes)
        The result of the classifier's `predict_outputs` if it has that method, or else
        of `predict_proba`. The columns follow `classes_`.
    """
    chain = Chain.of(estimator)
    if hasattr(chain.model, "predict_outputs"):
        return chain.model.predict_outputs(chain.prepare(X))
    return estimator.predict_proba(X)


def neg_sse_scorer(estimator: Any, X: ArrayLike, y: ArrayLike) -> float:
    """Score a classifier by minus the SSE of its raw outputs; pass it as `scoring`.

    Parameters
    ----------
    estimator : estimator
        A fitted classifier that :func:`raw_outputs` accepts.

    X : array-like of shape (n_samples, n_features)
        Test rows.

    y : array-like of shape (n_samples,)
        Their true classes.

    Returns
    -------
    score : float
        The negated :func:`sum_squared_error`, so that greater is better.
    """
    return -sum_squared_error(y, raw_outputs(estimator, X), labels=estimator.classes_)


#: Scores a clusterer's `predict` by :func:`clustering_accuracy`; pass it as `scoring`.
clustering_accuracy_scorer = make_scorer(clustering_accuracy)


def _check_labels(labels: ArrayLike, name: str) -> NDArray:
    """Return labels as a non-empty 1-D array without NaN."""
    labels = check_array(labels, dtype=None, ensure_2d=False, input_name=name)
    return column_or_1d(labels)
