import datetime as dt
import pickle
from decimal import Decimal

import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from skrbf._tables import UNSEEN, Schema

NAN, DAY = np.nan, 86_400
NUMBERS = [0, 1, None, 4]
DAYS = [n if n is None else dt.date(1970, 1, 1 + n) for n in NUMBERS]
MOMENTS = [day and dt.datetime.combine(day, dt.time()) for day in DAYS]
SPANS = [day and day - DAYS[0] for day in DAYS]
HUGE = [n if n is None else n + 2**62 for n in NUMBERS]
WORDS = ["b", "a", None, "b"]
LEVELS = ["none", "low", "mid", "high", "all"]
RANKS = ["none", "low", None, "all"]
TABLE = {"n": NUMBERS, "word": WORDS, "day": MOMENTS, "code": [7, 5, 7, 10]}


def frame(column, repeats=1):
    """Return a column as a table of its own library."""
    if isinstance(column, pl.Series):
        return pl.concat([pl.DataFrame({"c": column})] * repeats)
    if isinstance(column, pa.Array):
        return pa.concat_tables([pa.table({"c": column})] * repeats)
    if isinstance(column, np.ndarray):
        return column[np.tile(np.arange(len(column)), repeats), None]
    return pd.concat([pd.DataFrame({"c": column})] * repeats)


def in_arrow(array):
    return array, pd.Series(array, dtype=pd.ArrowDtype(array.type))


# Each group holds the same cells in different containers.
GROUPS = {
    "number": (
        [0, 1, NAN, 4],
        *(pd.Series(NUMBERS, dtype=t) for t in (object, "float32", "UInt8", "Float64")),
        pd.Series([Decimal(0), np.int8(1), pd.NA, 4.0]),
        pd.Series(NUMBERS, dtype="Sparse[float]"),
        pl.Series(NUMBERS),
        pl.Series(NUMBERS).cast(pl.Decimal(5, 2)),
        *in_arrow(pa.array(NUMBERS)),
        np.array(NUMBERS, ">f2"),
        np.array(["0", "1", "", "4"]),
        np.ma.masked_equal([0, 1, 9, 4], 9),
    ),
    "number above 2**53": (
        [-1, 0, NAN, 3],
        pd.Series(HUGE, dtype="Int64"),
        pl.Series(HUGE),
        *in_arrow(pa.array(HUGE)),
    ),
    "number from booleans": (
        [1, 0, NAN, 1],
        pd.array([True, False, None, True], dtype="boolean"),
        pl.Series([True, False, None, True]),
        *in_arrow(pa.array([True, False, None, True])),
    ),
    "date": (
        [0, DAY, NAN, 4 * DAY],
        pd.Series(DAYS),
        pd.Series(MOMENTS, dtype="datetime64[ns]"),
        pd.Series(MOMENTS, dtype="datetime64[s]").dt.to_period("D"),
        pd.Series(MOMENTS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        pl.Series(DAYS),
        pl.Series(MOMENTS).dt.replace_time_zone("UTC").dt.convert_time_zone("CET"),
        *in_arrow(pa.array(DAYS)),
        *in_arrow(pa.array(MOMENTS, pa.timestamp("ms", "CET"))),
        np.array(MOMENTS, "datetime64[ns]"),
    ),
    "duration": (
        [0, DAY, NAN, 4 * DAY],
        pd.Series(SPANS),
        pd.Series(SPANS, dtype=object),
        pl.Series(SPANS),
        pa.array(SPANS),
    ),
    "time": (
        [0, 3600, NAN, 60],
        *(make([dt.time(0), dt.time(1), None, dt.time(0, 1)]) for make in (pl.Series, pa.array)),
    ),
    "rank": (
        [0, 1, NAN, 4],
        pd.Categorical(RANKS, LEVELS, ordered=True),
        pl.Series(RANKS, dtype=pl.Enum(LEVELS)),
        *in_arrow(pa.array(pd.Categorical(RANKS, LEVELS, ordered=True))),
    ),
    "category": (
        [1, 0, NAN, 1],
        *(pd.Series(WORDS, dtype=t) for t in (object, "string", "category")),
        pd.Categorical(WORDS, ["z", "b", "a"]),
        pl.Series(WORDS),
        pl.Series(WORDS, dtype=pl.Categorical),
        *in_arrow(pa.array(WORDS)),
        *in_arrow(pa.array(WORDS).dictionary_encode()),
    ),
    "category of integers": (
        [0, 1, NAN, 2],
        pd.Categorical(NUMBERS),
        *in_arrow(pa.array(NUMBERS).dictionary_encode()),
    ),
    "empty": (
        [NAN] * 4,
        [None] * 4,
        [NAN] * 4,
        [""] * 4,
        pl.Series([None] * 4),
        pl.Series([None] * 4, dtype=pl.String),
        pa.nulls(4),
        pa.nulls(4, pa.string()),
    ),
}


@pytest.mark.parametrize("repeats", [1, 5], ids=["few rows", "many rows"])
@pytest.mark.parametrize("group", GROUPS)
def test_the_container_makes_no_difference(group, repeats):
    expected, *columns = GROUPS[group]
    expected, tables = np.tile(expected, repeats)[:, None], [frame(c, repeats) for c in columns]
    for training in tables:
        schema, cells = Schema.infer(training)
        assert schema.kinds == (group.split()[0],)
        for result in (cells, *map(schema.read, tables)):
            assert_array_equal(result, expected, strict=True)
            assert result.flags.c_contiguous


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_a_table_of_several_kinds(make):
    schema, cells = Schema.infer(make(TABLE), ["code"])
    assert schema.kinds == ("number", "category", "date", "category")
    assert schema.n_levels.tolist() == [0, 2, 0, 3]
    assert_array_equal(cells[1:3], [[1, 0, DAY, 0], [NAN, NAN, NAN, 1]])
    restored = schema.restore(cells)
    assert restored[3].tolist() == [4, "b", MOMENTS[3], 10]
    assert_array_equal(schema.read(restored.tolist()), cells)
    assert_array_equal(pickle.loads(pickle.dumps(schema)).read(make(TABLE)), cells)


def test_arrow_chunks_with_dictionaries_of_their_own():
    chunks = [pa.array(words).dictionary_encode() for words in (["b", "a"], ["c", "b"])]
    _, cells = Schema.infer(pa.table({"c": pa.chunked_array(chunks)}))
    assert cells.ravel().tolist() == [1, 0, 2, 1]


def test_a_row_is_read_alike_alone_and_in_a_batch():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "moment": pd.to_datetime(rng.integers(2**60, size=30)),
            "span": pd.to_timedelta(rng.integers(1000, size=30)),
            "single": rng.random(30, np.float32),
            "huge": rng.integers(1000, size=30) + 2**62,
        }
    )
    schema, cells = Schema.infer(X)
    assert_array_equal([schema.read(X[row : row + 1])[0] for row in range(30)], cells)


