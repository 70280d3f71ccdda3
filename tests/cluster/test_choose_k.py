import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_wine, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from skrbf import HierKMeans, MixedEncoder
from tests.cluster.data import column, grid_of_blobs, topics


def chosen(X, **params):
    return HierKMeans("auto", **params).fit(X).n_clusters_


@pytest.mark.parametrize(("width", "k"), [(1, 1), (1, 2), (2, 1), (2, 4), (10, 7), (80, 20)])
@pytest.mark.parametrize("n_rows", [1000, 30_000])
def test_blobs(width, k, n_rows):
    X = make_blobs(n_rows, width, centers=k, center_box=(-30, 30), random_state=1)[0]
    model = HierKMeans("auto").fit(X * np.linspace(1, 3, width))
    assert model.n_clusters_ == len(model.cluster_centers_) == k
    assert model.cut_scores_.argmax() == k - 1


def test_a_grid_although_its_columns_are_independent():
    assert chosen(grid_of_blobs(5000, side=6)[0]) == 36


def test_small_clusters_beside_large_ones():
    centers = [[0, 0], [8, 0], [0, 8], [60, 0], [60, 20], [80, 10]]
    assert chosen(make_blobs([2000] * 3 + [100] * 3, centers=centers, random_state=0)[0]) == 6


@pytest.mark.parametrize("n_rows", [300, 3000])
@pytest.mark.parametrize("extra", ["missing cells", "categories"])
def test_three_groups_in_a_mixed_table(n_rows, extra):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n_rows)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 4)) + 6 * np.eye(3, 4)[y]).add_prefix("x")
    if extra == "missing cells":
        frame = frame.mask(rng.random(frame.shape) < 0.02)
    for name in "uvw" * (extra == "categories"):
        levels = np.where(rng.random(n_rows) < 0.8, y, rng.integers(3, size=n_rows))
        frame[name] = np.array(["a", "b", "c"])[levels]
    assert chosen(MixedEncoder().fit_transform(frame)) == 3


SINGLE_BLOBS = {
    "flags": lambda rng, n: scale(np.c_[rng.integers(2, size=(n, 8)), rng.normal(size=n)]),
    "log-normal": lambda rng, n: rng.lognormal(size=(n, 5)),
    "correlated": lambda rng, n: np.exp(rng.normal(size=(n, 4)) @ rng.random((4, 4))),
    "counts": lambda rng, n: rng.poisson(2, (n, 3)),
    "uniform": lambda rng, n: rng.random((n, 2)),
}


@pytest.mark.parametrize("n_rows", [300, 3000])
@pytest.mark.parametrize("make", SINGLE_BLOBS.values(), ids=SINGLE_BLOBS)
def test_neither_skew_nor_discrete_columns_make_clusters(make, n_rows):
    assert chosen(make(np.random.default_rng(0), n_rows)) == 1


def test_real_classes_that_overlap():
    assert chosen(scale(load_wine().data)) == 3
    few, many = chosen(load_digits().data[:600]), chosen(load_digits().data)
    assert 7 <= min(few, many) <= max(few, many) <= 14


def test_text():
    assert chosen(topics(2000)[0]) == 6


def test_the_limits():
    X = grid_of_blobs(2000, side=3)[0]
    assert chosen(X[:, :1] % 8, min_clusters=4) >= 4
    assert chosen(X, min_clusters=2, max_clusters=10) == 9
    with pytest.warns(ConvergenceWarning, match="Raise max_clusters"):
        assert chosen(X, max_clusters=6) == 6
    with pytest.raises(ValueError, match="max_clusters must be an integer of at least 5"):
        chosen(X, min_clusters=5, max_clusters=4)


@pytest.mark.parametrize(("values", "k"), [([3], 1), ([3, 3, 3], 1), ([0, 1, 2, 50, 51, 52], 2)])
def test_a_handful_of_rows(values, k):
    assert chosen(column(*values)) == k


def test_a_sentinel_is_one_more_cluster():
    X = grid_of_blobs(2000, side=2)[0]
    assert chosen(np.vstack([X, [1e30, 0]])) in (2, 5)
