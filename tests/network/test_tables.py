"""Raw tables given straight to the networks."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skrbf import RBFNetClassifier, RBFNetRegressor

RNG = np.random.default_rng(0)
AMOUNTS, DAYS, CITIES = (
    RNG.uniform(100, 3000, 600).round(2),
    RNG.integers(700, size=600),
    RNG.integers(4, size=600),
)
IS_UNKNOWN = RNG.random(600) < 0.2
TABLE = pd.DataFrame(
    {
        "amount": [f"${amount:,.2f}" for amount in AMOUNTS],
        "day": (pd.Timestamp("2020") + pd.to_timedelta(DAYS, "D")).strftime("%Y-%m-%d"),
        "city": np.array(["Oslo", "Lima", "Pune", None])[CITIES],
        "age": np.where(IS_UNKNOWN, np.nan, RNG.integers(18, 80, 600)),
        "id": [f"row {at}x" for at in range(600)],
    }
)
TARGET = AMOUNTS / 1000 + DAYS / 200 + np.array([0, 3, 1, -1])[CITIES] + 2 * IS_UNKNOWN
X, y, Q, truth = TABLE[:400], TARGET[:400], TABLE[400:], TARGET[400:]


@pytest.fixture(scope="module")
def model():
    return RBFNetRegressor().fit(X, y)


@pytest.mark.parametrize(
    ("params", "least"),
    [({}, 0.99), ({"n_centers": 40}, 0.9), ({"scaling": "minmax"}, 0.99)],
    ids=str,
)
def test_every_kind_of_column_is_used(params, least):
    assert RBFNetRegressor(**params).fit(X, y).score(Q, truth) > least


def test_importances_are_by_input_column(model):
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[:4].min() > 10 * model.feature_importances_[4]


def test_any_library_any_batch_and_saving(model):
    expected, arrow = model.predict(Q), pa.Table.from_pandas(Q, preserve_index=False)
    assert_array_equal(model.predict(arrow), expected)
    assert_array_equal(model.predict(pl.from_arrow(arrow)), expected)
    assert_array_equal([model.predict(Q[at : at + 1])[0] for at in range(20)], expected[:20])
    trusted = ["skrbf.network._regressor.RBFNetRegressor"]
    for loaded in (
        pickle.loads(pickle.dumps(model)),
        skops.io.loads(skops.io.dumps(model), trusted),
    ):
        assert_array_equal(loaded.predict(Q), expected)


def test_centres_read_back_as_rows(model):
    centers = pd.DataFrame(model.centers_, columns=X.columns).set_index("id").loc[X["id"]]
    assert_allclose(centers["amount"].astype(float), AMOUNTS[:400])
    assert_allclose(centers["age"].astype(float), X["age"])
    assert centers["city"].fillna("").tolist() == X["city"].fillna("").tolist()


def test_bad_queries_are_named(model):
    with pytest.raises(ValueError, match="'age' holds 'abc'"):
        model.predict(Q.assign(age="abc"))
    with pytest.raises(ValueError, match="same order"):
        model.predict(Q[Q.columns[::-1]])
    with pytest.raises(ValueError, match="must be a table"):
        model.predict(sparse.eye_array(5))


def test_a_stream_learns_new_levels():
    is_late = (X["city"] == "Lima").to_numpy()
    model = RBFNetRegressor().partial_fit(X[~is_late], y[~is_late])
    assert model.score(Q, truth) < 0.7
    assert model.partial_fit(X[is_late], y[is_late]).score(Q, truth) > 0.99


@pytest.mark.parametrize("container", [pd.DataFrame, pa.table])
def test_row_order_and_rows_of_weight_zero_change_nothing(model, container):
    extra = container(pd.concat([X[::-1], Q[:1].assign(city="Aarhus")], ignore_index=True))
    other = RBFNetRegressor().fit(extra, np.append(y[::-1], 99), np.append(np.ones(400), 0))
    assert_allclose(other.predict(Q), model.predict(Q), atol=1e-8)


def test_integer_codes_can_be_named_as_categories():
    codes, effects = RNG.integers(60, size=(900, 2)), RNG.random(60) < 0.5
    model = RBFNetClassifier(categorical_features=[0]).fit(codes[:600], effects[codes[:600, 0]])
    assert model.score(codes[600:], effects[codes[600:, 0]]) > 0.98
    assert model.scale_[0] == 0


def test_missing_cells_in_every_container(tmp_path):
    rows = np.column_stack([AMOUNTS, DAYS, TABLE["age"], np.full(600, np.nan)])
    expected = RBFNetRegressor().fit(rows, TARGET).predict(rows)
    np.save(tmp_path / "rows.npy", rows)
    for form in (
        np.load(tmp_path / "rows.npy", mmap_mode="r"),
        da.from_array(rows, (250, 4)),
        sparse.csr_array(rows),
        pd.DataFrame(rows),
        np.where(np.isnan(rows), -np.nan, rows),
    ):
        assert_allclose(RBFNetRegressor().fit(form, TARGET).predict(form), expected, atol=1e-8)
