"""Turn class labels into codes, and class weights into one number for each code."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .block import Array


def require_targets(estimator: Any, y: Any) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    if sparse.issparse(y):
        raise ValueError("y is sparse: convert it with y.toarray().")


def require_length(y: Any, n_rows: int) -> None:
    if len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {[n_rows, len(y)]}.")


def _is_missing(label: Any) -> bool:
    same = label == label  # False for NaN, and not even a boolean for pandas' NA
    return label is None or not (isinstance(same, bool | np.bool_) and same)


def as_labels(y: Any, *, multi_output: bool = False) -> Array:
    """Return `y` as an array of shape (n_rows,) or (n_rows, n_outputs), none missing."""
    labels = np.asarray(y)
    missing = labels.dtype.kind in "fMm" and bool(np.isnan(labels).any())
    if labels.dtype == object or (labels.dtype.kind == "U" and isinstance(y, list)):
        distinct = set(np.asarray(y, dtype=object).ravel().tolist())
        missing = any(map(_is_missing, distinct))
        if not missing and not any(isinstance(label, str) for label in distinct):
            labels = np.array(labels.tolist())  # numbers or booleans held as objects
        elif not missing and not all(isinstance(label, str) for label in distinct):
            raise ValueError("y mixes text with other labels. Convert them to one type.")
    if missing:
        raise ValueError("A label is missing: y contains None or NaN.")
    if labels.ndim == 1 or (multi_output and labels.ndim == 2 and labels.shape[1] > 1):
        return labels
    return column_or_1d(labels, warn=True)


def encode(labels: Array) -> tuple[Array, Array]:
    """Return the sorted classes of 1-D labels, and each label's index among them."""
    if labels.dtype == object:  # sorting all the strings would take longer than a fit
        items = labels.tolist()
        classes = np.array(sorted(set(items)), dtype=object)
        index = {label: code for code, label in enumerate(classes)}
        return classes, np.fromiter(map(index.get, items), np.int32, len(items))
    if labels.dtype.kind == "i" and 0 <= labels.min() <= labels.max() < 2**16:
        present = np.bincount(labels) > 0
        codes = present.cumsum(dtype=np.int32) - 1
        return present.nonzero()[0].astype(labels.dtype), codes[labels]
    classes = np.unique(labels)
    if classes.dtype.kind not in "iubU":
        if classes.dtype.kind == "f" and np.isinf(classes).any():
            raise ValueError("Input y contains infinity.")
        check_classification_targets(classes.repeat(2))  # twice, or it warns of few rows
    return classes, classes.searchsorted(labels).astype(np.int32)


def extend_classes(known: Array | None, seen: Array, declared: Any) -> Array:
    """Return the classes of a stream after a batch, given `partial_fit`'s `classes`."""
    if declared is not None:
        declared = encode(as_labels(declared))[0]
        for labels in (seen, known):
            if labels is not None and not set(labels) <= set(declared):
                strays = sorted(set(labels.tolist()) - set(declared.tolist()))
                raise ValueError(f"The labels {strays} are not in classes={declared}.")
        return declared
    if known is None:
        return seen
    if isinstance(known[0], str) != isinstance(seen[0], str):
        raise ValueError(f"y has labels like {seen[0]!r}, but the classes are {known}.")
    return np.union1d(known, seen)


def class_weights(class_weight: Any, classes: Array, totals: Array) -> Array:
    """Return the factor for each class, given each class's total row weight."""
    if class_weight is None:
        return np.ones(len(classes))
    if class_weight == "balanced":
        mean = totals.sum() / np.count_nonzero(totals)
        return mean / np.where(totals > 0, totals, mean)
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    if unknown and not all(label in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown}, which are not among {labels}.")
    factors = np.array([class_weight.get(label, 1) for label in labels], np.float64)
    if not (np.isfinite(factors).all() and factors.min() >= 0 and factors @ totals > 0):
        raise ValueError(
            f"class_weight must be finite, non-negative and not all zero: {class_weight}."
        )
    return factors
