"""The sample stands in for all the rows, and keeps those that a uniform one would miss."""

import numpy as np
import pytest

from skrbf._core.sample import draw_sample
from skrbf._core.source import Source
from skrbf._core.threads import SERIAL

X = np.random.default_rng(0).normal(size=(100_000, 4))
SIZE = 2000


def sample_of(rows, **fields):
    return draw_sample(Source(rows, **fields), SIZE, SERIAL).block


def test_its_size_and_weight_are_about_right():
    sample = sample_of(X)
    assert len(sample.weights) == pytest.approx(SIZE, rel=0.15)
    assert sample.weights.sum() == pytest.approx(len(X), rel=0.1)


def test_a_small_far_group_is_kept():
    sample = sample_of(np.vstack([X, X[:10] + 100]))
    assert sample.weights[sample.X[:, 0] > 50].tolist() == [1] * 10


def test_a_heavy_row_is_kept_with_its_own_weight():
    weights = np.ones(len(X))
    weights[:5] = 5000
    assert np.count_nonzero(sample_of(X, weights=weights).weights == 5000) == 5


def test_sentinels_do_not_hide_a_far_group():
    rows = np.vstack([X, X[:10] + 100])
    rows[:400, 1] = -1e9
    assert np.count_nonzero(sample_of(rows).X[:, 0] > 50) == 10


def test_a_rare_class_is_kept():
    codes = (np.arange(len(X)) < 20) * 1
    source, totals = Source(X, codes=codes), np.bincount(codes).astype(float)
    sample = draw_sample(source, SIZE, SERIAL, lambda block: 1.0 * block.codes[:, None], totals)
    assert sample.block.targets.sum() == 20


def test_missing_cells_change_neither_size_nor_weight():
    sample = sample_of(np.where(X > 1, np.nan, X))
    assert len(sample.weights) == pytest.approx(SIZE, rel=0.25)
    assert sample.weights.sum() == pytest.approx(len(X), rel=0.1)
