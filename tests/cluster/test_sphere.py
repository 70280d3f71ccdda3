import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import cosine_distances
from sklearn.preprocessing import normalize

from skrbf import HierKMeans
from skrbf.metrics import clustering_accuracy
from tests.cluster.data import topics

RNG = np.random.default_rng(0)
Y = RNG.integers(5, size=3000)
DENSE = RNG.normal(size=(3000, 20)) + 8 * np.eye(5, 20)[Y]
FACTORS = 10 ** RNG.uniform(-30, 30, (3000, 1))
CASES = {
    "few": (DENSE, 5, {}),
    "many": (DENSE, 150, {}),
    "tiny": (DENSE[:40], 4, {}),
    "random": (DENSE, 5, {"init": "random", "random_state": 0}),
    "given": (DENSE, 5, {"init": 7 * DENSE[:5]}),
    "sparse": (sparse.csr_array(DENSE * (DENSE > 0)), 5, {}),
    "text": (topics(3000)[0], 9, {}),
}


def spherical(k, **params):
    return HierKMeans(k, metric="cosine", **params)


@pytest.mark.parametrize(("X", "k", "params"), CASES.values(), ids=CASES)
def test_every_output_is_in_cosine_distances(X, k, params):
    model = spherical(k, tol=0, **params).fit(X)
    expected = cosine_distances(X, model.cluster_centers_)
    assert_allclose(model.transform(X), expected, atol=1e-6)
    assert_array_equal(model.labels_, expected.argmin(axis=1))
    assert_array_equal(model.labels_, model.predict(X))
    assert model.inertia_ == pytest.approx(expected.min(axis=1).sum(), rel=1e-6)
    assert model.score(X) == pytest.approx(-model.inertia_)
    sums = np.eye(k)[model.labels_].T @ normalize(X)
    assert_allclose(model.cluster_centers_, normalize(sums), atol=1e-6)
    assert_allclose(np.linalg.norm(model.init_centers_, axis=1), 1)


@pytest.mark.parametrize(("X", "k", "params"), CASES.values(), ids=CASES)
def test_row_lengths_change_nothing(X, k, params):
    scaled = sparse.diags_array(FACTORS[: X.shape[0], 0]) @ X
    expected = spherical(k, **params).fit(X)
    assert_array_equal(spherical(k, **params).fit(scaled).labels_, expected.labels_)
    assert_array_equal(expected.predict(scaled), expected.labels_)


@pytest.mark.parametrize("factor", [2.0**498, 2.0**-498])
def test_extreme_magnitudes(factor):
    model, expected = spherical(5).fit(DENSE * factor), spherical(5).fit(DENSE)
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    assert_array_equal(model.transform(DENSE * factor), expected.transform(DENSE))


def test_the_inertia_curve_is_that_of_shorter_fits():
    fits = [spherical(9, init=DENSE[:9], max_iter=n, tol=0).fit(DENSE) for n in (1, 2, 3, 4)]
    assert_allclose(fits[-1].inertia_curve_, [fit.inertia_ for fit in fits], rtol=1e-9)


def test_many_clusters_beat_euclidean_ones_on_the_same_unit_rows():
    model = spherical(150).fit(DENSE)
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1, atol=1e-6)
    assert (
        model.inertia_ < 0.98 * spherical(150, init="k-means++", random_state=0).fit(DENSE).inertia_
    )


def test_rows_of_zeros_are_ignored():
    X = np.vstack([DENSE, np.zeros((500, 20))])
    model, expected = spherical(5).fit(X), spherical(5).fit(DENSE)
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    assert model.inertia_ == pytest.approx(expected.inertia_)
    assert_array_equal(model.transform(X[-1:]), 1)
    with pytest.raises(ValueError, match="not all zeros"):
        spherical(2).fit(X[-5:])
    with pytest.raises(ValueError, match="init has a row of zeros"):
        spherical(2, init=X[-2:]).fit(X)


def test_opposite_rows_still_give_a_centre_of_length_one():
    model = spherical(1).fit([[0, 2], [0, -3]])
    assert (np.linalg.norm(model.cluster_centers_), model.inertia_) == (1, 2)


def test_a_stream_and_automatic_k():
    model = spherical("auto")
    for batch in np.split(DENSE * FACTORS, 10):
        model = pickle.loads(pickle.dumps(model.partial_fit(batch)))
    assert clustering_accuracy(Y, model.predict(DENSE)) == 1
    assert -model.score(DENSE) == pytest.approx(spherical(5).fit(DENSE).inertia_, rel=1e-4)
    with pytest.raises(ValueError, match="Call fit"):
        model.set_params(metric="euclidean").partial_fit(DENSE)


@pytest.mark.parametrize("k", [5, 150])
def test_dask_and_mapped_rows(k, tmp_path):
    da = pytest.importorskip("dask.array")
    np.save(tmp_path / "rows.npy", DENSE)
    expected = spherical(k).fit(DENSE)
    for X in (da.from_array(DENSE, (700, 20)), np.load(tmp_path / "rows.npy", "r")):
        model = spherical(k).fit(X)
        assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
        assert_array_equal(model.leaf_labels_, expected.leaf_labels_)
        assert_array_equal(model.predict(X), expected.labels_)
        assert model.score(X) == pytest.approx(-expected.inertia_)
        assert spherical(5, init=DENSE[:5]).fit(X).partial_fit(X).n_clusters_ == 5
