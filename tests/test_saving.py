import copy
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_equal
from scipy import sparse

from skrbf import KNNClassifier
from skrbf._core.estimator import FORMAT_VERSION
from tests.saved.write import X, fitted_models, outputs, y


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


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_released_format_opens(version):
    saved = pickle.loads((Path(__file__).parent / "saved" / f"format{version}.pkl").read_bytes())
    assert len(saved) == 5
    for model, expected in saved:
        for name, values in outputs(model).items():
            assert_allclose(values, expected[name], rtol=1e-12)
        if hasattr(model, "partial_fit"):
            assert model.partial_fit(X, y).predict(X).shape == y.shape


def load(model, state):
    object.__new__(type(model)).__setstate__(state)


def test_a_newer_format_is_refused(model):
    with pytest.raises(ValueError, match="Upgrade skrbf"):
        load(model, model.__getstate__() | {"_format_version": FORMAT_VERSION + 1})


def test_inconsistent_arrays_are_refused(model):
    state = model.__getstate__()
    names = {"cluster_centers_", "_centers", "widths_", "coef_", "scale_", "metric_"} & set(state)
    changes = [
        {name: bad} for name in names for bad in (state[name][..., 1:], state[name] * np.nan)
    ]
    if "_rows" in state:
        rows, codes, weights = state["_rows"]
        broken = sparse.csr_array(rows)
        broken.indices[0] = 99
        changes = [{"_rows": (rows, codes + 1, weights)}, {"_rows": (broken, codes, weights)}]
    for change in [*changes, {"n_features_in_": 9}]:
        with pytest.raises(ValueError, match="inconsistent"):
            load(model, state | change)


def test_a_foreign_metric_round_trips():
    model = KNNClassifier(metric="chebyshev").fit(X, y)
    assert_equal(outputs(pickle.loads(pickle.dumps(model))), outputs(model))
