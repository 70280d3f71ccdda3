import datetime as dt
import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn import config_context
from sklearn.datasets import make_blobs
from sklearn.utils import estimator_checks

from skrbf import HierKMeans, MixedEncoder

DAYS = [dt.date(2024, 1, 1), dt.date(2024, 1, 2), None, dt.date(2024, 1, 5)]
SPANS = [day and day - DAYS[0] for day in DAYS]
NUMBERS = [0, 1, None, 4]
WORDS = ["b", "a", None, "b"]
LEVELS = ["none", "low", "mid", "high", "all"]
RANKS = ["none", "low", None, "all"]
TABLE = {"n": NUMBERS, "word": WORDS, "day": DAYS, "flag": [True, False] * 2}


def frame(column):
    library = pl if isinstance(column, pl.Series) else pd
    return library.DataFrame({"c": column})


@pytest.mark.filterwarnings("ignore:The columns .* carry nothing")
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


@pytest.mark.parametrize(
    ("kind", "column"),
    [
        ("number", NUMBERS),
        ("number as text", ["$0", "$1,000", "?", "$4,000.00"]),
        ("date", pl.Series(DAYS)),
        ("date as text", ["2024/01/01", "2024/01/02", None, "2024/01/05"]),
        ("duration", SPANS),
        ("time", [dt.time(0), dt.time(1), None, dt.time(4)]),
        ("text", pd.Categorical(RANKS, LEVELS, ordered=True)),
    ],
)
def test_scaled_columns(kind, column):
    encoder = MixedEncoder()
    out = encoder.fit_transform(frame(column))
    assert_allclose(out, [[0, 0], [0.25, 0], [0.25, 0.5], [1, 0]], atol=1e-12, strict=True)
    assert encoder.get_feature_names_out().tolist() == ["c", "c__missing"]
    assert encoder.kinds_ == [kind]
    assert encoder.is_categorical_.tolist() == [False]


@pytest.mark.parametrize("X", [frame(WORDS), pa.table({"c": pa.array(WORDS).dictionary_encode()})])
def test_categories_lie_one_apart(X):
    encoder = MixedEncoder()
    assert_allclose(pdist(encoder.fit_transform(X)), [1, 1, 0, 1, 1, 1])
    assert encoder.get_feature_names_out(["c"]).tolist() == ["c=a", "c=b", "c__missing"]


def test_integer_codes_can_be_named_as_categories():
    encoder = MixedEncoder(categorical_features=["n"]).fit(pd.DataFrame(TABLE))
    assert encoder.is_categorical_.tolist() == [True, True, False, False]
    assert encoder.get_feature_names_out()[:4].tolist() == ["n=0", "n=1", "n=4", "n__missing"]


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
    X = [[1], ["other"], [2.5], [None]]
    encoder = MixedEncoder().fit(X)
    assert_allclose(pdist(encoder.transform(X)), 1)
    assert_array_equal([encoder.transform([row])[0] for row in X], encoder.transform(X))
    assert_array_equal(encoder.transform(np.ones((1, 1))), encoder.transform([[1]]))


@pytest.mark.parametrize("shift", [0, 1.7e9, 2**62])
def test_a_shift_changes_nothing(shift):
    X = np.array([[0], [1], [4]]) + shift
    assert_allclose(MixedEncoder().fit_transform(X).ravel(), [0, 0.25, 1], atol=1e-12)


def test_columns_that_carry_nothing_are_named():
    X = pd.DataFrame({"x": range(100), "empty": None, "constant": 5, "word": "a"})
    X["noise"] = [0.3] * 99 + [0.1 + 0.2]
    X["id"] = [f"id{row}" for row in range(100)]
    with pytest.warns(UserWarning, match="'empty', 'constant', 'word', 'noise', 'id'. carry"):
        encoder = MixedEncoder().fit(X)
    assert encoder.ignored_features_ == list(X.columns[1:])
    other = X.assign(empty="new", constant=6, noise=np.float32(0.3), id="new")
    assert_array_equal(encoder.transform(other), encoder.transform(X))


def test_missing_cells_first_seen_at_transform():
    encoder = MixedEncoder().fit([[0, "a"], [1, "b"], [4, "a"]])
    assert_allclose(encoder.transform([[None, None]]), [[0.25, 0, 0]])


SHUFFLED = np.random.default_rng(0).permutation(6000)


@pytest.mark.parametrize(
    "ids",
    [
        np.arange(600),
        SHUFFLED[:600] + 100_000.0,
        np.r_[:290, 5000:5300, :10],
        list(map(str, range(600))),
    ],
    ids=["running", "a sample", "two runs and repeats", "text"],
)
def test_a_running_number_changes_no_clusters(ids):
    X = pd.DataFrame(make_blobs(600, 2, centers=3, random_state=1)[0]).add_prefix("x")
    with pytest.warns(UserWarning, match=r"\['id'\] carry nothing"):
        features = MixedEncoder().fit_transform(X.assign(id=ids))
    assert_array_equal(features, np.c_[MixedEncoder().fit_transform(X), np.zeros(600)])
    assert HierKMeans("auto").fit(features).n_clusters_ == 3


