"""Dask arrays on a real cluster of two worker processes, on loopback."""

import os
import threading

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs

from skrbf import HierKMeans, KNNClassifier, RBFNetClassifier, RBFNetRegressor

X, y = make_blobs(90_000, 6, centers=9, cluster_std=3, random_state=0)
CHUNKS = ((40_000, 0, 7, 49_993), (2, 4))  # uneven, empty, and split by column
LAZY_X, LAZY_Y = da.from_array(X, CHUNKS), da.from_array(y, 25_000)

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def no_gathering(monkeypatch):
    original = da.Array.compute

    def compute(array, **kwargs):
        assert array.size < 1000, "a large array was gathered"
        return original(array, **kwargs)

    monkeypatch.setattr(da.Array, "compute", compute)
    return monkeypatch


def test_kmeans(no_gathering):
    weights = 1.0 + y % 2
    model = HierKMeans(9).fit(LAZY_X, sample_weight=da.from_array(weights, 30_000))
    assert model.inertia_ == pytest.approx(HierKMeans(9).fit(X, None, weights).inertia_, rel=1e-4)
    assert model.score(LAZY_X, None, weights) == pytest.approx(-model.inertia_)
    no_gathering.undo()
    assert_array_equal(model.labels_.compute(), model.predict(X))
    assert model.leaf_labels_.shape == (len(X),)


def test_given_centres_take_the_same_steps():
    model = HierKMeans(9, init=X[:9], max_iter=5)
    assert_array_equal(clone(model).fit(LAZY_X).cluster_centers_, model.fit(X).cluster_centers_)


@pytest.mark.parametrize("labels", [LAZY_Y, y], ids=["lazy", "local"])
@pytest.mark.parametrize(
    "model",
    [
        RBFNetClassifier(40, solver=None, class_weight={0: 2}),
        RBFNetRegressor(10, alpha=0, solver=None),
    ],
    ids=repr,
)
@pytest.mark.usefixtures("no_gathering")
def test_networks(model, labels):
    expected = clone(model).fit(X, y).predict(X[:500])
    assert_allclose(clone(model).fit(LAZY_X, labels).predict(X[:500]), expected, atol=1e-6)


@pytest.mark.parametrize("model", [KNNClassifier(), HierKMeans(), RBFNetClassifier(9)], ids=repr)
def test_predictions_are_lazy(model):
    model.fit(X[:500], y[:500].astype(str))
    names = [n for n in ("predict", "predict_proba", "transform") if hasattr(model, n)]
    pairs = [(getattr(model, n)(LAZY_X), getattr(model, n)(X)) for n in names]
    model.fit(-X[:500], y[:500])  # a later fit must not reach a result that is still lazy
    for lazy, expected in pairs:
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        assert_array_equal(lazy.compute(), expected)
    with pytest.raises(ValueError, match="features"):
        model.predict(LAZY_X[:, :3])


def test_unknown_chunk_sizes_and_missing_values():
    assert HierKMeans(2).fit(LAZY_X[LAZY_X[:, 0] > 0]).labels_.shape == ((X[:, 0] > 0).sum(),)
    with pytest.raises(ValueError, match="NaN in column"):
        HierKMeans().fit(da.where(LAZY_X > 15, np.nan, LAZY_X))


def test_a_fit_survives_the_death_of_a_worker(client, monkeypatch):
    from skrbf._core.dask import DaskSource

    advance, calls = DaskSource.advance, []

    def advance_and_kill(source, *args):
        result = advance(source, *args)
        calls.append(set(client.run(os.getpid).values()))
        if len(calls) == 2:  # the worker now holds Lloyd's state for its blocks
            victim = max(client.has_what().items(), key=lambda pair: len(pair[1]))[0]
            client.run(lambda: threading.Timer(0.01, os._exit, [1]).start(), workers=[victim])
            threading.Event().wait(0.5)
        return result

    monkeypatch.setattr(DaskSource, "advance", advance_and_kill)
    model = HierKMeans(9, init=X[:9], max_iter=5)
    assert_array_equal(clone(model).fit(LAZY_X).cluster_centers_, model.fit(X).cluster_centers_)
    assert calls[0] - calls[-1]
