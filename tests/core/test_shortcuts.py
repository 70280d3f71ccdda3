"""Rules that change no result, only the time. Each test fails if its rule is switched off."""

import numpy as np
import pytest
from scipy import sparse

from skrbf._core import nearest
from skrbf._core.block import Block, aligned_zeros
from skrbf._core.draws import waiting_times
from skrbf._core.threads import Workers
from skrbf._kernels.simd import LINE_BYTES
from skrbf._kernels.table import SPARSE


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_large_panels_start_on_a_cache_line(dtype):
    assert {aligned_zeros(size, dtype).ctypes.data % LINE_BYTES for size in range(4096, 4104)} == {
        0
    }


def test_small_work_stays_inline_and_large_work_is_balanced():
    def count_chunks(row_ns):
        return len(Workers(2).run(lambda start, stop: None, 10_000, row_ns))

    assert [count_chunks(row_ns) for row_ns in (1, 100, 10_000)] == [1, 2, 8]


def test_small_draws_make_no_generator():
    assert waiting_times(100, seed=1).base is waiting_times(100, seed=2).base is not None


def test_centres_that_are_single_sparse_rows_settle_ties_sparsely(monkeypatch):
    storages, assign = [], nearest.kernels.assign_sparse

    def record(rows, centers, *rest):
        storages.append(centers.storage)
        return assign(rows, centers, *rest)

    monkeypatch.setattr(nearest.kernels, "assign_sparse", record)
    X = sparse.eye_array(100, format="csr")
    nearest.nearest(Block.of(X), X[:3].toarray(), Workers(1))
    assert storages == [SPARSE]
