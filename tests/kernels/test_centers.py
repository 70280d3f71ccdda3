import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from sklearn.preprocessing import normalize

from skrbf import HierKMeans
from skrbf._core.block import Block, as_matrix, as_table
from skrbf._core.nearest import nearest
from skrbf._core.pairwise import Pairwise
from skrbf._core.threads import SERIAL
from skrbf._kernels.pairwise import DISTANCE, PRODUCT, SQUARED_DISTANCE
from skrbf._kernels.transfer import Clusters, transfer_rows
from skrbf.cluster._linkage import LINKAGES, build_hierarchy, cut_hierarchy
from skrbf.cluster._records import Groups
from skrbf.cluster._shortlists import Shortlister
from skrbf.network._units import Radial
from tests import oracles
from tests.oracles import KINDS, SEEDS, STORAGES, awkward_rows

every_storage = pytest.mark.parametrize("store", STORAGES.values(), ids=STORAGES)


@every_storage
@given(KINDS, st.integers(1, 300), st.integers(1, 40), st.integers(1, 100), SEEDS)
def test_nearest_centre(store, kind, n_rows, width, k, seed):
    rows = awkward_rows(kind, n_rows + k, width, seed)
    X, centers = rows[: n_rows + 1], rows[n_rows:]
    labels, distances = nearest(Block.of(as_matrix(store(X))), centers, SERIAL)
    expected = oracles.distances(X, centers)
    assert_allclose(distances, expected.min(axis=1), rtol=1e-11)
    assert_allclose(expected[np.arange(len(X)), labels], expected.min(axis=1), rtol=1e-14)
    if kind in ("ties", "shifted"):
        assert_array_equal(labels, expected.argmin(axis=1))


@every_storage
@given(st.integers(2, 20), st.integers(1, 40), SEEDS)
def test_bounds_leave_plain_lloyd_unchanged(store, width, k, seed):
    rng = np.random.default_rng(seed)
    X = awkward_rows("normal", 1500, width, seed)
    weights, start = rng.random(1500), rng.permutation(np.unique(X, axis=0))[:k]
    start += 1e-4 * rng.normal(size=start.shape)  # so that no row is halfway between two
    model = HierKMeans(k, init=start, max_iter=15, tol=0).fit(store(X), None, weights)
    centers, labels, curve = oracles.lloyd(X, weights, start, model.n_iter_)
    assert_array_equal(model.labels_, labels)
    assert_allclose(model.cluster_centers_, centers, atol=1e-13)
    assert_allclose(model.inertia_curve_, curve, rtol=1e-11)


@every_storage
@given(KINDS, st.integers(1, 150), st.integers(1, 20), st.integers(1, 50), SEEDS)
def test_pairwise_measures(store, kind, n_rows, width, n_points, seed):
    rows = awkward_rows(kind, n_rows + n_points, width, seed)
    X, points = rows[: n_rows + 1], rows[n_rows:]
    table, squares = as_table(as_matrix(store(X))), oracles.distances(X, points)
    rates = -np.random.default_rng(seed).random(n_points)
    assert_allclose(Pairwise(points, SQUARED_DISTANCE)(table), squares, rtol=1e-11)
    error = np.abs(Pairwise(points, PRODUCT)(table) - X @ points.T)
    assert (error <= 1e-14 * np.abs(X) @ np.abs(points.T)).all()
    assert_allclose(Pairwise(points, DISTANCE, rates)(table), rates * np.sqrt(squares), rtol=1e-11)


def test_the_exponential_is_good_to_the_last_digits():
    x = np.linspace(0, 99, 10_001)[:, None]
    activations = Radial(np.zeros((1, 1)), np.zeros(0), 0.0, -1.0, exponentiate=True)(x)
    assert_allclose(activations, np.exp(-x), rtol=1e-15)


@pytest.mark.parametrize("linkage", LINKAGES)
@given(st.integers(2, 300), st.sampled_from([1, 2, 7, 40]), SEEDS)
def test_merges_equal_scipy(linkage, n_rows, width, seed):
    X = np.random.default_rng(seed).normal(size=(n_rows, width))
    merges = build_hierarchy(X, np.ones(n_rows), linkage, SERIAL)
    assert_allclose(merges, hierarchy.linkage(X, linkage), rtol=1e-8)


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("width", [3, 40])
def test_weighted_merges_and_cuts_equal_those_of_repeated_rows(linkage, width):
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(60, width)), rng.integers(1, 4, 60)
    merges = build_hierarchy(X, counts.astype(float), linkage, SERIAL)
    expected = hierarchy.linkage(X.repeat(counts, axis=0), linkage)[-59:]
    assert_allclose(merges[:, 2], expected[:, 2])
    groups, labels = cut_hierarchy(merges, Groups(means=X, weights=counts.astype(float)), 5)
    for label, mean in enumerate(groups.means):
        members = labels[:60] == label
        assert_allclose(mean, np.average(X[members], 0, counts[members]))


@given(st.integers(1, 70), st.integers(1, 40), SEEDS)
def test_shortlists_hold_the_cheapest_clusters(width, k, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100, width))
    search, rows = Shortlister(Block.of(X), 1, False, SERIAL), np.arange(0, 100, 2)
    groups = Groups(means=rng.normal(size=(k, width)) / 2, weights=rng.uniform(1, 9, k))
    search._shortlist(rows, groups)
    costs = oracles.distances(X[rows] - search.origin, groups.means) / (1 + 1 / groups.weights)
    lists = search._lists.clusters[rows, :k]
    resolved = (lists[:, 0] != lists[:, -1]) | (k == 1)
    listed = np.take_along_axis(costs, lists, 1)[resolved]
    assert_allclose(listed, np.sort(costs)[resolved, : lists.shape[1]], rtol=0.01, atol=0.01)


@pytest.mark.parametrize("on_sphere", [False, True])
@given(st.integers(2, 30), SEEDS)
def test_transfers_keep_the_means_and_report_their_gain(on_sphere, width, seed):
    rng = np.random.default_rng(seed)
    X, weights = normalize(rng.normal(size=(200, width))), rng.uniform(0.5, 2, 200)
    labels = np.arange(200, dtype=np.int32) % 7

    def exact():
        sums = np.eye(7)[labels].T * weights @ X
        masses = np.linalg.norm(sums, axis=1) if on_sphere else np.bincount(labels, weights)
        centers = sums / masses[:, None]
        return centers, masses, weights @ ((X - centers[labels]) ** 2).sum(axis=1)

    centers, masses, before = exact()
    clusters = Clusters(centers=centers, masses=masses, origin=np.zeros(width), on_sphere=on_sphere)
    targets = (labels + rng.integers(1, 7, 200, np.int32)) % 7
    gain = transfer_rows(as_table(X), weights, np.arange(200), targets, labels, clusters)
    expected_centers, expected_masses, after = exact()
    assert 0 < gain == pytest.approx(before - after)
    assert_allclose(centers, expected_centers, atol=1e-9)
    assert_allclose(masses, expected_masses)
