import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from sklearn.datasets import make_blobs
from threadpoolctl import threadpool_info, threadpool_limits

from skrbf import HierKMeans, KNNClassifier, RBFNetClassifier
from skrbf._core import threads
from skrbf._core.limits import serial_blas, thread_limit

X, y = make_blobs(1500, 10, centers=5, cluster_std=9, random_state=0)


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def in_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.fixture(autouse=True)
def two_blas_threads():
    with threadpool_limits(2):
        yield


@pytest.mark.parametrize(
    "model", [KNNClassifier(), HierKMeans("auto"), RBFNetClassifier()], ids=repr
)
def test_a_call_inside_a_limit_uses_one_thread(model, monkeypatch):
    monkeypatch.setattr(threads, "_pool", None)
    with threadpool_limits(1):
        model.fit(X, y).predict(X.repeat(5, axis=0))
        assert blas_threads() == {1}
    assert blas_threads() == {2}


def test_blas_stays_serial_until_its_last_user_leaves():
    first, second = serial_blas(), serial_blas()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert (blas_threads(), thread_limit()) == ({1}, 2)
    second.__exit__(None, None, None)
    assert blas_threads() == {2}


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_not_inherit_our_limit():
    with serial_blas(), multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(eval, ["__import__('skrbf')._core.limits.thread_limit()"]) == 2


class TestOutsideAnyLimit:
    @pytest.fixture(autouse=True)
    def two_blas_threads(self):
        """Do nothing: an open context would own OpenBLAS."""

    def test_limits_still_work_in_other_threads(self):
        def limited():
            with threadpool_limits(1):
                return blas_threads()

        before = blas_threads()
        RBFNetClassifier().fit(X[:200], y[:200])
        assert (in_another_thread(limited), limited(), blas_threads()) == ({1}, {1}, before)
