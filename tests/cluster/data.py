"""Small inputs that several of these test files use."""

import numpy as np
from scipy import sparse
from sklearn.datasets import make_blobs


def column(*values):
    return np.array(values, float)[:, None]


def grid_of_blobs(n_rows, side=5):
    centers = np.indices((side, side)).reshape(2, -1).T * 8.0
    return make_blobs(n_rows, centers=centers, random_state=0)


def topics(n_rows, n_topics=6, n_terms=3000, length=12):
    """Return word counts, and topics. Each topic draws half its words from 20 of its own."""
    rng = np.random.default_rng(0)
    y, words = rng.integers(n_topics, size=n_rows), rng.integers(n_terms, size=(n_rows, length))
    words[:, ::2] = words[:, ::2] % 20 + 20 * y[:, None]
    places = np.arange(n_rows, dtype=np.int32).repeat(length), words.ravel().astype(np.int32)
    return sparse.csr_array((np.ones(words.size), places), (n_rows, n_terms)), y
