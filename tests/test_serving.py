"""A fitted model is one value: safe beside other threads, and closed to half-made edits."""

import copy
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.base import clone
from sklearn.datasets import make_blobs

from skrbf import HierKMeans, KNNClassifier, KNNRegressor, RBFNetClassifier, RBFNetRegressor
from skrbf._core.estimator import FittedAttribute

X, y = make_blobs(600, 4, centers=5, cluster_std=3, random_state=0)
Q = X[:200] + 0.1
every_model = pytest.mark.parametrize(
    "model",
    [KNNClassifier(), KNNRegressor(), HierKMeans(5), RBFNetClassifier(), RBFNetRegressor()],
    ids=repr,
)


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@every_model
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.usefixtures("eager_switching")
def test_predicting_during_a_fit_gives_the_old_answer_or_the_new(model, method):
    # Each batch has other classes, and for `fit` another scale.
    scales = [1.0, 2.0**400] * 3 if method == "fit" else [1.0] * 6
    batches = [(X[at::6] * scale + at, y[at::6] - at) for at, scale in enumerate(scales)]
    model = clone(model).fit(X[:50], y[:50])
    rehearsal, seen, is_done = copy.copy(model), set(), threading.Event()
    right = {model.predict(Q).tobytes()}
    right |= {getattr(rehearsal, method)(*batch).predict(Q).tobytes() for batch in batches}

    def serve():
        while not is_done.is_set():
            seen.add(model.predict(Q).tobytes())

    with ThreadPoolExecutor(1) as pool:
        server = pool.submit(serve)
        try:
            for batch in batches:
                getattr(model, method)(*batch)
        finally:
            is_done.set()
        server.result()
    assert seen
    assert seen <= right


@pytest.mark.parametrize("model", [KNNClassifier(), RBFNetClassifier()], ids=repr)
def test_class_weights_set_after_a_fit_wait_for_the_next(model):
    used, unused = clone(model).fit(X, y), clone(model).fit(X, y)
    expected = used.predict_proba(Q)
    for fitted in (used, unused):
        fitted.set_params(class_weight={0: 50})
        assert_array_equal(reloaded(fitted).predict_proba(Q), expected)
        assert_array_equal(fitted.predict_proba(Q), expected)


@every_model
def test_fitted_attributes_refuse_edits(model):
    model = clone(model).fit(X, y)
    expected = model.predict(Q)
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    assert len(names) >= 6
    for name in filter(lambda name: hasattr(model, name), names):
        assert isinstance(getattr(type(model), name), FittedAttribute)
        if isinstance(value := getattr(model, name), np.ndarray):
            with pytest.raises(ValueError, match="read-only"):
                value[...] = 0
        with pytest.raises((AttributeError, ValueError), match=r"read-only|0 sample"):
            setattr(model, name, np.empty((0, 4)))
    assert_array_equal(model.predict(Q), expected)


def test_results_are_the_callers_own():
    model = HierKMeans(5)
    model.fit_predict(X)[:] = 9
    assert model.labels_.max() == 4
    assert hierarchy.fcluster(model.linkage_matrix_, 3, "maxclust").max() == 3


def test_centres_can_be_replaced():
    model = HierKMeans(5).fit(X)
    distances, centers = model.transform(Q)[:, :3], model.cluster_centers_[:3].copy()
    model.cluster_centers_ = centers
    centers[:] = 0
    for each in (model, reloaded(model)):
        assert each.n_clusters_ == len(each.get_feature_names_out()) == 3
        assert_array_equal(each.predict(Q), distances.argmin(axis=1))
    with pytest.raises(ValueError, match="4 features"):
        model.cluster_centers_ = centers[:, :2]


def test_a_stream_with_another_number_of_clusters():
    assert HierKMeans(5).fit(X).set_params(n_clusters=9).partial_fit(X).n_clusters_ == 9
    with pytest.raises(ValueError, match="n_clusters=9"):
        HierKMeans(5, init="k-means++").fit(X).set_params(n_clusters=9).partial_fit(X)


def test_votes_that_fade_to_nothing_survive_pickling():
    model = KNNClassifier(forgetting_factor=0.01)
    for start in range(0, 3 * 170, 3):
        model.partial_fit(X[start : start + 3], y[start : start + 3])
    assert_equal(reloaded(model).kneighbors(Q), model.kneighbors(Q))
    assert_allclose(reloaded(model).predict_proba(Q), model.predict_proba(Q))


def run(script):
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert not result.stderr
    return result.stdout.strip()


def test_a_model_fitted_on_dask_holds_no_graph(tmp_path):
    rows = np.tile(X, 20)
    model = HierKMeans(5).fit(da.from_array(rows, (250, 80)).map_blocks(lambda chunk: chunk + 0))
    assert model.labels_.chunks == ((250, 250, 100),)
    assert b"dask." not in pickle.dumps(model)
    loaded = skops.io.loads(skops.io.dumps(model), trusted=["skrbf.cluster._estimator.HierKMeans"])
    assert_array_equal(loaded.labels_.compute(), model.predict(rows))
    (tmp_path / "model").write_bytes(pickle.dumps(model))
    script = f"""
import pickle, sys
sys.modules["dask"] = None
print(pickle.load(open({str(tmp_path / "model")!r}, "rb")).labels_.sum())
"""
    assert run(script) == str(model.predict(rows).sum())


@every_model
@pytest.mark.parametrize(
    "form",
    [
        np.ma.masked_array,
        lambda X: np.ma.masked_greater(X, 15),
        sparse.csr_matrix,
        lambda X: X.astype(np.int64) + 2**60,
        lambda X: X.astype(np.int64) << 55,
    ],
    ids=["unmasked", "masked", "sparse", "merged integers", "exact integers"],
)
def test_dask_chunks_give_what_the_same_rows_give_in_memory(model, form):
    def outcome(rows):
        try:
            return np.asarray(clone(model).fit(rows, y[::4]).predict(rows))
        except ValueError as error:
            return str(error).partition("\n")[0]

    rows = form(X[::4])
    expected, actual = outcome(rows), outcome(da.from_array(rows, (60, 4), asarray=False))
    (assert_equal if isinstance(expected, str) else assert_allclose)(actual, expected)


def test_predicting_after_the_main_thread_has_ended():
    script = """
import threading
import numpy as np
from skrbf import KNNClassifier
X = np.random.default_rng(0).random((5000, 20))
model = KNNClassifier(1, n_jobs=2).fit(X, np.arange(5000) % 2)
def serve():
    threading.main_thread().join()
    print(model.predict(X).sum())
threading.Thread(target=serve).start()
"""
    assert run(script) == "2500"
