"""A pytest plugin that swaps our classes into scikit-learn's own tests. `.ci/drop-in` runs it."""

import pytest
import sklearn.cluster
import sklearn.neighbors

import skrbf
from skrbf.neighbors._base import NeighborsEstimator

sklearn.cluster.KMeans = skrbf.HierKMeans
sklearn.neighbors.KNeighborsClassifier = skrbf.KNNClassifier
sklearn.neighbors.KNeighborsRegressor = skrbf.KNNRegressor
sklearn.neighbors.KNeighborsTransformer = skrbf.KNNTransformer
sklearn.neighbors.NearestNeighbors = skrbf.NearestNeighbors

PRIVATE_NAME = "a private name", "has no attribute '_"
WORDING = "a message's wording", "Regex pattern did not match"

# For each test, why it may fail, and a piece of the only error that it may fail with.
# docs/from-scikit-learn.md states every difference that is not a name or a wording.
EXPECTED_FAILURES = {
    "test_auto_algorithm": PRIVATE_NAME,
    "test_kmeans_init_auto_with_initial_centroids": PRIVATE_NAME,
    "test_kmeans_tol_scaled_by_mean_feature_variance": PRIVATE_NAME,
    "test_n_init_auto": PRIVATE_NAME,
    "test_neighbors_minkowski_semimetric_algo_warn": PRIVATE_NAME,
    "test_sample_weight_init": PRIVATE_NAME,
    "test_sample_weight_zero": PRIVATE_NAME,
    "test_kmeans_blas_limited_in_openmp_loop": ("it spies on a private function", "assert []"),
    "test_kmeans_warns_less_centers_than_unique_points": WORDING,
    "test_kneighbors_regressor_sparse": WORDING,
    "test_nearest_neighbors_validate_params": WORDING,
    "test_wrong_params": WORDING,
    "test_float_precision": ("results are float64", "float32"),
    "test_k_and_radius_neighbors_duplicates": ("ties come in training order", "Not equal"),
    "test_kmeans_relocated_clusters": ("a restart takes one more step", "assert 4 == 3"),
    "test_kmeans_verbose": ("verbose shows progress bars", "assert None"),
    "test_predict_does_not_change_cluster_centers": ("attributes are read-only", "read-only"),
    "test_predict_sparse_ball_kd_tree": ("any algorithm takes any input", "DID NOT RAISE"),
    "test_radius_neighbors_sort_results": ("sorting needs no distances", "DID NOT RAISE"),
    "test_warning_elkan_1_cluster": ("algorithm has no effect", "DID NOT WARN"),
    "test_warning_n_init_precomputed_centers": ("n_init has no effect", "DID NOT WARN"),
}


def pytest_collection_modifyitems(items):
    for item in items:
        # Tests tell by this class whether to pass a number of neighbours or a radius.
        item.module.KNeighborsMixin = NeighborsEstimator


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except (Exception, pytest.fail.Exception) as error:
        reason, message = EXPECTED_FAILURES.get(item.originalname, (None, None))
        if reason and message in str(error):
            pytest.xfail(reason)
        raise
