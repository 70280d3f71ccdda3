"""Every estimator's methods beside scikit-learn's counterpart, over shapes and kinds of input."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import cluster, datasets, neighbors, svm
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler, normalize

from . import business, data
from .case import case, no_quality
from .encoder import encoder
from .rbf import tuned

REPEAT_SECONDS = 0.1  # there are hundreds of cases

_N_CLUSTERS = 12
_N_BATCHES = 20
_MOST_QUERIES = 1000
_MOST_SVM_ROWS = 2000  # a search over more takes minutes
_ROWS_IN_RADIUS = 20


class Rows(NamedTuple):
    """Training rows and their targets, and new rows and theirs."""

    X: Any
    y: Any
    Q: Any
    truth: Any


def held_out(X, y, n_rows):
    stop = n_rows + min(n_rows, _MOST_QUERIES)
    return Rows(X[:n_rows], y[:n_rows], X[n_rows:stop], y[n_rows:stop])


FORMS = {
    "float64": np.asarray,
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: X.round().astype(int),
    "DataFrame": lambda X: pd.DataFrame(X).add_prefix("x"),
    "sparse": lambda X: sparse.csr_matrix(X * (X > 8)),
}


def blobs(n_rows, width, form):
    X, y = data.blobs(n_rows + min(n_rows, _MOST_QUERIES), width, 30, spread=0.8 * width**0.5)
    return held_out(FORMS[form](X), y % 3, n_rows)


def labelled(name, n_rows):
    X, y = data.load(name)
    order = np.random.default_rng(0).permutation(len(X))
    return held_out(X[order], y[order], n_rows)


def reviews(n_rows):
    texts, y = (part[: n_rows + _MOST_QUERIES] for part in data.film_reviews())
    return held_out(TfidfVectorizer(min_df=2).fit_transform(texts), y, n_rows)


def embeddings(name, n_rows):
    """Return the rows that the other suites take last. One column's sign is the target."""
    X = data.embeddings(name)[-n_rows - _MOST_QUERIES :]
    return held_out(X[:, 1:].copy(), (X[:, 0] > np.median(X[:, 0])).astype(int), n_rows)


def pixels(n_rows):
    """Return the grey levels around pixels of scikit-learn's photographs, and of those pixels."""
    images = [image.mean(axis=2) for image in datasets.load_sample_images().images]
    patches = np.concatenate([extract_patches_2d(image, (3, 3)) for image in images])
    patches = np.random.default_rng(0).permutation(patches.reshape(-1, 9))
    return held_out(np.delete(patches, 4, axis=1), patches[:, 4], n_rows)


def friedman(n_rows):
    X, y = datasets.make_friedman1(n_rows + _MOST_QUERIES, noise=1, random_state=0)
    return held_out(X, y, n_rows)


def frame(name, n_rows):
    X, y, Q, truth = business.split(name, n_rows)
    return Rows(X, y, Q[:_MOST_QUERIES], truth[:_MOST_QUERIES])


def blob_tables(shapes, forms):
    return {
        f"{n_rows:,} x {width} {form}": (blobs, n_rows, width, form)
        for n_rows, width in shapes
        for form in forms
    }


# A table is a function that returns `Rows`, with its arguments.
TINY, MEDIUM = [(100, 6), (100, 120)], [(10_000, 6), (10_000, 120)]
PLAIN = blob_tables(TINY + MEDIUM, ["float64"])
OTHER_FORMS = blob_tables(TINY + MEDIUM, list(FORMS)[1:])
HUGE = blob_tables([(1_000_000, 6), (1_000_000, 48)], ["float64"])
UNTUNED = blob_tables([(700, 19), (2500, 900), (37_000, 11)], ["float64"]) | {
    "spambase, 3,600 x 57": (labelled, "spambase", 3600),
    "phoneme, 4,400 x 5": (labelled, "phoneme", 4400),
}
DIRECTIONS = {
    "film reviews, 8,000 x tf-idf": (reviews, 8000),
    "word vectors, 30,000 x 299": (embeddings, "word_vectors", 30_000),
    "GPT-2 tokens, 6,000 x 767": (embeddings, "gpt2_tokens", 6000),
}
CLASS_FRAMES = {
    "orange_juice, 700 raw rows": (frame, "orange_juice", 700),
    "telco_churn, 2,000 raw rows": (frame, "telco_churn", 2000),
    "adult, 30,000 raw rows": (frame, "adult", 30_000),
}
NUMBER_FRAMES = {
    "insurance, 800 raw rows": (frame, "insurance", 800),
    "ames_housing, 1,000 raw rows": (frame, "ames_housing", 1000),
    "diamonds, 30,000 raw rows": (frame, "diamonds", 30_000),
}
FRAMES = CLASS_FRAMES | NUMBER_FRAMES
PIXELS = {"pixels, 100,000 x 8": (pixels, 100_000)}
TINY_FORMS = blob_tables(TINY[:1], FORMS) | blob_tables([TINY[1], (700, 19)], ["float64"])


