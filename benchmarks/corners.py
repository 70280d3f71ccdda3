"""Every public method beside scikit-learn's counterpart, over shapes and input types."""

import functools

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, SVR

from . import data
from .case import case, no_quality
from .rbf import tuned

SHAPES = [(100, 6), (100, 120), (10_000, 6), (10_000, 120), (1_000_000, 6), (1_000_000, 48)]
FORMS = {
    "float64": np.asarray,
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: X.round().astype(int),
    "DataFrame": lambda X: pd.DataFrame(X).add_prefix("x"),
    "sparse": lambda X: sparse.csr_matrix(X * (X > 8)),
}
METHODS = {
    "KNNClassifier": [
        "fit + predict",
        "predict",
        "predict_proba",
        "kneighbors",
        "kneighbors_graph",
        "score",
        "grid",
    ],
    "HierKMeans": [
        "fit",
        "fit_predict",
        "fit_transform",
        "predict",
        "transform",
        "score",
        "partial_fit",
        "grid",
    ],
    "RBFNetClassifier": ["fit", "predict", "decision_function"],
    "RBFNetRegressor": ["fit", "predict"],
}
GRIDS = {"KNNClassifier": {"n_neighbors": [3, 9]}, "HierKMeans": {"n_clusters": [6, 12]}}


@functools.lru_cache(maxsize=1)
def table(shape, form):
    """Return overlapping blobs, split into training rows and queries."""
    n_rows, width = shape
    X, y = data.blobs(n_rows + min(n_rows, 1000), width, 30, spread=0.8 * width**0.5)
    return (FORMS[form](X[:n_rows]), y[:n_rows] % 3, FORMS[form](X[n_rows:]), y[n_rows:] % 3)


def make(estimator, method, contender, width, form):
    if contender == "skrbf":
        import skrbf

        return getattr(skrbf, estimator)(*[12] * (estimator == "HierKMeans"))
    if estimator == "KNNClassifier":
        return KNeighborsClassifier()
    if estimator == "HierKMeans":
        return (MiniBatchKMeans if method == "partial_fit" else KMeans)(12, random_state=0)
    model = tuned(SVC() if estimator == "RBFNetClassifier" else SVR(), width)
    return model.set_params(standardscaler__with_mean=form != "sparse")


@functools.lru_cache(maxsize=1)
def fitted(estimator, contender, shape, form):
    return make(estimator, "fit", contender, shape[1], form).fit(*table(shape, form)[:2])


def timed(estimator, method, shape, form, contender):
    X, y, Q, truth = table(shape, form)
    model = make(estimator, method, contender, shape[1], form)
    if method == "grid":
        search = GridSearchCV(model, GRIDS[estimator], cv=3, n_jobs=2).fit(X, y)  # starts workers
        return lambda: search.fit(X, y), no_quality
    if method == "fit + predict":
        return lambda: model.fit(X, y).predict(Q), lambda labels: f"{np.mean(labels == truth):.3f}"
    if method == "fit" and estimator != "HierKMeans":
        job = functools.partial(fitted.__wrapped__, estimator, contender, shape, form)
        if shape[0] > 100:  # minutes for the peer: fit once, and keep it for the next cases
            job = functools.partial(fitted, estimator, contender, shape, form)
            job.once = True
        return job, lambda result: f"{result.score(Q, truth):.3f}"
    if "fit" in method:
        job = lambda: getattr(clone(model), method)(X)  # noqa: E731
        return job, lambda result: f"{result.inertia_:.4g}" if method == "fit" else ""
    call = getattr(fitted(estimator, contender, shape, form), method)
    if estimator == "HierKMeans":
        return lambda: call(X), no_quality
    return lambda: call(Q, *[truth] * (method == "score")), no_quality


def is_timed(estimator, method, shape, form):
    """Leave out what the peer cannot finish soon, and what only repeats a pattern."""
    n_rows, width = shape
    if estimator.startswith("RBF"):
        return n_rows == 100 or (shape == (10_000, 6) and form == "float64")
    if method == "grid":
        return form == "float64" and n_rows <= 10_000
    if n_rows < 1_000_000:
        return form == "float64" or method in METHODS[estimator][:2] or method == "predict"
    is_main = method in ("fit", "fit + predict") or (
        form == "float64" and method in ("predict", "transform")
    )
    return is_main and not (form == "sparse" and estimator == "KNNClassifier" and width > 6)


def cases():
    for estimator, methods in METHODS.items():
        for shape in SHAPES:
            for form in FORMS:
                for method in methods:
                    if is_timed(estimator, method, shape, form):
                        name = f"{shape[0]:,} x {shape[1]} {form}, {method}"
                        yield case(
                            estimator, name, ["sklearn"], timed, estimator, method, shape, form
                        )
