"""NearestNeighbors: fit plus search. In brackets is the share of true neighbours found."""

import functools

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import TfidfVectorizer

from . import data
from .case import case
from .knn import TREES, classifier

N_JUDGED = 50  # queries checked against brute force in float64


def estimator(contender, **params):
    if contender == "skrbf":
        from skrbf import NearestNeighbors

        return NearestNeighbors(**params)
    if contender == "intelex":
        from sklearnex.neighbors import NearestNeighbors
    else:
        from sklearn.neighbors import NearestNeighbors
    return NearestNeighbors(n_jobs=-1, **params)


def faiss_search(X, Q, k, metric, contender):
    import faiss

    if metric == "cosine":
        X, Q = X.copy(), Q.copy()
        faiss.normalize_L2(X)
        faiss.normalize_L2(Q)
    if contender == "faiss":
        return faiss.knn(Q, X, k)[1]
    # Panorama prunes on leading columns, so it needs the rows rotated by PCA.
    width = X.shape[1]
    rotation = faiss.PCAMatrix(width, width)
    rotation.train(X[:10_000])
    index = faiss.IndexFlatL2Panorama(width, 6, 512)
    index.add(rotation.apply(X))
    return index.search(rotation.apply(Q), k)[1]


def searcher(contender, k, metric):
    """Return a function from rows and queries to the indices of k neighbours."""
    if contender == "cKDTree":
        from scipy.spatial import cKDTree

        return lambda X, Q: cKDTree(X, balanced_tree=False).query(Q, k, workers=-1)[1]
    if contender == "pykdtree":
        from pykdtree.kdtree import KDTree

        return lambda X, Q: KDTree(X).query(Q, k)[1]
    if contender == "quitefastmst":
        from quitefastmst import knn_euclid

        return lambda X, Q: knn_euclid(X, k, Q)[1]
    if contender == "usearch":
        from usearch.index import MetricKind, search

        kind = MetricKind.Cos if metric == "cosine" else MetricKind.L2sq
        return lambda X, Q: search(X, Q, k, kind, exact=True).keys
    if contender in ("faiss", "Panorama"):
        return lambda X, Q: faiss_search(X, Q, k, metric, contender)
    model = estimator(contender, n_neighbors=k, metric=metric)
    return lambda X, Q: model.fit(X).kneighbors(Q)[1]


def true_distances(X, Q, metric):
    return np.nan_to_num(cdist(Q[:N_JUDGED], X, metric), nan=1.0)


def recall(distances, indices):
    """Return the share of `indices` that are no farther than the true k-th neighbour."""
    indices = np.asarray(indices[:N_JUDGED], np.intp)
    kth = np.partition(distances, indices.shape[1] - 1)[:, indices.shape[1] - 1, None]
    return f"{np.mean(np.take_along_axis(distances, indices, 1) <= kth * (1 + 1e-12)):.3f}"


def nearest(load, k, metric, contender):
    X, Q = load()
    search = searcher(contender, k, metric)
    return lambda: search(X, Q), lambda found: recall(true_distances(X, Q, metric), found)


def graph(load, contender, k=15):
    """Each row's neighbours among the others."""
    X = load()[0]

    def job():
        if contender == "skrbf":
            return estimator(contender).fit(X).kneighbors(n_neighbors=k)[1]
        if contender == "quitefastmst":
            from quitefastmst import knn_euclid

            return knn_euclid(X, k)[1]
        return searcher(contender, k + 1, "euclidean")(X, X)[:, 1:]

    def judge(found):
        distances = true_distances(X, X, "euclidean")
        np.fill_diagonal(distances, np.inf)
        return recall(distances, found)

    return job, judge


def within(load, n_wanted, contender):
    """Radius search, at the radius that gives the median query `n_wanted` neighbours."""
    X, Q = load()
    radius = float(
        np.median(np.partition(true_distances(X, Q, "euclidean"), n_wanted)[:, n_wanted])
    )

    def job():
        if contender == "cKDTree":
            from scipy.spatial import cKDTree

            return cKDTree(X, balanced_tree=False).query_ball_point(Q, radius, workers=-1)
        if contender == "faiss":
            import faiss

            index = faiss.IndexFlatL2(X.shape[1])
            index.add(X)
            return [index.range_search(Q, radius**2)[2]]
        return estimator(contender).fit(X).radius_neighbors(Q, radius)[1]

    return job, lambda lists: f"{sum(map(len, lists)):,} pairs"


def hold_out(X, n_queries):
    return X[n_queries:], X[:n_queries]


@functools.lru_cache(maxsize=1)
def embeddings(name, n_rows):
    return hold_out(data.embeddings(name)[: n_rows + 2000].copy(), 2000)


def normal(n_rows, width, n_queries):
    return hold_out(data.normal(n_rows + n_queries, width)[0], n_queries)