def ours(name, **params):
    import skrbf

    if name == "cosine HierKMeans":
        return ours("HierKMeans", metric="cosine")
    if name == "HierKMeans":
        params["n_clusters"] = _N_CLUSTERS
    return getattr(skrbf, name)(**params)


def counterpart(name, method, rows, **params):
    if name == "cosine HierKMeans":
        return make_pipeline(Normalizer(), counterpart("HierKMeans", method, rows))
    if name == "HierKMeans":
        kind = cluster.MiniBatchKMeans if "partial_fit" in method else cluster.KMeans
        return kind(_N_CLUSTERS, random_state=0)
    if not name.startswith("RBF"):
        return getattr(neighbors, name.replace("KNN", "KNeighbors"))(**params)
    machine = svm.SVC() if name == "RBFNetClassifier" else svm.SVR()
    model = tuned(machine, rows.X.shape[1])
    model.set_params(standardscaler__with_mean=not sparse.issparse(rows.X))
    if name == "RBFNetRegressor":
        return TransformedTargetRegressor(model, transformer=StandardScaler())
    return model


def set_up(name, method, table, contender):
    """Return an unfitted model, and the rows in the form that it needs."""
    rows, is_raw, is_network = load(table), table[0] is frame, name.startswith("RBF")
    if name == "MixedEncoder":
        return encoder(contender, rows.X), rows
    if is_network and contender != "skrbf" and len(rows.y) > _MOST_SVM_ROWS:
        task = "classification" if name == "RBFNetClassifier" else "regression"
        if not is_raw:
            rows = rows._replace(X=pd.DataFrame(rows.X), Q=pd.DataFrame(rows.Q))
        model, X, Q = business.set_up("HistGradientBoosting", task, rows.X, rows.Q)
        return model, rows._replace(X=X, Q=Q)
    is_by_angle = table in DIRECTIONS.values() and "HierKMeans" not in name and not is_network
    params = {"metric": "cosine"} if is_by_angle else {}
    if contender == "skrbf":
        model = ours(name, **params)
    else:
        model = counterpart(name, method, rows, **params)
    if is_raw and not (is_network and contender == "skrbf"):
        model = make_pipeline(encoder(contender, rows.X), model)
    return model, rows


@functools.lru_cache(maxsize=1)
def load(table):
    return table[0](*table[1:])


@functools.lru_cache(maxsize=1)
def fitted(name, table, contender):
    model, rows = set_up(name, "fit", table, contender)
    return model.fit(rows.X, rows.y)


def inertia(name, model, X):
    """Return the inertia of all rows. On the sphere, a peer's centres are brought to length 1."""
    if name == "HierKMeans":
        return -model.score(X)
    last = model[-1] if hasattr(model, "steps") else model
    units = normalize(X.astype(float))
    return (1 - (units @ normalize(last.cluster_centers_).T).max(axis=1)).sum()


def clustering_job(name, method, model, X):
    def judge(result):
        return f"{inertia(name, result, X):.5g}"

    if method == "stream of partial_fit":
        size = X.shape[0] // _N_BATCHES
        batches = [X[start : start + size] for start in range(0, X.shape[0], size)]
        feed = type(model).partial_fit
        return lambda: functools.reduce(feed, batches, clone(model)), judge
    has_model = method in ("fit", "partial_fit")
    return lambda: getattr(clone(model), method)(X), judge if has_model else no_quality


def typical_radius(model, Q):
    """Return a radius, to three digits, within which a typical query has a few rows."""
    return float(f"{np.median(model.kneighbors(Q[:50], _ROWS_IN_RADIUS)[0][:, -1]):.3g}")


