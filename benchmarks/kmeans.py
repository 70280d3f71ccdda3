"""HierKMeans: whole fits, Lloyd steps, small inputs, exact Ward and automatic k."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris

from . import data
from .case import case, no_quality

LABELLED = (
    "s1 s2 s3 s4 a1 a2 a3 unbalance d31 r15 birch1 birch2 dim032 dim064 dim128 "
    "hepta tetra twodiamonds"
)


def clusterer(name, k, **params):
    if name.startswith("skrbf"):
        from skrbf import HierKMeans

        return HierKMeans("auto" if name == "skrbf auto" else k, **params)
    if name == "bkmeans":
        from bkmeans import BKMeans

        return BKMeans(n_clusters=k, random_state=0)
    if name == "intelex":
        from sklearnex.cluster import KMeans as IntelKMeans

        return IntelKMeans(k, n_init=1, **params)
    if name == "sklearn elkan":
        params["algorithm"] = "elkan"
    return KMeans(k, n_init=10 if name == "n_init=10" else 1, random_state=0, **params)


def inertia(model):
    return f"{model.inertia_:.6g}"


def whole_fit(load, k, contender):
    X, model = load()[0], clusterer(contender, k)
    return lambda: model.fit(X), inertia


def true_clusters(name, contender):
    X, y = data.load(name)
    truth = np.array([X[y == label].mean(axis=0) for label in np.unique(y)])
    model = clusterer(contender, len(truth))

    def judge(model):
        if contender == "skrbf auto":
            return f"k={model.n_clusters_} of {len(truth)}"
        distances = cdist(truth, model.cluster_centers_)
        n_matched = min(len(set(distances.argmin(axis=axis))) for axis in (0, 1))
        return f"{len(truth) - n_matched} missed"  # the centroid index

    return lambda: model.fit(X), judge


def lloyd_steps(load, k, dtype, contender):
    X = load()[0].astype(dtype)
    start = X[:k] if isinstance(X, np.ndarray) else X[:k].toarray()
    if contender != "faiss":
        model = clusterer(contender, k, init=start, max_iter=20, tol=0)
        return lambda: model.fit(X), lambda m: f"{inertia(m)}, {m.n_iter_} steps"
    import faiss

    def job():
        model = faiss.Kmeans(X.shape[1], k, niter=20, max_points_per_centroid=len(X))
        model.train(X, init_centroids=start)
        return model.assign(X)[0]

    return job, lambda distances: f"{distances.sum(dtype=float):.6g}"


def iris(method, contender):
    X = load_iris().data
    model = clusterer(contender, 3).fit(X)
    if method == "fit":
        return lambda: model.fit(X), inertia
    return lambda: model.predict(X[:1]), no_quality


def text_rows(kind):
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer

    if kind == "six words":
        return data.documents(10_000, 30_000, length=6)[0]
    reviews = data.film_reviews()[0]
    if kind == "hashed":
        return HashingVectorizer().transform(reviews[:2000])
    return TfidfVectorizer(min_df=2).fit_transform(reviews)


def one_row(load, contender):
    X = load()[0][:200]
    model = clusterer(contender, 12, max_iter=1).fit(X)
    row = X[:1]
    return lambda: model.predict(row), no_quality


def stream(contender):
    from sklearn.cluster import MiniBatchKMeans

    X = data.blobs(100_000, 16, 30, spread=3.2)[0]

    def job():
        is_ours = contender == "skrbf"
        model = clusterer(contender, 12) if is_ours else MiniBatchKMeans(12, random_state=0)
        for batch in np.split(X, 100):
            model.partial_fit(batch)
        return model

    return job, lambda model: f"{-model.score(X):.6g}"


def exact_ward(n_rows, n_features, contender):
    X = data.normal(n_rows, n_features)[0]

    def judge(merges):
        return f"heights sum to {merges[:, 2].sum():.6g}"

    if contender == "skrbf":
        model = clusterer(contender, 1, max_leaves=None)
        return lambda: model.fit(X).linkage_matrix_, judge
    import fastcluster

    return lambda: fastcluster.linkage_vector(X, "ward"), judge


def cases():
    def table(name):
        return lambda: data.load(name)

    peers, rivals = ["sklearn", "n_init=10", "bkmeans"], ("sklearn",)
    for group, tables in {
        "K-means, whole fit": [
            *[("birch1", 100), ("birch2", 100), ("worms_2", 35), ("letter", 26)],
            *[("letter", 100), ("shuttle", 30), ("fashion", 10), ("fashion", 256)],
        ],
        "K-means, smaller tables": [("pendigits", 10), ("pendigits", 50), ("optdigits", 10)],
    }.items():
        for name, k in tables:
            # Restarts take minutes on Fashion-MNIST with many clusters.
            timed = rivals if (name, k) == ("fashion", 256) else peers
            yield case(group, f"{name}, k={k}", timed, whole_fit, table(name), k, rivals=rivals)
    yield case(
        "K-means, whole fit",
        "500,000 x 16 blobs, k=64",
        peers,
        whole_fit,
        lambda: data.blobs(500_000, 16, 64),
        64,
        rivals=rivals,
    )
    for name in LABELLED.split():
        peers = ["skrbf auto", "sklearn"]
        yield case("K-means, true clusters", name, peers, true_clusters, name, rivals=rivals)
    for dtype in ("float64", "float32"):
        peers = ["sklearn", "sklearn elkan", "intelex"] + ["faiss"] * (dtype == "float32")
        for n_rows, width, k in ((100_000, 2, 100), (500_000, 16, 64), (100_000, 128, 256)):
            for kind, load in (
                ("blobs", lambda shape=(n_rows, width, k): data.blobs(*shape)),
                ("noise", lambda shape=(n_rows, width): data.normal(*shape)),
            ):
                name = f"{n_rows:,} x {width} {kind}, k={k}"
                yield case(f"20 Lloyd steps, {dtype}", name, peers, lloyd_steps, load, k, dtype)
    group, peers = "K-means, wide rows, k=12", ["sklearn"]
    wide = {
        "10,000 six-word tf-idf rows, 30,000 columns": lambda: [text_rows("six words")],
        "25,000 film reviews, tf-idf": lambda: [text_rows("tf-idf")],
        "2,000 film reviews, 2^20 hashed columns": lambda: [text_rows("hashed")],
        "1,000 x 20,000 dense": lambda: data.blobs(1000, 20_000, 30, spread=113),
    }
    for name, load in wide.items():
        yield case(group, name, peers, whole_fit, load, 12)
    hashed = wide["2,000 film reviews, 2^20 hashed columns"]
    yield case(group, "predict one hashed row", peers, one_row, hashed)
    group, peers = "K-means, other jobs", ["sklearn"]
    name, load = "20 Lloyd steps, 50,000 x 50,000 tf-idf, k=20", data.documents
    yield case(group, name, peers, lloyd_steps, lambda: load(50_000, 50_000), 20, float)
    yield case(group, "fit on iris", peers, iris, "fit")
    yield case(group, "100 batches of 1,000 x 16, k=12, beside MiniBatchKMeans", peers, stream)
    yield case(group, "predict one row", peers, iris, "predict")
    for shape in ((20_000, 2), (10_000, 16)):
        name = "exact Ward, {:,} x {}".format(*shape)
        yield case(group, name, ["fastcluster"], exact_ward, *shape)
