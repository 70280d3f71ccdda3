"""Large data, streams and Dask."""

import functools
import tempfile
import tracemalloc

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from skrbf import HierKMeans, RBFNetClassifier

from . import data
from .case import case


def rows(n_rows):
    X, y = data.blobs(n_rows, 16, 64, spread=4)
    return X.astype(np.float32), y % 8


def make(estimator):
    return HierKMeans(64) if estimator == "HierKMeans" else RBFNetClassifier()


def quality(model, X, y):
    if isinstance(model, HierKMeans):
        return f"inertia {model.inertia_:.6g}"
    return f"{100 * model.score(X, y):.2f}%"


def held_out(n_rows):
    X, y = rows(n_rows + 50_000)
    return X[:n_rows], y[:n_rows], (X[n_rows:], y[n_rows:])


def in_memory(estimator, n_rows, contender):
    X, y, test = held_out(n_rows)
    return lambda: make(estimator).fit(X, y), lambda model: quality(model, *test)


def mapped(estimator, contender):
    X, y, test = held_out(10_000_000)
    file = tempfile.TemporaryFile()  # noqa: SIM115
    X.tofile(file)
    X = np.memmap(file, X.dtype, "r", shape=X.shape)

    def job():
        tracemalloc.start()
        model = make(estimator).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return model, peak

    return job, lambda r: f"{quality(r[0], *test)}, {r[1] / 1e6:.0f} MB allocated"


@functools.cache
def cluster():
    from distributed import Client

    return Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def distributed(estimator, n_rows, contender):
    if contender == "in memory":
        return in_memory(estimator, n_rows, contender)
    import dask.array as da
    from distributed import wait

    X, y, test = held_out(n_rows)
    X, y = cluster().persist([da.from_array(X, (n_rows // 4, -1)), da.from_array(y, n_rows // 4)])
    wait([X, y])
    make(estimator).fit(X[:: n_rows // 20_000], y[:: n_rows // 20_000])  # loads the kernels
    return lambda: make(estimator).fit(X, y), lambda model: quality(model, *test)


def feed(model, batches):
    for batch in batches:
        model.partial_fit(*batch)
    return model


def sorted_stream(contender):
    X, y = data.load("birch1")
    batches = [(part,) for part in np.array_split(X[y.argsort(kind="stable")], 100)]
    job = {
        "skrbf": lambda: feed(HierKMeans(100), batches),
        "one fit": lambda: HierKMeans(100).fit(X),
        "MiniBatchKMeans": lambda: feed(MiniBatchKMeans(100, random_state=0), batches),
    }[contender]
    return job, lambda model: f"inertia {-model.score(X):.5g}"


def letter_stream(memory, contender):
    X, y, *test = data.split("letter")
    batches = list(zip(np.split(X, 16), np.split(y, 16), strict=True))

    def job():
        model = RBFNetClassifier(1000, stream_memory=memory)
        return feed(model, batches) if contender == "skrbf" else model.fit(X, y)

    return job, lambda model: quality(model, *test)


def cases():
    for n_rows in (50_000, 500_000, 5_000_000):
        yield case("Growth", f"HierKMeans, {n_rows:,} x 16", [], in_memory, "HierKMeans", n_rows)
    for name in ("HierKMeans", "RBFNetClassifier"):
        yield case("Memory-mapped file", f"{name}, 10,000,000 x 16", [], mapped, name)
    for name, n_rows in (("HierKMeans", 5_000_000), ("RBFNetClassifier", 1_000_000)):
        group = "Dask, two worker processes"
        yield case(group, f"{name}, {n_rows:,} x 16", ["in memory"], distributed, name, n_rows)
    peers = ["one fit", "MiniBatchKMeans"]
    yield case("Streams", "birch1, 100 batches sorted by cluster", peers, sorted_stream)
    for memory in (20_000, 8000):
        name = f"letter, 16 batches, 1,000 units, {memory:,} rows kept"
        yield case("Streams", name, ["one fit"], letter_stream, memory)
