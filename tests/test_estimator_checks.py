"""scikit-learn's own checks, and use inside its meta-estimators."""

import doctest
import inspect

import joblib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from numpydoc.validate import validate
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import skrbf
from skrbf import (
    HierKMeans,
    KNNClassifier,
    KNNRegressor,
    KNNTransformer,
    NearestNeighbors,
    RBFNetClassifier,
    RBFNetRegressor,
)

DEFAULTS = [KNNClassifier(), KNNRegressor(), HierKMeans(), RBFNetClassifier(), RBFNetRegressor()]
SEARCHES = [NearestNeighbors(), KNNTransformer()]
X, y = load_iris(return_X_y=True)


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks(
    [
        *DEFAULTS,
        *SEARCHES,
        KNNRegressor("auto"),
        KNNClassifier("auto"),
        KNNClassifier(metric="cosine"),
        HierKMeans("auto"),
        RBFNetClassifier(8),
    ]
)
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", DEFAULTS + SEARCHES, ids=repr)
def test_checks_that_check_estimator_leaves_out(estimator):
    names = ["check_dataframe_column_names_consistency"]
    if hasattr(estimator, "transform"):
        names += [
            "check_get_feature_names_out_error",
            "check_transformer_get_feature_names_out",
            "check_transformer_get_feature_names_out_pandas",
            "check_set_output_transform",
            "check_set_output_transform_pandas",
            "check_set_output_transform_polars",
            "check_global_output_transform_pandas",
        ]
    for name in names:
        getattr(estimator_checks, name)(type(estimator).__name__, clone(estimator))


@pytest.mark.parametrize("backend", ["loky", "threading"])
@pytest.mark.parametrize(
    ("estimator", "name", "values"),
    [
        (KNNClassifier(), "n_neighbors", [1, 5, "auto"]),
        (HierKMeans(), "linkage", ["ward", "single"]),
        (RBFNetClassifier(6), "linkage", ["ward", "single"]),
    ],
)
def test_parallel_grid_search(backend, estimator, name, values):
    pipeline = make_pipeline(StandardScaler(), estimator)
    search = GridSearchCV(
        pipeline, {f"{pipeline.steps[-1][0]}__{name}": values}, error_score="raise"
    )
    expected = search.fit(X, y).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend):
        scores = search.set_params(n_jobs=2).fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(scores, expected)


@pytest.mark.parametrize("estimator", DEFAULTS, ids=repr)
def test_metadata_routing(estimator):
    name = "vote_weight" if isinstance(estimator, KNNClassifier | KNNRegressor) else "sample_weight"
    weights = {name: (y != 2) * 1.0}
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(clone(estimator).set_fit_request(**{name: True}))
        routed = pipeline.fit(X, y, **weights).predict(X)
    assert_allclose(routed, clone(estimator).fit(X, y, **weights).predict(X))
    assert not np.allclose(routed, clone(estimator).fit(X, y).predict(X))


@pytest.mark.parametrize("estimator", DEFAULTS + SEARCHES, ids=repr)
def test_every_parameter_refuses_nonsense(estimator):
    for name in estimator.get_params():
        with pytest.raises(ValueError, match=f"{name} must be"):
            clone(estimator).set_params(**{name: -1.5}).fit(X, y)


@pytest.mark.parametrize("name", skrbf.__all__)
def test_docstrings(name):
    kind = getattr(skrbf, name)
    methods = [
        f"{name}.{method}"
        for method, value in inspect.getmembers(kind, inspect.isroutine)
        if not method.startswith("_") and value.__module__.startswith("skrbf")
    ]
    optional = {"GL01", "SA01", "EX01", "ES01", "RT02"}  # sections and layout left to taste
    for path in [name, *methods]:
        assert [e for e in validate(f"skrbf.{path}")["errors"] if e[0] not in optional] == []
    example = doctest.DocTestParser().get_doctest(kind.__doc__, {}, name, None, None)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted > results.failed == 0
