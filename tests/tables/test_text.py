"""The rule for columns of text."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skrbf._tables import UNSEEN, Schema, inference

NAN = np.nan


def rows(cells):
    return [[cell] for cell in cells]


def infer(cells, **kwargs):
    schema, values = Schema.infer(pd.DataFrame({"c": pd.Series(cells, dtype=object)}), **kwargs)
    return schema, values[:, 0]


def utc(*parts):
    return dt.datetime(*parts, tzinfo=dt.UTC).timestamp()


NUMBERS = [
    {"995": 995, "1,000": 1000, "25,000.50": 25000.5},
    {"995": 995, "1,000": 1000, "12,500": 12500},
    {"240.00": 240, "9,000.00": 9000},
    {"$152.86": 152.86, "-$5": -5, "$-6": -6, "($1,200.00)": -1200, "$(7)": -7, "0": 0},
    {"$45,000": 45000, "$52,300": 52300},
    {"€1.234": 1234, "€2.500": 2500},
    {"117.4%": 117.4, "-3 %": -3},
    {"152,86": 152.86, "1.000": 1000, "1.234,5": 1234.5, "-0,125": -0.125, "1,5E+03": 1500},
    {"1 234,5 €": 1234.5, "2\u202f000 €": 2000, "3\xa0000\xa0€": 3000},
    {"1'234.50": 1234.5, "1,00,000": 100_000, "\u22122": -2, "+3": 3},
    {"40.75-": -40.75, "\uff11\uff15\uff0e\uff15": 15.5},
    {"0%": 0, "0": 0},
    {" 36 months": 36, " 60 months": 60},
    {"1.234": 1.234, "2.500": 2.5, "1e-3": 0.001, ".5": 0.5, "?": NAN},
    {"1": 1, "2": 2, "N/A": NAN, "": NAN, " - ": NAN, "#DIV/0!": NAN, "NULL": NAN, "nan": NAN},
    {"True": 1, "FALSE": 0, "?": NAN},
    {True: 1, False: 0, "?": NAN},
    {1: 1, "2.5": 2.5, "?": NAN, None: NAN},
    {str(age): age for age in range(18, 80)} | {"?": NAN},
]
DATES = [
    {"2020/01/11": utc(2020, 1, 11), "2020/2/3": utc(2020, 2, 3), "0000-00-00": NAN},
    {"25/04/2022": utc(2022, 4, 25), "01/04/2022": utc(2022, 4, 1)},
    {"4/25/22": utc(2022, 4, 25), "1/4/22 1:05 PM": utc(2022, 1, 4, 13, 5)},
    {"25.04.22 10:00": utc(2022, 4, 25, 10), "01.04.22": utc(2022, 4, 1)},
    {"2022-04-01 10:00 UTC": utc(2022, 4, 1, 10), "2022-04-01T12:00+02:00": utc(2022, 4, 1, 10)},
    {"5 Jan 2022": utc(2022, 1, 5), "March 3rd, 2021": utc(2021, 3, 3), "?": NAN},
    {"05-Jan-22": utc(2022, 1, 5), "Feb 2022": utc(2022, 2, 1), "2022-03": utc(2022, 3, 1)},
    {"Mon, 25 Apr 2022 10:00:00 -0330": utc(2022, 4, 25, 13, 30)},
    {dt.date(2022, 4, 1): utc(2022, 4, 1), "2022-04-02": utc(2022, 4, 2)},
]
TIMES = [{"9:30": 34200, "10:15:30": 36930, "1:00 pm": 46800}]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        *(("number", cells) for cells in NUMBERS),
        *(("date", cells) for cells in DATES),
        *(("time", cells) for cells in TIMES),
    ],
)
def test_text_is_read_as_what_it_spells(kind, expected):
    for repeats in (1, 40):
        schema, values = infer([*expected] * repeats)
        assert schema.kinds == (kind,)
        assert_array_equal(values, [*expected.values()] * repeats)
    for cell, value in expected.items():
        assert_array_equal(schema.read([[cell]]), [[value]])


@pytest.mark.parametrize(
    "cells",
    [
        [f"{code:05}" for code in range(970, 90_000, 450)],
        ["4111111111111111", "4111111111111112"],
        ["71", "other"],
        [*"123456789", "10+"],
        ["May", "June", "Sat", "March 5"],
        ["1.2.3", "1.10.0"],
        ["1-2", "3-4"],
        ["2020_01", "2020_02"],
        ["Zone 1", "Zone 2"],
        ["Market 2020", "Market 2021"],
        ["12 Elm", "14 Oak"],
        ["NA", "EU", "none", "?"],
        ["Infinity", "Beyond"],
    ],
)
def test_other_text_is_categories_with_all_its_levels(cells):
    schema, codes = infer(cells)
    assert schema.n_levels.tolist() == [len(cells)]
    assert schema.restore(codes[:, None]).ravel().tolist() == cells


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/04/2022", "02/04/2022"], "'01/04/2022' may be written day first or month first"),
        (["25/04/2022", "04/25/2022"], "both '25/04/2022' and '04/25/2022'"),
        (["22-04-25", "22-04-26"], "the day or the year"),
        (["1,234", "2,500"], "decimal point or decimal comma"),
        (["1.5", "2,5"], "both '1.5' and '2,5'"),
        (["$5", "€5"], "mixes the units"),
        (["900", "1.2 k"], "mixes the units"),
        (["5%", "0.05"], "mixes the units"),
        ([*map(str, range(60)), "<5"], "also ..<5"),
    ],
)
def test_text_that_reads_two_ways_is_refused(cells, cause):
    with pytest.raises(ValueError, match=f"Column 'c' reads two ways.*{cause}.*categorical_feat"):
        infer(cells)
    assert infer(cells, categorical_features=["c"])[0].n_levels.tolist() == [len(cells)]


@pytest.mark.parametrize(
    "years",
    [[1965], [2030], range(1925, 2000), range(1932, 2027), range(2020, 2056), [1998, 2003, 2029]],
)
@pytest.mark.parametrize("style", ["25/04/{:02}", "4/25/{:02} 00:00 +0000", "25-Apr-{:02}"])
def test_a_column_decides_the_century_of_its_short_years(years, style, monkeypatch):
    monkeypatch.setattr(inference, "_this_year", lambda: 2027)
    _, values = infer([style.format(year % 100) for year in years])
    assert_array_equal(values, [utc(year, 4, 25) for year in years])


@pytest.mark.parametrize("training", [["25/04/85"], ["25/04/1985"], [dt.date(1985, 4, 25)]])
def test_the_century_is_fixed_during_fit(training, monkeypatch):
    monkeypatch.setattr(inference, "_this_year", lambda: 2027)
    saved = pickle.dumps(infer(training)[0])
    monkeypatch.setattr(inference, "_this_year", lambda: 2090)
    values = pickle.loads(saved).read(rows(["25/04/65", "25/04/30", "25/04/2065"]))
    assert_array_equal(values[:, 0], [utc(year, 4, 25) for year in (1965, 2030, 2065)])


def test_a_few_words_among_many_numbers_are_missing():
    with pytest.warns(UserWarning, match="'c' holds numbers.*refused"):
        schema, values = infer([*map(str, range(60)), "refused"])
    assert_array_equal(values, [*range(60), NAN])
    assert_array_equal(schema.read([["no answer"]]), [[NAN]])


@pytest.mark.parametrize(
    ("training", "cell"),
    [
        ([1.5, 2], "abc"),
        (["1.5", "2", "?"], "abc"),
        (["1.5", "2"], "2,5"),
        (["$1", "$2"], "€1"),
        ([0.1, 0.2], "15%"),
        ([1, 2], dt.date(2022, 4, 1)),
        (["2022-04-01"], "01/04/2022"),
        (["25/04/2022"], "04/25/2022"),
        (["2022-04-01"], 5),
        (["Oslo", "Lima"], 5),
    ],
)
@pytest.mark.parametrize("n_rows", [1, 40])
def test_a_cell_that_does_not_fit_its_column_is_named(training, cell, n_rows):
    with pytest.raises(ValueError, match="Column 'c' holds") as error:
        infer(training)[0].read([[cell]] * n_rows)
    assert repr(cell) in str(error.value)


@pytest.mark.parametrize(
    ("training", "batch", "expected"),
    [
        (["Lima", "Oslo"], [" Oslo", "OSLO", "Kyiv", "NA", " "], [1, 1, UNSEEN, NAN, NAN]),
        (["OSLO", "Oslo"], ["OSLO", "Oslo", "oslo"], [0, 1, UNSEEN]),
        (["Sa\u0303o", "S\xe3o"], ["Sa\u0303o", "S\xe3o", "\uff33\xe3o"], [0, 0, 0]),
        (["71", "other"], [71, 71.0, "other", 72], [0, 0, 1, UNSEEN]),
        ([71, "71", "other"], [71, "71"], [0, 0]),
        (["00970", "10001"], [970, 10001.0, "970"], [0, 1, 0]),
        (["False", "True", "maybe"], [True, False], [1, 0]),
        ([995.0, 1000.0], ["1,000", "?"], [1000, NAN]),
        ([dt.date(2022, 4, 1)], ["25/04/2022"], [utc(2022, 4, 25)]),
    ],
)
def test_other_spellings_get_the_training_encoding(training, batch, expected):
    schema, _ = infer(training)
    for repeats in (1, 40):
        assert_array_equal(schema.read(rows(batch * repeats))[:, 0], expected * repeats)