def clustered(n_rows, width):
    return hold_out(data.blobs(n_rows + n_rows // 5, width, 100, spread=0.2)[0], n_rows // 5)


def real(name, n_columns=None):
    X = data.load(name)[0][:, :n_columns]
    return hold_out(np.random.default_rng(0).permutation(X), len(X) // 6)


def pixels():
    """The colours of a photograph."""
    from sklearn.datasets import load_sample_image

    X = load_sample_image("china.jpg").reshape(-1, 3).astype(float)
    return hold_out(np.random.default_rng(0).permutation(X), len(X) // 6)


def reviews(n_words=None, empty_queries=False):
    texts, y = data.film_reviews()
    texts = [" ".join(text.split()[20:][:n_words]) for text in texts[:22_000]]
    vectorizer = TfidfVectorizer(stop_words="english")
    X = vectorizer.fit_transform(texts[2000:])
    return X, y[2000:22_000], vectorizer.transform([""] * 2000 if empty_queries else texts[:2000])


def altered(change):
    """Return 50,000 x 50 normal rows and 2,000 queries, after `change` has edited them."""
    X, y = data.normal(52_000, 50)
    change(X, np.random.default_rng(1))
    return X[2000:], y[2000:], X[:2000]


def sentinel_queries(X, rng):
    X[:2000, 7] = -9999


def scaled_queries(X, rng):
    X[:2000] *= 1000


def far_groups(X, rng):
    X += 10_000 * rng.normal(size=(5, X.shape[1]))[rng.integers(5, size=len(X))]


def zip_codes(X, rng):
    X[:, 7] = rng.choice(rng.integers(1000, 99_999, 40), len(X))


def many_classes():
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(52_000, 4)).astype(float)
    return X[2000:], rng.integers(10_000, size=50_000), X[:2000]


def awkward(load, contender, **params):
    X, y, Q = load()
    model = classifier(contender, **params)
    return lambda: model.fit(X, y).predict(Q), lambda result: ""


def cases():
    partial = functools.partial
    words = partial(embeddings, "word_vectors", 200_000)
    tokens = partial(embeddings, "gpt2_tokens", 48_000)
    few_words = partial(embeddings, "word_vectors", 50_000)

    group, peers = "Embeddings, k=10, 2,000 queries", ["faiss", "Panorama", "usearch"]
    for name, load in (("200,000 x 300 words", words), ("48,000 x 768 GPT-2 tokens", tokens)):
        for metric in ("cosine", "euclidean"):
            yield case(group, f"{name}, {metric}", peers, nearest, load, 10, metric)

    group = "The 15-neighbour graph"
    yield case(group, "50,000 x 300 words", ["faiss"], graph, few_words)
    yield case(group, "1,000,000 x 3", ["quitefastmst"], graph, partial(normal, 1_000_000, 3, 0))

    narrow = {
        f"{n_rows:,} x {width} clustered": partial(clustered, n_rows, width)
        for n_rows, width in ((10_000, 2), (300_000, 2), (1_000_000, 3), (30_000, 5), (300_000, 8))
    }
    narrow["worms, 88,000 x 2"] = partial(real, "worms_2")
    narrow["shuttle, 48,000 x 8"] = partial(real, "shuttle", 8)
    held_out = {
        "1,000,000 x 2 clustered": partial(clustered, 1_000_000, 2),
        "100,000 x 6 clustered": partial(clustered, 100_000, 6),
        "birch1, 83,000 x 2": partial(real, "birch1"),
        "pixels, 228,000 x 3": pixels,
        "pendigits, 9,000 x 8": partial(real, "pendigits", 8),
    }
    for group, tables in (("Few columns", narrow), ("Few columns, not used in tuning", held_out)):
        for name, load in tables.items():
            peers = [*TREES, "intelex"]
            yield case(f"{group}, k=5", name, peers, nearest, load, 5, "euclidean")

    group = "Radius search, about 30 neighbours"
    for name, load, peers in (
        ("300,000 x 2 clustered", partial(clustered, 300_000, 2), ["cKDTree"]),
        ("100,000 x 8, 10,000 queries", partial(normal, 100_000, 8, 10_000), ["cKDTree", "faiss"]),
        ("100,000 x 64, 2,000 queries", partial(normal, 100_000, 64, 2000), ["faiss"]),
        ("48,000 x 768 GPT-2 tokens", tokens, ["faiss"]),
    ):
        yield case(group, name, ["sklearn", *peers], within, load, 30)

    group, peers = "Awkward inputs, KNNClassifier", ["sklearn"]
    for name, load, params in (
        ("empty tf-idf queries", partial(reviews, empty_queries=True), {}),
        (
            "empty tf-idf queries, cosine",
            partial(reviews, empty_queries=True),
            {"metric": "cosine"},
        ),
        ("three-word rows", partial(reviews, 3), {}),
        ("three-word rows, cosine", partial(reviews, 3), {"metric": "cosine"}),
        ("-9999 in one query column", partial(altered, sentinel_queries), {}),
        ("queries scaled by 1,000", partial(altered, scaled_queries), {}),
        ("groups 10,000 spreads apart", partial(altered, far_groups), {}),
        ("a raw ZIP-code column", partial(altered, zip_codes), {}),
        ("duplicates with 10,000 classes", many_classes, {}),
    ):
        yield case(group, name, peers, awkward, load, **params)