def timed(name, method, table, contender):
    model, (X, y, Q, truth) = set_up(name, method, table, contender)
    score = accuracy_score if is_classifier(model) else r2_score

    def judge(predicted):
        return f"{score(truth, predicted):.3f}"

    if method == "grid":
        grid = {"n_clusters": [6, 12]} if name == "HierKMeans" else {"n_neighbors": [3, 9]}
        search = GridSearchCV(model, grid, cv=3, n_jobs=2).fit(X, y)  # starts the workers
        return lambda: search.fit(X, y), no_quality
    if "HierKMeans" in name and "fit" in method:
        return clustering_job(name, method, model, X)
    if method == "fit + predict":
        return lambda: model.fit(X, y).predict(Q), judge
    if method == "fit + kneighbors":
        return lambda: model.fit(X).kneighbors(Q), lambda found: f"{found[0].mean():.5g}"
    if method == "fit_transform":
        is_graph = name == "KNNTransformer"
        return lambda: model.fit_transform(
            X
        ), lambda out: f"{out.data.mean():.5g}" if is_graph else str(out.shape[1])
    if method == "fit":  # a network's, which can take long: the next cases use the last one

        def fit():
            fitted.cache_clear()
            return fitted(name, table, contender)

        return fit, lambda result: judge(result.predict(Q))
    model = fitted(name, table, contender)
    call = getattr(model, method.removesuffix(" one row"))
    if method.endswith(" one row"):
        return functools.partial(call, Q[:1]), no_quality
    if "HierKMeans" in name:
        return lambda: call(X), no_quality
    if method == "radius_neighbors":
        radius = typical_radius(model, Q)
        return lambda: call(Q, radius), lambda found: f"{np.mean(list(map(len, found[1]))):.1f}"
    return lambda: call(Q, *[truth] * (method == "score")), no_quality


# For each estimator, some tables and the methods to time on them.
PLAN = {
    "KNNClassifier": [
        (PLAIN, ["fit + predict", "predict", "predict_proba", "kneighbors_graph", "score", "grid"]),
        (OTHER_FORMS, ["fit + predict", "predict"]),
        (HUGE | UNTUNED | CLASS_FRAMES, ["fit + predict"]),
        (DIRECTIONS, ["fit + predict", "predict one row"]),
    ],
    "KNNRegressor": [
        (PLAIN, ["fit + predict", "predict", "predict one row"]),
        (UNTUNED | PIXELS | DIRECTIONS | NUMBER_FRAMES, ["fit + predict"]),
    ],
    "NearestNeighbors": [(PLAIN | UNTUNED | DIRECTIONS, ["fit + kneighbors", "radius_neighbors"])],
    "KNNTransformer": [
        (PLAIN | UNTUNED | PIXELS, ["fit_transform"]),
        (DIRECTIONS, ["transform"]),
    ],
    "HierKMeans": [
        (PLAIN, ["fit", "fit_transform", "predict", "transform", "score", "partial_fit", "grid"]),
        (
            OTHER_FORMS | HUGE | blob_tables([(1_000_000, 6)], ["float32", "sparse"]),
            ["fit", "predict"],
        ),
        (UNTUNED | PIXELS | DIRECTIONS, ["fit", "predict", "stream of partial_fit"]),
        (FRAMES, ["fit"]),
    ],
    "cosine HierKMeans": [
        (PLAIN | UNTUNED, ["fit", "predict"]),
        (DIRECTIONS, ["fit", "predict", "transform", "predict one row"]),
    ],
    "MixedEncoder": [(FRAMES, ["fit_transform", "transform", "transform one row"])],
    "RBFNetClassifier": [
        (TINY_FORMS | CLASS_FRAMES, ["fit", "predict"]),
        (blob_tables([(100_000, 11), (1_000_000, 11)], ["float64"]), ["fit", "predict"]),
    ],
    "RBFNetRegressor": [
        (TINY_FORMS | NUMBER_FRAMES | PIXELS, ["fit", "predict"]),
        ({"Friedman 1, 1,000,000 x 10": (friedman, 1_000_000)}, ["fit", "predict"]),
    ],
}


def cases():
    for name, parts in PLAN.items():
        for tables, methods in parts:
            for title, table in tables.items():
                for method in methods:
                    yield case(name, f"{title}, {method}", ["sklearn"], timed, name, method, table)