def test_order_and_repeats_of_the_rows_change_nothing():
    X = pd.DataFrame(TABLE | {"huge": pd.array(HUGE), "mixed": [2, "a", 1.0, 1]})
    schema, cells = Schema.infer(X)
    rows = [3, 3, 3, 3, 2, 1, 0]
    other, other_cells = Schema.infer(X.iloc[rows])
    assert other.state() == schema.state()
    assert_array_equal(other_cells, cells[rows])


def test_float64_rows_are_not_copied():
    X = np.array([[1, NAN], [2, 3]])
    schema, cells = Schema.infer(X)
    assert cells is X
    assert schema.read(X) is X


def test_huge_integers_beside_floats_stay_apart():
    X = pd.DataFrame({"huge": np.arange(3) + 2**62, "x": 0.5})
    schema, cells = Schema.infer(X)
    assert cells[:, 0].tolist() == [-1, 0, 1]
    assert schema.restore(cells)[:, 0].tolist() == X["huge"].tolist()


def test_a_huge_sentinel_leaves_the_other_integers_exact():
    _, cells = Schema.infer(np.array([[np.iinfo(np.int64).min], [1], [2]]))
    assert cells[1:, 0].tolist() == [1, 2]


def test_levels_that_differ_by_rounding_are_one():
    schema, cells = Schema.infer(np.array([[0.3], [0.6], [0.1 + 0.2]]), [0])
    assert cells.ravel().tolist() == [0, 1, 0]
    assert schema.read(np.float32([[0.6], [0.3], [0.4]])).ravel().tolist() == [1, 0, UNSEEN]


def test_dates_as_categories():
    schema, _ = Schema.infer(frame(pd.Series(MOMENTS)), [0])
    for batch in (DAYS, [day and str(day) for day in DAYS]):
        assert_array_equal(schema.read(frame(batch)).ravel(), [0, 1, NAN, 2])


def test_an_unseen_rank_is_missing():
    schema, _ = Schema.infer(frame(pd.Categorical(RANKS, LEVELS, ordered=True)))
    assert_array_equal(schema.read([["MID"], ["new"]]), [[2], [NAN]])


@pytest.mark.parametrize(
    ("categorical_features", "n_levels"),
    [
        ("from_dtype", [0, 2, 2]),
        ([], [0, 2, 2]),
        (None, [0, 0, 2]),
        (["code"], [2, 2, 2]),
        (pd.Index(["code"]), [2, 2, 2]),
        ([0], [2, 2, 2]),
        (np.array([True, False, False]), [2, 2, 2]),
    ],
)
def test_categorical_features(categorical_features, n_levels):
    X = pd.DataFrame({"code": [1, 5], "typed": pd.Categorical([1, 5]), "word": ["a", "b"]})
    assert Schema.infer(X, categorical_features)[0].n_levels.tolist() == n_levels


@pytest.mark.parametrize("value", ["n", "auto", 0, ["size"], [4], [True], [0.5], [[0]]])
def test_bad_categorical_features(value):
    with pytest.raises(ValueError, match="categorical_features"):
        Schema.infer(pd.DataFrame(TABLE), value)


def test_a_stream_keeps_its_codes():
    first, _ = Schema.infer([["m", None, 1], ["k", None, 2]])
    second, cells = first.extended([["z", "new", 3], ["a", None, 4], ["M", "new", 5]])
    assert_array_equal(cells, [[3, 0, 3], [2, NAN, 4], [1, 0, 5]])
    assert second.columns[0].levels == ("k", "m", "a", "z")
    assert_array_equal(first.read([["z", "new", 3]]), [[UNSEEN, NAN, 3]])


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (pd.DataFrame({"a": [0], "b": [np.inf]}), "'b' contains infinity"),
        ([["1"], ["-inf"]], "'x0' contains infinity"),
        (pd.DataFrame({"a": [1j]}), "'a' holds complex"),
        (pd.DataFrame({"a": []}), "needs a row"),
        (np.zeros(3), "2D array"),
        (pl.LazyFrame(TABLE), "lazy frame"),
        (dask.dataframe.from_dict({"a": [1]}, 1), "lazy frame"),
    ],
)
def test_refusals_name_their_cause(X, cause):
    with pytest.raises(ValueError, match=cause):
        Schema.infer(X)
