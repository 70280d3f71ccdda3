"""Which values of a numeric column set its range."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skrbf import MixedEncoder


def encode(values, queries=None):
    encoder = MixedEncoder().fit(np.asarray(values)[:, None])
    return encoder.transform(np.asarray(values if queries is None else queries)[:, None])[:, 0]


@pytest.mark.parametrize("sentinel", [-9999, 9999, np.finfo(float).max])
@pytest.mark.parametrize("copies", [1, 500])
@pytest.mark.parametrize("values", [[0, 1], [0] * 99 + [1, 2], np.linspace(0, 0.1)])
def test_a_sentinel_does_not_flatten_its_column(values, copies, sentinel):
    out = encode([*values, *[sentinel] * copies])
    assert_allclose(out[:-copies], np.divide(values, max(values)), atol=1e-12)
    assert out[-1] == pytest.approx(-1 if sentinel < 0 else 2, abs=1e-3)


@pytest.mark.parametrize(("scale", "shift"), [(1e160, 0), (1e-170, 0), (0.25, 1e6), (1, 1.7e15)])
def test_scale_and_shift_change_nothing(scale, shift):
    assert_allclose(encode(np.array([0, 1, 4]) * scale + shift), [0, 0.25, 1], atol=1e-12)


@pytest.mark.filterwarnings("ignore:The columns .* carry nothing")
@settings(max_examples=300)
@given(
    st.dictionaries(
        st.floats(allow_nan=False, allow_infinity=False), st.integers(1, 200), min_size=1
    )
)
def test_any_column_keeps_its_order_within_the_bounds(counts):
    out = encode(np.repeat([*counts], [*counts.values()]), sorted(counts))
    assert -1 <= out[0] <= out[-1] <= 2
    assert (np.diff(out) >= -1e-15).all()


def test_a_range_that_overflows_stays_finite():
    assert encode([-1.7e308, 1.7e308]).tolist() == [0, 2]


@pytest.mark.parametrize("noisy", [0.1 + 0.2, np.float32(0.3)])
@pytest.mark.parametrize("counts", [(10, 10, 10), (500, 1, 1)])
def test_values_that_differ_by_rounding_are_one(noisy, counts):
    values = [*np.repeat([0.3, 0.6, 0.9], counts), noisy]
    assert_allclose(encode(values, [0.3, 0.6, 0.9, noisy]), [0, 0.5, 1, 0], atol=1e-7)


def test_a_zero_that_cancellation_missed():
    values = [0, 0.3, 0.6] * 10 + [0.1 + 0.2 - 0.3]
    assert_allclose(encode(values)[:3], [0, 0.5, 1], atol=1e-12)


@pytest.mark.parametrize("counts", [(25, 25, 25, 25), (28, 26, 22, 24), (22, 24, 28, 26)])
def test_two_close_levels_do_not_flatten_the_others(counts):
    assert_allclose(encode(np.repeat([0, 0.01, 5, 10], counts), [5, 10]), [0.5, 1])


@pytest.mark.parametrize("counts", [(45, 45, 3, 3, 4), (80, 5, 5, 5, 5), (30, 30, 13, 13, 14)])
def test_codes_do_not_flatten_the_answers(counts):
    assert_allclose(encode(np.repeat([1, 2, 97, 98, 99], counts), [1, 2]), [0, 1])


def test_frequent_codes_do_not_flatten_a_measurement():
    values = [*range(20, 60), *np.repeat([997, 998, 999], [50, 5, 5])]
    assert_allclose(encode(values, [20, 59]), [0, 1])


def test_a_majority_of_zeros_does_not_flatten_the_amounts():
    amounts = np.random.default_rng(0).lognormal(5, 4, 100)
    middle, high = encode([*amounts, *[0] * 900], np.quantile(amounts, [0.5, 0.6]))
    assert 0 < middle < high - 0.1 < 0.9


def test_a_range_that_flattens_little_is_not_narrowed():
    levels = np.arange(-60, 61)
    values = np.repeat(levels, np.ceil(100 * np.exp(-np.abs(levels) / 10)).astype(int))
    assert_allclose(encode(values, [-60, 60]), [0, 1])


def test_large_fractions_are_not_taken_for_rounding():
    assert_allclose(encode([1e6 + 0.25, 1e6 + 0.5]), [0, 1])
