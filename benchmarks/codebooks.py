"""HierKMeans with many clusters, on embeddings and images: a fit, and every row's label."""

import functools
import tracemalloc

import numpy as np
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.preprocessing import normalize

from . import data
from .case import case

SIZES = [256, 1024, 4096]


def image_patches():
    """Return 60,000 colour patches of 8 x 8 pixels from scikit-learn's two photographs."""
    images = load_sample_images().images
    parts = [extract_patches_2d(x, (8, 8), max_patches=30_000, random_state=0) for x in images]
    return np.random.default_rng(0).permutation(np.concatenate(parts).reshape(60_000, -1))


SETS = {
    "word vectors": lambda: data.embeddings("word_vectors")[:100_000],
    "GPT-2 tokens": lambda: data.embeddings("gpt2_tokens"),
    "Fashion-MNIST": lambda: data.load("fashion")[0],
    "image patches": image_patches,
}


@functools.lru_cache(maxsize=1)
def rows(name):
    return np.array(SETS[name](), np.float32)


def train_peer(name, X, k, is_spherical):
    """Return the centres and labels that a peer finds, when trained on all rows."""
    if is_spherical:
        X = normalize(X)
    if name.startswith("faiss"):
        import faiss

        kind = faiss.SuperKmeans if name == "faiss super" else faiss.Kmeans
        model = kind(X.shape[1], k, max_points_per_centroid=len(X), spherical=is_spherical)
        model.cp.min_points_per_centroid = 1  # only silences a warning
        model.train(X)
        return model.centroids, model.assign(X)[1]
    from superkmeans import SuperKMeans

    model = SuperKMeans(
        k, X.shape[1], name == "super hier", sampling_fraction=1.0, max_points_per_cluster=len(X)
    )
    centers = model.train(X)
    return centers, model.assign_training_points(X, centers)


def inertia(X, centers, labels):
    starts = range(0, len(X), 4096)
    parts = (X[at : at + 4096].astype(float) - centers[labels[at : at + 4096]] for at in starts)
    return sum(np.vdot(part, part) for part in parts)


def settings(contender, k):
    return {
        "skrbf": {},
        "skrbf fastest": {"max_iter": 1, "max_leaves": k},
        "skrbf lowest": {"tol": 1e-4, "max_leaves": 8 * k},
    }[contender]


def codebook(name, k, metric, contender):
    X, is_spherical = rows(name), metric == "cosine"

    def job():
        if not contender.startswith("skrbf"):
            return train_peer(contender, X, k, is_spherical)
        from skrbf import HierKMeans

        model = HierKMeans(k, metric=metric, **settings(contender, k)).fit(X)
        return model.cluster_centers_, model.labels_

    def judge(result):
        if is_spherical:  # half a squared distance between unit rows is a cosine distance
            (centers, labels), used = result, X.any(axis=1)
            return f"{inertia(normalize(X[used]), centers, labels[used]) / 2:.5g}"
        return f"{inertia(X, *result):.4e}"

    if contender.startswith("skrbf"):  # compiles what the runner's warm-up has not
        from skrbf import HierKMeans

        HierKMeans(130, metric=metric).fit(X[:3000])
    return job, judge


def all_word_vectors(contender):
    from skrbf import HierKMeans

    X = data.embeddings("word_vectors")
    HierKMeans(130).fit(X[:3000])

    def job():
        tracemalloc.start()
        model = HierKMeans(16_384).fit(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"{model.inertia_:.4e}, {peak / 1e9:.2f} GB allocated"

    return job, str


def cases():
    rivals = ("faiss", "faiss super", "super flat")
    peers = ["skrbf fastest", "skrbf lowest", *rivals, "super hier"]
    for name in SETS:
        for k in SIZES:
            title = f"{name}, k={k:,}"
            yield case("Many clusters", title, peers, codebook, name, k, "euclidean", rivals=rivals)
            yield case("Many clusters, cosine", title, ["faiss"], codebook, name, k, "cosine")
    yield case("Many clusters, large", "342,918 word vectors, k=16,384", [], all_word_vectors)
