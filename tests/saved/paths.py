"""Save a small model for every path that shapes fitted state: ``python -m tests.saved.paths 2``.

Run it once for each new format version. Never change a released version's file.
"""

import gzip
import pickle
import sys
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.metrics import pairwise_distances
from sklearn.pipeline import make_pipeline

from skrbf import (
    HierKMeans,
    KNNClassifier,
    KNNRegressor,
    MixedEncoder,
    NearestNeighbors,
    RBFNetClassifier,
    RBFNetRegressor,
)

METHODS = ("predict", "predict_proba", "decision_function", "predict_outputs", "transform")

IRIS = load_iris()
X, y, Q = IRIS.data[::4], IRIS.target[::4], IRIS.data[1::30]
SPECIES = IRIS.target_names[y]
LINE = np.arange(3100)[:, None] / 256


def named(rows):
    return pd.DataFrame(rows, columns=list("abcd"))


def mixed(rows):
    return named(rows).assign(c=np.where(rows[:, 2] > 4, "long", "short"))


def wide(rows):
    return sparse.hstack([sparse.csr_array(rows), sparse.csr_array((len(rows), 260))], "csr")


def huge(rows):
    return rows * 2.0**600


def distances(rows):
    return pairwise_distances(rows, X)


def fitted(model, form=np.asarray, targets=SPECIES, **fit_params):
    return model.fit(form(X), targets, **fit_params), form(Q)


def streamed(model, targets=SPECIES):
    for rows in np.array_split(np.arange(len(X)), 3):
        model.partial_fit(X[rows], targets[rows])
    return model, Q


def cases():
    """Return each path's fitted model, with queries for it."""
    two_outputs = np.column_stack([y, y > 0])
    return {
        "knn, frame": fitted(KNNClassifier(class_weight="balanced"), named),
        "knn, sparse": fitted(KNNClassifier(metric="cosine"), wide),
        "knn, huge": fitted(KNNClassifier(metric="manhattan"), huge),
        "knn, outputs": fitted(KNNClassifier(), targets=two_outputs, vote_weight=1.0 * (y < 2)),
        "knn, foreign": fitted(KNNClassifier("auto", p=3)),
        "knn, callable": fitted(KNNClassifier(weights=np.cosh)),
        "knn, precomputed": fitted(KNNClassifier(metric="precomputed"), distances),
        "knn, stream": streamed(KNNClassifier(window=30, forgetting_factor=0.5)),
        "kmeans, frame": fitted(HierKMeans("auto"), named),
        "kmeans, sparse": fitted(HierKMeans(3, max_leaves=8), wide),
        "kmeans, huge": fitted(HierKMeans(3), huge),
        "kmeans, random": fitted(HierKMeans(3, init="k-means++", random_state=0)),
        "kmeans, given": fitted(HierKMeans(3, init=X[:3])),
        "kmeans, stream": streamed(HierKMeans(3, max_leaves=8)),
        "kmeans, dask": (HierKMeans(3).fit(da.from_array(X, (20, 4))), Q),
        "classifier, frame": fitted(RBFNetClassifier(), named),
        "classifier, sparse": fitted(RBFNetClassifier(5), wide),
        "classifier, huge": fitted(RBFNetClassifier(5, metric="diagonal"), huge),
        "classifier, report": fitted(RBFNetClassifier.from_report(5, max_iter=9)),
        "classifier, normalized": fitted(RBFNetClassifier(5, normalize=True, stream_memory=0)),
        "classifier, binary": fitted(RBFNetClassifier(basis="exponential"), targets=y > 1),
        "classifier, clusterer": fitted(RBFNetClassifier(clusterer=HierKMeans(4))),
        "classifier, stream": streamed(RBFNetClassifier(6, stream_memory=20)),
        "regressor, outputs": fitted(RBFNetRegressor(6, metric="full"), targets=two_outputs),
        "regressor, stream": streamed(RBFNetRegressor(), y),
        # Since format 2.
        "knn, regressor": fitted(KNNRegressor(), targets=y),
        "knn, graph": fitted(NearestNeighbors()),
        "kmeans, cosine": fitted(HierKMeans(3, metric="cosine")),
        "classifier, table": fitted(RBFNetClassifier(), mixed),
        "regressor, regions": (
            RBFNetRegressor(stream_memory=0).fit(LINE, LINE[:, 0] % 1),
            Q[:, :1],
        ),
        "pipeline": fitted(make_pipeline(MixedEncoder(), RBFNetClassifier()), mixed),
    }


def behaviour(model, queries):
    """Return a model's outputs, and the fitted attributes that its docstring names."""
    results = {name: getattr(model, name)(queries) for name in METHODS if hasattr(model, name)}
    if hasattr(model, "kneighbors"):
        results["kneighbors"] = model.kneighbors(queries)
    for line in type(model).__doc__.splitlines():
        name = line.strip().partition(" : ")[0]
        if name.isidentifier() and name.endswith("_") and hasattr(model, name):
            value = getattr(model, name)
            results[name] = value.compute() if dask.is_dask_collection(value) else value
    return results


def file_of(version):
    return Path(__file__).with_name(f"format{version}_paths.pkl.gz")


if __name__ == "__main__":
    saved = {
        name: (pickle.dumps(model), queries, behaviour(model, queries))
        for name, (model, queries) in cases().items()
    }
    for name, (model, queries, results) in saved.items():
        if isinstance(queries, pd.DataFrame):  # pandas does not promise to read its old pickles
            saved[name] = model, queries.to_dict("list"), results
    file_of(sys.argv[1]).write_bytes(gzip.compress(pickle.dumps(saved), mtime=0))
