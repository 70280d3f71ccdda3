"""Naive NumPy versions of the kernels, and awkward data to compare them on."""

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

T = 1.7e9  # a Unix time
SEEDS = st.integers(0, 2**16)
STORAGES = {
    "float64": np.asarray,
    "float32": lambda X: X.astype(np.float32),
    "sparse": sparse.csr_array,
}


def awkward_rows(kind, n_rows, n_features, seed):
    """Return rows that float32 holds exactly, so that every storage means the same."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.8)
    if kind == "ties":
        X = X.round()
    elif kind == "shifted":
        X = (X * 8).round() + 2**20
    elif kind == "sentinel":
        X[rng.integers(n_rows, size=2), 0] = -9999, 1e30
    elif kind == "two scales":
        X[::2] *= 1e-25
    return X.astype(np.float32).astype(float)


KINDS = st.sampled_from(["normal", "ties", "shifted", "sentinel", "two scales"])


def distances(A, B, metric="sqeuclidean"):
    if metric == "cosine":
        norms = np.outer(np.linalg.norm(A, axis=1), np.linalg.norm(B, axis=1))
        return 1 - np.divide(A @ B.T, norms, out=np.zeros_like(norms), where=norms > 0)
    if metric == "manhattan":
        return np.array([np.abs(B - row).sum(axis=1) for row in A])
    squares = np.array([((B - row) ** 2).sum(axis=1) for row in A])
    return np.sqrt(squares) if metric == "euclidean" else squares


def vote_shares(all_distances, y, k, row_weights, by_distance):
    shares = []
    for row in all_distances:
        kth = np.sort(row)[k - 1]
        places = (row < kth) + (row == kth) * (k - (row < kth).sum()) / (row == kth).sum()
        if by_distance:
            places = places * (row == 0) if row.min() == 0 else places / row
        votes = np.bincount(y, places * row_weights, y.max() + 1)
        shares.append(votes / votes.sum())
    return np.array(shares)


def lloyd(X, weights, centers, n_steps):
    """Return the centres, the labels, and the inertia after each step."""
    labels, curve = distances(X, centers).argmin(axis=1), []
    for _ in range(n_steps):
        centers = np.array(
            [np.average(X[labels == j], 0, weights[labels == j]) for j in range(len(centers))]
        )
        squares = distances(X, centers)
        labels = squares.argmin(axis=1)
        curve.append(weights @ squares.min(axis=1))
    return centers, labels, np.array(curve)
