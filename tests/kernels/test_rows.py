import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skrbf._core.block import Block, as_matrix, as_table, find_middle, magnitudes
from skrbf._core.duplicates import Hasher, Merge, column_ranges, link_duplicates
from skrbf._core.quantize import choose_quantizer, quantize
from skrbf._core.threads import SERIAL
from skrbf._kernels.rows import LONGEST_SORTED
from tests import oracles
from tests.oracles import KINDS, SEEDS, STORAGES, T, awkward_rows


def hashes_of(X):
    block = Block.of(as_matrix(X))
    return Hasher.from_ranges(column_ranges(block, SERIAL)).hash(block.table, SERIAL)


@pytest.mark.parametrize("store", STORAGES.values(), ids=STORAGES)
@given(KINDS, st.integers(3, 200), st.integers(1, 20), SEEDS)
def test_magnitudes_ranges_and_duplicates(store, kind, n_rows, width, seed):
    X = awkward_rows(kind, n_rows, width, seed)
    weights = (np.arange(n_rows) + 1) % 3.0
    block = Block.of(as_matrix(store(X)), weights, targets=X[:, :1] + weights[:, None])
    sizes = np.abs(X)
    assert magnitudes(block.table, SERIAL)[1] == sizes.max()
    assert magnitudes(block.table, SERIAL)[0] == sizes.min(where=X != 0, initial=np.inf)
    kept = X[weights > 0]
    assert_array_equal(column_ranges(block, SERIAL), [kept.min(axis=0), kept.max(axis=0)])

    assert_array_equal(hashes_of(store(X)), hashes_of(X))
    assert len(set(hashes_of(X))) == len(np.unique(X, axis=0))
    merged = Merge.of(block, hashes_of(X))
    assert len(merged.weights) == len(np.unique(kept, axis=0))
    for row, weight, y in zip(
        X[merged.kept], merged.weights, merged.mean(block.targets), strict=True
    ):
        duplicates = (row == X).all(axis=1)
        assert weight == weights[duplicates].sum()
        assert_allclose(y, np.average(block.targets[duplicates], 0, weights[duplicates]))


def test_hashes_ignore_shifts_binary_scalings_and_the_sign_of_zero():
    X = awkward_rows("ties", 100, 5, 0)
    for same in (X + T, X * 2.0**-300, X + 0.0):
        assert_array_equal(hashes_of(same), hashes_of(X))


def test_colliding_hashes_do_not_merge_different_rows():
    X = np.array([[1.0], [2], [1], [1], [2], [1]])
    tags = np.array([0, 0, 0, 1, -1, 0], np.int32)
    first, following = link_duplicates(as_table(X), np.zeros(6, np.uint64), tags)
    assert_array_equal(first, [0, 1, 0, 3, -1, 0])
    assert_array_equal(following, [2, -1, 5, -1, -1, -1])


def test_the_middle_ignores_an_outlier():
    X = np.array([[1.0, 7], [1e30, 7], [5, 7], [9, 7], [13, 7]])
    origin, typical, far = find_middle(as_table(X))
    assert_array_equal(origin, np.median(X, axis=0))
    assert (typical, far) == (4, 1e30)


@given(KINDS, st.integers(2, 60), st.integers(1, 40), st.floats(0.1, 30), SEEDS)
def test_quantized_rows_bound_the_distances(kind, n_rows, width, zoom, seed):
    X = awkward_rows(kind, n_rows, width, seed)
    quantizer = choose_quantizer(as_table(X))
    quantizer = quantizer._replace(scale=zoom * quantizer.scale)
    quantized = quantize(as_table(X), np.arange(n_rows), quantizer)
    Z = quantized.pairs.view(np.int16)[:n_rows].astype(float)
    assert_array_equal(quantized.half_norms, (Z**2).sum(axis=1) // 2)
    excess = oracles.distances(Z, Z, "euclidean")
    excess -= quantizer.scale * oracles.distances(X, X, "euclidean")
    is_inside = np.linalg.norm(Z, axis=1) < quantizer.radius - quantizer.slack
    assert excess.max() <= quantizer.slack
    assert (excess[is_inside][:, is_inside] >= -quantizer.slack).all()


@pytest.mark.parametrize("n_columns", [7, 300, 10**6])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_sparse_rows_become_canonical(n_columns, index_type):
    rng = np.random.default_rng(0)
    starts = np.cumsum([0, 0, 1, 2, 5, 31, 32, 33, 0, 200, LONGEST_SORTED, LONGEST_SORTED + 1, 0])
    columns, values = rng.integers(n_columns, size=starts[-1]), rng.integers(-2, 3, starts[-1])
    parts = values.astype(float), columns.astype(index_type), starts.astype(index_type)
    X = sparse.csr_array(parts, (len(starts) - 1, n_columns))
    expected = X.copy()
    expected.sum_duplicates()
    expected.eliminate_zeros()
    result = as_matrix(X)
    for name in ("data", "indices", "indptr"):
        assert_array_equal(getattr(result, name), getattr(expected, name))
    assert_array_equal(X.indices, columns)
    assert as_matrix(result) is result or index_type is np.int64


@pytest.mark.parametrize(
    ("name", "at", "value"),
    [("indices", 1, -1), ("indices", 3, 2), ("indptr", 0, 1), ("indptr", 1, 9), ("indptr", 1, -1)],
)
def test_invalid_sparse_indices_are_refused(name, at, value):
    X = sparse.csr_array(np.ones((2, 2)))
    getattr(X, name)[at] = value
    with pytest.raises(ValueError, match="ind"):
        as_matrix(X)
