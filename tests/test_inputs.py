"""Ordinary and awkward input, for every estimator."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs

from skrbf import HierKMeans, KNNClassifier, RBFNetClassifier, RBFNetRegressor
from skrbf._core.chunks import slices
from skrbf.metrics import clustering_accuracy
from skrbf.network._base import RBFNet
from tests.oracles import T

X, y = load_digits(return_X_y=True)
X, y, Q = X[:200], y[:200], X[200:400]
NAMES = [f"pixel{at}" for at in range(64)]
CLASSIFIERS = [KNNClassifier(), RBFNetClassifier()]


@pytest.fixture(params=[*CLASSIFIERS, HierKMeans(10), RBFNetRegressor()], ids=repr)
def model(request):
    return clone(request.param)


@pytest.fixture(params=CLASSIFIERS, ids=repr)
def classifier(request):
    return clone(request.param)


PLAIN_PREDICTIONS = {}


def assert_same(model, convert, convert_queries=None, X=X, Q=Q):
    key = repr(model), X.tobytes(), Q.tobytes()
    if key not in PLAIN_PREDICTIONS:
        PLAIN_PREDICTIONS[key] = clone(model).fit(X, y).predict(Q)
    predicted = model.fit(convert(X), y).predict((convert_queries or convert)(Q))
    assert_allclose(predicted, PLAIN_PREDICTIONS[key], atol=1e-7)


def messy_csr(X):
    """Return `X` with 64-bit indices that are unsorted, repeated, and partly of zeros."""
    columns = np.tile(np.arange(64)[::-1], 2)
    starts = np.arange(len(X) + 1) * 128
    return sparse.csr_array((X[:, columns].ravel() / 2, np.tile(columns, len(X)), starts))


def read_only(X):
    X = X.copy()
    X.setflags(write=False)
    return X


FORMS = {
    "shifted": lambda X: X + T * (np.arange(64) == 20),
    "float32 * 2^66": lambda X: (X * 2.0**66).astype(np.float32),
    "float32 * 2^-83": lambda X: (X * 2.0**-83).astype(np.float32),
    "2^498": lambda X: X * 2.0**498,
    "2^-498": lambda X: X * 2.0**-498,
    "2^1000": lambda X: X * 2.0**1000,
    "2^-1000": lambda X: X * 2.0**-1000,
    **{str(t): lambda X, t=t: X.astype(t) for t in ("u1", "i8", "f2", ">f8", ">f4", "g", "O")},
    "Fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "read-only": read_only,
    "list": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "nullable": lambda X: pd.DataFrame(X, columns=NAMES).astype("Int64"),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES),
    "csc": sparse.csc_matrix,
    "messy csr": messy_csr,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_predictions(model, form):
    assert_same(model, FORMS[form])


def test_booleans(model):
    assert_same(model, lambda X: X > 0, X=1.0 * (X > 8), Q=1.0 * (Q > 8))


@pytest.mark.parametrize("other", [np.float32, np.ndarray.tolist, sparse.csr_array])
def test_fit_and_predict_in_different_forms(model, other):
    assert_same(model, np.asarray, other)
    assert_same(model, other, np.asarray)


@pytest.mark.parametrize("layout", [("f4", "C"), ("f8", "F"), ("u1", "C")])
def test_memory_maps(model, layout, tmp_path, monkeypatch):
    monkeypatch.setattr("skrbf._core.source.row_chunks", lambda n_rows, _: slices(n_rows, 70))

    def mapped(X):
        np.save(tmp_path / f"{len(X)}.npy", X.astype(*layout))
        return np.load(tmp_path / f"{len(X)}.npy", mmap_mode="r")

    assert_same(model, mapped)


@pytest.mark.parametrize("factor", [1e160, 1e-170])
def test_squares_beyond_float64(model, factor):
    rows, labels = make_blobs(200, centers=10, cluster_std=0.01, random_state=0)
    predicted = model.fit(rows * factor, labels).predict(rows * factor)
    assert clustering_accuracy(labels, predicted.round().astype(int)) == 1


def test_fit_neither_changes_nor_keeps_its_arguments(model):
    for rows in (X.copy(), messy_csr(X)):
        labels, weights, before = y.copy(), np.ones(200), rows.copy()
        expected = model.fit(rows, labels, weights).predict(Q)
        values, original = (rows.data, before.data) if sparse.issparse(rows) else (rows, before)
        assert_array_equal(values, original)
        values[:], labels[:], weights[:] = 0, 0, 0
        assert_array_equal(model.predict(Q), expected)


def test_outputs_are_bit_identical_in_any_batch_on_any_threads(model):
    rng = np.random.default_rng(0)
    model.fit(X + rng.random(X.shape), y)
    queries = rng.random((3000, 64)) * 16
    for name in ("predict", "predict_proba", "decision_function", "transform"):
        if hasattr(model, name):
            method = getattr(model, name)
            expected = method(queries)
            for n_jobs in (1, 3):
                model.set_params(n_jobs=n_jobs)
                parts = map(method, np.split(queries, [1, 2, 9, 700]))
                assert_array_equal(np.concatenate(list(parts)), expected)


def with_cell(value):
    frame = pd.DataFrame(X, columns=NAMES).astype(
        {"pixel5": object if isinstance(value, str) else float}
    )
    frame.loc[3, "pixel5"] = value
    return frame


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (with_cell(np.nan), "NaN in column 'pixel5'.*MixedEncoder"),
        (with_cell(np.nan).astype("Float64"), "NaN in column 'pixel5'"),
        (sparse.csr_array(with_cell(np.nan).to_numpy()), "NaN in column 5"),
        (with_cell(-np.inf), "infinity in column 'pixel5'|'pixel5' contains infinity"),
        (with_cell("n/a"), "'pixel5'.*text.*MixedEncoder"),
        (pl.DataFrame({"a": y, "city": y.astype(str)}).with_columns(city=pl.lit("Oslo")), "'city'"),
        (with_cell(0).assign(day=pd.Timestamp("2020")), "'day'.*dates"),
        (with_cell(1e300), "too wide a range"),
        (with_cell(0).assign(id=2**60 + np.arange(200)), "'id'.*integers above"),
        (2**60 + X.astype(np.int64), "integers above"),
        (np.ma.masked_equal(X, 16), "masked"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_rows_are_named(model, rows, message):
    if isinstance(model, RBFNet) and not re.search("infinity|range|masked|^integers", message):
        assert len(model.fit(rows, y).predict(rows)) == 200  # the networks read such columns
        return
    with pytest.raises(ValueError, match=message):
        model.fit(rows, y)


def test_bad_queries_are_named(model):
    frame = with_cell(0)
    model.fit(frame, y)
    for queries, message in [
        (frame[NAMES[::-1]], "same order"),
        (with_cell(np.inf), "'pixel5'"),
        (with_cell(1e200), "too large"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(queries)


@pytest.mark.parametrize("weights", [np.zeros(200), y - 1, np.where(y, 1, np.nan), [1, 2]])
def test_bad_weights_are_named(model, weights):
    with pytest.raises(ValueError, match="_weight"):
        model.fit(X, y, weights)


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (np.array(list("abcdefghij"))[y], "U"),
        (pd.Series(y).map(str), "O"),
        (y > 4, "b"),
        (y + 7, "i"),
        (y - 3.0, "f"),
        (pd.Categorical(y), "i"),
        (pd.Categorical(y.astype(str)), "O"),
        (pd.Series(y, dtype="Int64"), "i"),
        (pd.Series(y > 4, dtype="boolean"), "b"),
        (pd.Series(y, dtype=object), "i"),
        (pl.Series(y.astype(str)), "OU"),
    ],
    ids=lambda value: str(getattr(value, "dtype", value)),
)
def test_labels_come_back_in_their_kind(classifier, labels, kind):
    predicted = classifier.fit(X, labels).predict(X)
    assert predicted.dtype.kind in kind
    assert np.mean(predicted == np.asarray(labels)) > 0.95


@pytest.mark.parametrize(
    "labels",
    [
        ["a", None],
        [1, None],
        ["a", np.nan],
        [1, np.nan],
        pd.array([1, None]),
        pd.array(["a", None]),
    ],
    ids=str,
)
def test_a_missing_label(classifier, labels):
    with pytest.raises(ValueError, match="label is missing"):
        classifier.fit([[0], [1]], labels)


def test_predict_is_the_argmax_and_ignores_class_names(classifier):
    rows, queries = X // 8, np.vstack([Q // 8, 1e9 * Q[:3]])
    shares, predicted = (
        classifier.fit(rows, y).predict_proba(queries),
        classifier.predict(queries),
    )
    assert_array_equal(predicted, shares.argmax(axis=1))
    assert_allclose(shares.sum(axis=1), 1)
    assert_array_equal(9 - classifier.fit(rows, 9 - y).predict(Q // 8), predicted[:-3])