@pytest.mark.filterwarnings("error")
def test_measurements_are_no_ids():
    rng = np.random.default_rng(0)
    for n_rows in (20, 60, 600, 6000):
        counts = rng.lognormal(np.linspace(2, 16, 100), 1, (n_rows, 100)).round()
        MixedEncoder().fit(np.c_[counts, np.arange(n_rows) / n_rows])
    assert MixedEncoder().fit_transform(frame(range(600))).max() == 1  # it is all there is


def test_id_columns_stay_small():
    X = frame([f"id{i}" for i in range(20_000)])
    with pytest.warns(UserWarning, match="carry nothing"):
        encoder = MixedEncoder().fit(X)
    assert_array_equal(encoder.transform(X), np.zeros((20_000, 1)))
    assert len(pickle.dumps(encoder)) < 5_000


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("n_levels", "width", "nearest"), [(200, 200, 1), (656, 296, 0.5**0.5)])
def test_frequent_levels_stay_apart(n_levels, width, nearest):
    levels = frame([f"{code:05}" for code in range(n_levels)])
    encoder = MixedEncoder().fit(pd.concat([levels] * 20))
    out = encoder.transform(levels)
    assert out.shape[1] == len(set(encoder.get_feature_names_out())) == width
    assert_allclose([pdist(out).min(), pdist(out).max()], [nearest, 1])
    assert_array_equal(encoder.inverse_transform(out), levels)


def test_width_is_bounded():
    X = frame([f"level {code}" for code in range(10_000)] * 2)
    assert len(MixedEncoder().fit(X).get_feature_names_out()) == 454
    with pytest.warns(UserWarning, match="100% of the rows have categories too rare"):
        encoder = MixedEncoder().fit(pd.concat([X, frame(["common"] * 50)]))
    assert encoder.get_feature_names_out().tolist() == ["c=common"]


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


def test_inverse_transform_returns_the_table():
    X = pd.DataFrame(TABLE | {"rank": pd.Categorical(RANKS, LEVELS, True), "span": SPANS})
    encoder = MixedEncoder().fit(X)
    restored = encoder.inverse_transform(encoder.transform(X))
    assert restored[1].tolist() == [1, "a", dt.datetime(2024, 1, 2), 0, "low", SPANS[1]]
    assert pd.isna(restored[2]).tolist() == [True, True, True, False, True, True]
    assert_array_equal(
        encoder.transform(pd.DataFrame(restored, columns=X.columns)), encoder.transform(X)
    )
    with pytest.raises(ValueError, match="X has 2 features, but this encoder makes 12"):
        encoder.inverse_transform([[0, 1]])


def test_inverse_transform_undoes_the_squeeze():
    X = np.array([[0, 1, 2, 3, -9999, 500]], float).T
    encoder = MixedEncoder().fit(X)
    assert_allclose(encoder.inverse_transform(encoder.transform(X)), X, atol=1e-6, strict=True)


def test_inverse_transform_stays_within_the_calendar():
    encoder = MixedEncoder().fit(frame(DAYS))
    assert [day.year for day in encoder.inverse_transform([[-1, 0], [2, 0]]).ravel()] == [1, 9999]


def test_the_thread_count_changes_nothing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.lognormal(size=50_000), "word": rng.choice(LEVELS, 50_000)})
    assert_array_equal(*(MixedEncoder(n_jobs=n).fit_transform(X) for n in (1, 3)))


def test_centres_read_in_the_tables_own_terms():
    X = [["$10", "Oslo"], ["$12", "Oslo"], ["$11", "Lima"], *[["$50", "Pune"], ["$52", "Pune"]] * 2]
    encoder = MixedEncoder().fit(X)
    centres = HierKMeans(2).fit(encoder.transform(X)).cluster_centers_
    assert sorted(encoder.inverse_transform(centres).tolist()) == [
        [pytest.approx(11, abs=0.1), "Oslo"],
        [pytest.approx(51, abs=0.1), "Pune"],
    ]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_large_table_is_encoded_in_parts_and_in_little_memory(library):
    rng = np.random.default_rng(0)
    X = library.DataFrame({f"c{j}": rng.random(100_000) for j in range(20)} | {"n": range(100_000)})
    tracemalloc.start()
    encoder = MixedEncoder()
    out = encoder.fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * out.nbytes
    assert_array_equal(out[-3:], encoder.transform(X[-3:]))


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
