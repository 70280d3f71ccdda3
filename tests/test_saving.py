import copy
import gzip
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_equal
from scipy import sparse

from skrbf import KNNClassifier
from skrbf._core.estimator import FORMAT_VERSION
from tests.saved import paths
from tests.saved.write import X, fitted_models, outputs, y

SAVED = Path(__file__).parent / "saved"
SAVED_PATHS = {
    f"{file.name.partition('_')[0]}, {name}": case
    for file in sorted(SAVED.glob("format*_paths.pkl.gz"))
    for name, case in pickle.loads(gzip.decompress(file.read_bytes())).items()
}

RENAMED = {"coef_": "output_weights_"}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(params=range(4), ids=["knn", "kmeans", "classifier", "regressor"])
def model(request):
    return fitted_models()[request.param]


def test_round_trips(model, tmp_path):
    joblib.dump(model, tmp_path / "model")
    name = f"{type(model).__module__}.{type(model).__name__}"
    for loaded in (
        pickle.loads(pickle.dumps(model)),
        joblib.load(tmp_path / "model"),
        joblib.load(tmp_path / "model", mmap_mode="r"),
        skops.io.loads(skops.io.dumps(model), trusted=[name]),
    ):
        assert_equal(outputs(loaded), outputs(model))
        twin = copy.deepcopy(model).partial_fit(X[2::5], y[2::5])
        assert_equal(outputs(loaded.partial_fit(X[2::5], y[2::5])), outputs(twin))


def test_format_1_opens_and_goes_on_learning():
    saved = pickle.loads((SAVED / "format1.pkl").read_bytes())
    assert len(saved) == 5
    for model, expected in saved:
        for name, values in outputs(model).items():
            assert_allclose(values, expected[name], rtol=1e-12)
        if hasattr(model, "partial_fit"):
            assert model.partial_fit(X, y).predict(X).shape == y.shape


def assert_alike(actual, expected, name):
    if isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_alike(*pair, name)
    elif sparse.issparse(expected):
        assert_alike(actual.toarray(), expected.toarray(), name)
    elif np.asarray(expected).dtype.kind == "f":
        assert_allclose(actual, expected, rtol=1e-11, err_msg=name)
    else:
        assert_equal(actual, expected, err_msg=name)


@pytest.mark.parametrize("path", SAVED_PATHS)
def test_every_saved_path_opens_whole(path):
    content, queries, expected = SAVED_PATHS[path]
    queries = pd.DataFrame(queries) if isinstance(queries, dict) else queries
    model = pickle.loads(content)
    for loaded in (model, pickle.loads(pickle.dumps(model))):
        actual = paths.behaviour(loaded, queries)
        for name in expected:
            assert_alike(actual[RENAMED.get(name, name)], expected[name], name)
    if "stream" in path:
        assert model.partial_fit(paths.X, model.predict(paths.X)).predict(queries).shape == (5,)


def load(model, state):
    object.__new__(type(model)).__setstate__(state)


def test_a_newer_format_is_refused(model):
    with pytest.raises(ValueError, match="Upgrade skrbf"):
        load(model, model.__getstate__() | {"_format_version": FORMAT_VERSION + 1})


def spoiled(state):
    """Yield versions of a nested state with one array that kernels read cut short or made NaN."""
    read = {"centers", "summary_means", "widths", "coef", "metric", "X", "y"}
    for name, value in state.items():
        if isinstance(value, dict):
            yield from (state | {name: version} for version in spoiled(value))
        elif name == "n_features":
            yield state | {name: value + 1}
        elif name in read and isinstance(value, np.ndarray):
            yield state | {name: value[..., 1:]}
            yield state | {name: value * np.nan if value.dtype.kind == "f" else value + 1}


def test_inconsistent_arrays_are_refused(model):
    state = model.__getstate__()
    versions = list(spoiled(state["_model"]))
    assert len(versions) >= 5
    for version in versions:
        with pytest.raises(ValueError, match="inconsistent"):
            load(model, state | {"_model": version})


def test_sparse_indices_out_of_range_are_refused():
    model = KNNClassifier().fit(sparse.csr_array(X), y)
    state = copy.deepcopy(model.__getstate__())
    state["_model"]["index"]["X"].indices[0] = 99
    with pytest.raises(ValueError, match="inconsistent"):
        load(model, state)
