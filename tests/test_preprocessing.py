import datetime as dt
import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn import config_context
from sklearn.utils import estimator_checks

from skrbf.preprocessing import MixedEncoder

DAYS = [dt.date(2024, 1, 1), dt.date(2024, 1, 2), None, dt.date(2024, 1, 5)]
MOMENTS = [day and dt.datetime.combine(day, dt.time()) for day in DAYS]
SPANS = [day and day - DAYS[0] for day in DAYS]
NUMBERS = [0, 1, None, 4]
WORDS = ["b", "a", None, "b"]
LEVELS = ["none", "low", "mid", "high", "all"]
RANKS = ["none", "low", None, "all"]
TABLE = {"n": NUMBERS, "word": WORDS, "day": DAYS, "flag": [True, False] * 2}


def frame(column):
    library = pl if isinstance(column, pl.Series) else pd
    return library.DataFrame({"c": column})


def encode(values):
    return MixedEncoder().fit_transform(np.asarray(values)[:, None])[:, 0]


@estimator_checks.parametrize_with_checks([MixedEncoder()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_global_set_output_transform_polars,
    ],
)
def test_checks_that_check_estimator_omits(check):
    check("MixedEncoder", MixedEncoder())


# Each group holds the same cells in different containers.
SCALED = [
    [
        *(pd.Series(NUMBERS, dtype=t) for t in (object, "float32", "UInt8", "Float64")),
        pd.Series([Decimal(0), np.int8(1), pd.NA, 4.0]),
        pl.Series(NUMBERS),
        pl.Series(NUMBERS).cast(pl.Decimal(5, 2)),
    ],
    [
        pd.Series(DAYS),
        pd.Series(MOMENTS, dtype="datetime64[ns]"),
        pd.Series(MOMENTS, dtype="datetime64[s]"),
        pd.Series(MOMENTS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        pl.Series(DAYS),
        pl.Series(MOMENTS).dt.replace_time_zone("UTC").dt.convert_time_zone("CET"),
    ],
    [pd.Series(SPANS), pd.Series(SPANS, dtype=object), pl.Series(SPANS)],
    [pl.Series([dt.time(0), dt.time(1), None, dt.time(4)])],
    [
        pd.Categorical(RANKS, LEVELS, ordered=True),
        pl.Series(RANKS, dtype=pl.Enum(LEVELS)),
    ],
]


@pytest.mark.parametrize("group", SCALED, ids=["number", "date", "span", "time", "rank"])
def test_scaled_columns_in_any_container(group):
    for train in group:
        encoder = MixedEncoder().fit(frame(train))
        assert encoder.get_feature_names_out().tolist() == ["c", "c__missing"]
        for test in group:
            out = encoder.transform(frame(test))
            assert out.dtype == np.float64
            assert_allclose(out, [[0, 0], [0.25, 0], [0.25, 0.5], [1, 0]], atol=1e-12)


def test_text_in_any_container():
    group = [pd.Series(WORDS, dtype=t) for t in (object, "string", "category")]
    group += [pl.Series(WORDS), pl.Series(WORDS, dtype=pl.Categorical)]
    for train in group:
        encoder = MixedEncoder().fit(frame(train))
        assert encoder.get_feature_names_out().tolist() == ["c=a", "c=b", "c__missing"]
        for test in group:
            assert_allclose(pdist(encoder.transform(frame(test))), [1, 1, 0, 1, 1, 1])


def test_booleans():
    X = frame(pd.array([True, False, None, True], dtype="boolean"))
    assert_allclose(MixedEncoder().fit_transform(X), [[1, 0], [0, 0], [1, 0.5], [1, 0]])


def test_categories_are_matched_by_value():
    encoder = MixedEncoder().fit(frame(pd.Categorical([10, 2, 3])))
    out = encoder.transform(frame([2.0, 10.0, 7.0, np.nan]))
    assert_array_equal(out > 0, [[1, 0, 0], [0, 0, 1], [0, 0, 0], [0, 0, 0]])

    encoder.fit(frame(pd.Categorical(LEVELS, LEVELS, ordered=True)))
    out = encoder.transform(frame(pd.Categorical(["all", "low", "new"], ordered=True)))
    assert_allclose(out.ravel(), [1, 0.25, 0.5])


def test_ordered_levels_of_mixed_types():
    X = frame(pd.Categorical([1, 2], [1, 2, "more"], ordered=True))
    encoder = MixedEncoder().fit(X)
    assert_allclose(encoder.transform(X).ravel(), [0, 0.5])
    assert_allclose(encoder.transform(frame(["more"])), [[1]])


def test_a_row_of_a_mixed_column_is_encoded_alike_on_its_own():
    X = [[1], ["?"], [2.5], [None]]
    encoder = MixedEncoder().fit(X)
    assert_allclose(pdist(encoder.transform(X)), 1)
    assert_array_equal([encoder.transform([row])[0] for row in X], encoder.transform(X))
    assert_array_equal(encoder.transform(np.ones((1, 1))), encoder.transform([[1]]))


@pytest.mark.parametrize("sentinel", [-9999, 9999, np.finfo(float).max])
@pytest.mark.parametrize("copies", [1, 500])
@pytest.mark.parametrize("values", [[0, 1], [0] * 99 + [1, 2], np.linspace(0, 0.1)])
def test_a_sentinel_does_not_flatten_its_column(values, copies, sentinel):
    out = encode([*values, *[sentinel] * copies])
    assert_allclose(out[:-copies], np.divide(values, max(values)), atol=1e-12)
    assert out[-1] == pytest.approx(-1 if sentinel < 0 else 2, abs=1e-3)


@pytest.mark.parametrize(("scale", "shift"), [(1e160, 0), (1e-170, 0), (1, 1.7e9), (1, 2**62)])
def test_scale_and_shift_change_nothing(scale, shift):
    out = encode(np.array([0, 1, 4]) * scale + shift)
    assert_allclose(out, [0, 0.25, 1], atol=1e-12)


def test_a_range_that_overflows_stays_finite():
    assert encode([-1.7e308, 1.7e308]).tolist() == [0, 2]


def test_empty_and_constant_columns_add_no_distance():
    encoder = MixedEncoder().fit([[None, 5], [np.nan, 5]])
    assert_array_equal(encoder.transform([["new", 5], [3, None]]), np.zeros((2, 2)))


def test_missing_cells_first_seen_at_transform():
    encoder = MixedEncoder().fit([[0, "a"], [1, "b"], [4, "a"]])
    assert_allclose(encoder.transform([[None, None]]), [[0.25, 0, 0]])


def test_id_columns_stay_small():
    X = frame([f"id{i}" for i in range(20_000)])
    encoder = MixedEncoder().fit(X)
    assert_array_equal(encoder.transform(X), np.zeros((20_000, 1)))
    assert len(pickle.dumps(encoder)) < 5_000


@pytest.mark.parametrize("step", [1, -1])
def test_frequent_categories_are_kept_whatever_the_row_order(step):
    encoder = MixedEncoder(max_categories=2).fit(frame(list("abbccddd")[::step]))
    assert encoder.get_feature_names_out().tolist() == ["c=b", "c=d"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [("n", WORDS), ("word", NUMBERS), ("day", SPANS), ("n", [np.inf] * 4)],
)
def test_bad_columns_are_named(name, cells):
    encoder = MixedEncoder().fit(pd.DataFrame(TABLE))
    with pytest.raises(ValueError, match=f"Column '{name}'"):
        encoder.transform(pd.DataFrame(TABLE | {name: cells}))


@pytest.mark.parametrize("names", [["a", "b"], [0, 1]])
def test_reordered_columns_are_named(names):
    X = pd.DataFrame(np.eye(2), columns=names)
    with pytest.raises(ValueError, match=f"moved: .'{names[1]}'"):
        MixedEncoder().fit(X).transform(X[names[::-1]])


@pytest.mark.parametrize("value", [0, 2.5, "many"])
def test_bad_max_categories(value):
    with pytest.raises(ValueError, match="max_categories"):
        MixedEncoder(max_categories=value).fit([[0]])


def test_a_failed_fit_changes_nothing():
    for encoder in (MixedEncoder(), MixedEncoder().fit(pd.DataFrame(TABLE))):
        before = pickle.dumps(encoder)
        with pytest.raises(ValueError, match="'b' contains infinity"):
            encoder.fit(pd.DataFrame({"a": [0], "b": [np.inf]}))
        assert pickle.dumps(encoder) == before


@pytest.mark.parametrize("library", [pd, pl])
def test_frame_output(library):
    X = library.DataFrame(TABLE)
    with config_context(transform_output=library.__name__):
        out = MixedEncoder().fit_transform(X)
    assert isinstance(out, library.DataFrame)
    assert list(out.columns)[:3] == ["n", "n__missing", "word=a"]
    assert_array_equal(out.to_numpy(), MixedEncoder().fit_transform(X))


def test_persistence():
    X = pd.DataFrame(TABLE | {"rank": SCALED[-1][0], "empty": None})
    encoder = MixedEncoder().fit(X)
    blob = skops.io.dumps(encoder)
    trusted = skops.io.get_untrusted_types(data=blob)
    assert all(name.startswith(("skrbf.", "numpy.")) for name in trusted)
    for copy in (skops.io.loads(blob, trusted), pickle.loads(pickle.dumps(encoder))):
        assert_array_equal(copy.transform(X), encoder.transform(X))


def read_csv(*cells):
    return pd.read_csv(io.StringIO("\n".join(["column", *map(str, cells)])))


def test_a_category_that_a_reader_turned_into_a_number():
    train = read_csv("007", "9410A", "10001")
    encoder = MixedEncoder().fit(train)
    np.testing.assert_array_equal(encoder.transform(read_csv("007")), encoder.transform(train)[:1])
    assert not encoder.transform(read_csv(5)).any()


@pytest.mark.parametrize("values", [np.arange(100) / 7, pd.date_range("2020", periods=100)])
def test_numbers_and_dates_that_a_reader_left_as_text(values):
    encoder = MixedEncoder()
    expected = MixedEncoder().fit_transform(pd.DataFrame({"column": [*values, None]}))
    np.testing.assert_allclose(encoder.fit_transform(read_csv(*values, "?")), expected)
    np.testing.assert_allclose(encoder.transform(read_csv(values[3])), expected[3:4])
    np.testing.assert_allclose(encoder.transform(pd.DataFrame({"column": values})), expected[:-1])
