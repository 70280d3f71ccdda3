"""The benchmarks' data. docs/benchmarks.md says where each set comes from."""

import gzip
import os
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.preprocessing import normalize

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


def folder():
    return Path(os.environ["SKRBF_DATA"])


def load(name):
    """Return X and y of a set in any subfolder of the data folder."""
    if name == "fashion":
        return fashion("train")
    with np.load(next(folder().glob(f"*/{name}.npz"))) as arrays:
        return arrays["X"].astype(float), np.unique(arrays["y"], return_inverse=True)[1]


def fashion(part):
    def read(kind, offset):
        content = gzip.decompress((FASHION / f"{part}-{kind}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=offset)

    return read("images-idx3", 16).reshape(-1, 784).astype(float), read("labels-idx1", 8)


def split(name):
    """Return X, y, X_test and y_test in the set's usual split."""
    if name == "fashion":
        return *fashion("train"), *fashion("t10k")
    X, y = load(name)
    return X[:16_000], y[:16_000], X[16_000:], y[16_000:]


def suite_names():
    names = sorted(path.stem for path in folder().glob("classification/*.npz"))
    return [*names, "balance_scale", "sonar", "svmguide1_train"]


def suite_set(name):
    """Drop repeated rows, shuffle, and keep at most 4,000."""
    X, y = load(name)
    distinct = np.sort(np.unique(X, axis=0, return_index=True)[1])
    rows = np.random.default_rng(0).permutation(distinct)[:4000]
    return X[rows], y[rows]


def normal(n_rows, n_features, seed=0):
    """Return Gaussian rows with labels that depend on the first two columns."""
    X = np.random.default_rng(seed).standard_normal((n_rows, n_features))
    return X, (X[:, 0] > 0) + 2 * (X[:, 1] > 0)


def blobs(n_rows, n_features, n_centers, spread=1.0):
    return make_blobs(n_rows, n_features, centers=n_centers, cluster_std=spread, random_state=0)


def documents(n_rows, n_terms, n_topics=20, length=100):
    """Return tf-idf rows of Zipf-distributed words, half of them from a topic."""
    rng = np.random.default_rng(0)
    topics = rng.integers(n_topics, size=n_rows)
    odds = 1 / np.arange(10, n_terms + 10)
    words = rng.choice(n_terms, (n_rows, length), p=odds / odds.sum())
    words[:, ::2] = (words[:, ::2] + topics[:, None] * (n_terms // n_topics)) % n_terms
    rows = np.repeat(np.arange(n_rows, dtype=np.int32), length)
    entries = np.ones(words.size), (rows, words.ravel().astype(np.int32))
    X = sparse.csr_matrix(entries, (n_rows, n_terms))
    X.data *= np.log(n_rows / np.bincount(X.indices)[X.indices])
    return normalize(X), topics


def embeddings(name):
    """Return the shuffled float32 rows of "word_vectors" or "gpt2_tokens"."""
    X = np.load(folder() / "embeddings" / f"{name}.npy")
    return X[np.random.default_rng(0).permutation(len(X))]


def film_reviews():
    """Return the shuffled texts and their labels."""
    import pandas as pd

    reviews = pd.read_csv(folder() / "text" / "film_reviews.csv").sample(frac=1, random_state=0)
    return reviews["text"].tolist(), reviews["label"].to_numpy()
