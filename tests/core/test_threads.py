import _thread
import copy
import multiprocessing
import signal
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_info, threadpool_limits

from skrbf import HierKMeans, KNNClassifier, RBFNetClassifier
from skrbf._core.threads import Workers

X, y = make_blobs(20_000, 20, centers=5, cluster_std=9, random_state=0)
every_model = pytest.mark.parametrize(
    "model", [KNNClassifier(), HierKMeans(), RBFNetClassifier(60, max_iter=3)], ids=repr
)


def fit_and_predict(model):
    return clone(model).fit(X, y).predict(X[:2000])


@every_model
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_in_the_parent_and_then_in_a_forked_child(model):
    expected = fit_and_predict(model)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_and_predict, [model]).get(60), expected)


@every_model
def test_from_several_threads_at_once(model):
    expected, shared = fit_and_predict(model), clone(model).fit(X, y)
    blas_threads = [pool["num_threads"] for pool in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        results = [
            *pool.map(fit_and_predict, [model] * 4),
            *pool.map(shared.predict, [X[:2000]] * 4),
        ]
    assert_allclose(results, [expected] * 8)
    assert [pool["num_threads"] for pool in threadpool_info()] == blas_threads


def threads_for_each_n_jobs():
    return Workers().n_threads, Workers(-1).n_threads, Workers(3).n_threads


def test_joblibs_thread_limit_is_honoured():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        script = "__import__('skrbf')._core.threads.Workers().n_threads"
        assert joblib.Parallel(2)([joblib.delayed(eval)(script)]) == [1]


@pytest.mark.parametrize("user_api", [None, "blas", "openmp"])
def test_an_enclosing_limit_is_honoured(user_api):
    with threadpool_limits(1, user_api):
        assert threads_for_each_n_jobs() == (1, 1, 3)


def test_ctrl_c_stops_every_thread(request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    done = []

    def task(item):
        if item == 5:
            _thread.interrupt_main()
        threading.Event().wait(0.005)
        done.append(item)

    with pytest.raises(KeyboardInterrupt):
        Workers(2).map(task, range(2000))
    assert len(done) < 100


@every_model
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_fit_interrupted_at_any_point_changes_nothing(model, method, monkeypatch):
    fresh, fitted = clone(model), clone(model).fit(X[:300], y[:300])
    expected, run, countdown = fitted.predict(X[:300]), Workers.run, [0]

    def run_or_interrupt(*args, **kwargs):
        countdown[0] -= 1
        if countdown[0] == 0:
            raise KeyboardInterrupt
        return run(*args, **kwargs)

    monkeypatch.setattr(Workers, "run", run_or_interrupt)
    for target in (fitted, fresh):
        countdown[0] = 0
        getattr(copy.copy(target), method)(X[300:600], y[300:600] + 3)
        for step in np.unique(np.linspace(1, -countdown[0], 5, dtype=int)):
            countdown[0] = step
            with pytest.raises(KeyboardInterrupt):
                getattr(target, method)(X[300:600], y[300:600] + 3)
    assert_array_equal(fitted.predict(X[:300]), expected)
    with pytest.raises(NotFittedError):
        fresh.predict(X)


@every_model
def test_progress_bars(model, capsys):
    fit_and_predict(model)
    assert capsys.readouterr() == ("", "")
    clone(model).set_params(verbose=True).fit(X, y).predict(X)
    assert "%|" in capsys.readouterr().err


@pytest.mark.parametrize("model", [HierKMeans(), RBFNetClassifier(60, max_iter=3)], ids=repr)
def test_a_mapped_file_is_never_loaded(model, tmp_path):
    rows = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.uint8, (600_000, 100))
    rows[:] = np.random.default_rng(0).integers(4, size=rows.shape, dtype=np.uint8)
    labels = np.arange(len(rows)) % 8
    rows[:, 0] = 30 * labels
    tracemalloc.start()
    clone(model).fit(rows, labels).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.size * 4  # the size of a float32 copy
