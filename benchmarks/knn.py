"""KNNClassifier: fit plus predict, with accuracy in brackets."""

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import StandardScaler

from . import data
from .case import case, no_quality

TREES = ["cKDTree", "pykdtree", "quitefastmst"]


def classifier(name, **params):
    if name == "skrbf":
        from skrbf import KNNClassifier

        return KNNClassifier(**params)
    if name == "intelex":
        from sklearnex.neighbors import KNeighborsClassifier
    else:
        from sklearn.neighbors import KNeighborsClassifier
    return KNeighborsClassifier(**{"n_jobs": -1} | params)


def searcher(name):
    """Return a function from rows and queries to the indices of 5 neighbours."""
    if name == "cKDTree":
        from scipy.spatial import cKDTree

        return lambda X, Q: cKDTree(X, balanced_tree=False).query(Q, 5, workers=-1)[1]
    if name == "pykdtree":
        from pykdtree.kdtree import KDTree

        return lambda X, Q: KDTree(X).query(Q, 5)[1]
    if name == "quitefastmst":
        import quitefastmst

        return lambda X, Q: quitefastmst.knn_euclid(X, 5, Q)[1]
    import faiss

    return lambda X, Q: faiss.knn(Q, X, 5)[1]


def synthetic(n_rows, n_features, n_queries, rounded=False):
    X, y = data.normal(n_rows + n_queries, n_features)
    X = X.round() if rounded else X
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def real(name, n_queries):
    X, y, Q, truth = data.split(name)
    return X, y, Q[:n_queries], truth[:n_queries]


def fit_and_predict(load, dtype, contender, **params):
    X, y, Q, truth = load()
    X, Q = X.astype(dtype), Q.astype(dtype)

    def accuracy(predicted):
        if predicted.ndim == 2:  # a plain search is timed without its vote
            predicted = np.array([np.bincount(row).argmax() for row in y[predicted]])
        return f"{np.mean(predicted == truth):.3f}"

    if contender in (*TREES, "faiss"):
        search = searcher(contender)
        return lambda: search(X, Q), accuracy
    if contender == "sklearn brute":
        params["algorithm"] = "brute"
    model = classifier(contender, **params)
    return lambda: model.fit(X, y).predict(Q), accuracy


def one_row(n_rows, n_features, contender):
    X, y, Q, _ = synthetic(n_rows, n_features, 1)
    model = classifier(contender, n_jobs=None).fit(X, y)
    return lambda: model.predict(Q), no_quality


def automatic_k(contender):
    folds = []
    for X, y in map(data.suite_set, data.suite_names()):
        for train, test in StratifiedKFold(3).split(X, y):
            scaled = StandardScaler().fit(X[train]).transform(X)
            folds.append((scaled[train], y[train], scaled[test], y[test]))

    def model():
        if contender == "skrbf":
            return classifier(contender, n_neighbors="auto")
        grid = {"n_neighbors": range(1, 31)}
        return GridSearchCV(classifier(contender, n_jobs=None), grid, n_jobs=2)

    def accuracy(models):
        scores = [m.score(*fold[2:]) for m, fold in zip(models, folds, strict=True)]
        return f"{100 * np.mean(scores):.2f}%"

    return lambda: [model().fit(*fold[:2]) for fold in folds], accuracy


def documents():
    X, y = data.documents(55_000, 50_000)
    return X[:50_000], y[:50_000], X[50_000:], y[50_000:]


def cases():
    tables = {
        "500,000 x 3, 100,000 queries": (lambda: synthetic(500_000, 3, 100_000), TREES),
        "100,000 x 8, 10,000 queries": (lambda: synthetic(100_000, 8, 10_000), TREES),
        "100,000 x 16, 10,000 queries": (lambda: synthetic(100_000, 16, 10_000), []),
        "100,000 x 64, 5,000 queries": (lambda: synthetic(100_000, 64, 5_000), []),
        "letter, 4,000 queries": (lambda: real("letter", 4000), TREES),
        "Fashion-MNIST, 2,000 queries": (lambda: real("fashion", 2000), []),
    }
    for dtype in ("float64", "float32"):
        for name, (load, trees) in tables.items():
            peers = ["sklearn", "intelex", *trees]
            peers += ["faiss"] * (dtype == "float32" and "x 3," not in name)
            yield case(f"KNN, k=5, {dtype}", name, peers, fit_and_predict, load, dtype)

    group, peers = "KNN, other settings", ["sklearn"]
    for width in (4, 24):
        shape = f"50,000 x {width}"

        def load(rounded=False, width=width):
            return synthetic(50_000, width, 5000, rounded)

        for params in (
            {"n_neighbors": 1},
            {"n_neighbors": 100},
            {"metric": "cosine"},
            {"metric": "manhattan"},
        ):
            name = "{}, {}={}".format(shape, *next(iter(params.items())))
            yield case(group, name, peers, fit_and_predict, load, float, **params)
        tied = lambda load=load: load(True)  # noqa: E731
        yield case(group, f"{shape}, small integers", peers, fit_and_predict, tied, int)
    name = "50,000 x 50,000 tf-idf, cosine, 5,000 queries"
    yield case(group, name, peers, fit_and_predict, documents, float, metric="cosine")
    for n_rows, width in ((150, 4), (1_000_000, 4), (300_000, 50)):
        yield case(group, f"one query, {n_rows:,} x {width}", peers, one_row, n_rows, width)
    yield case("KNN, automatic k", "78 fits of the tabular suite", peers, automatic_k)
