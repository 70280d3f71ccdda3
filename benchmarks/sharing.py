"""Time each estimator alone, and in two processes at once: ``python -m benchmarks.sharing``."""

import multiprocessing
import time
from statistics import median

import skrbf

from . import data

JOBS = {
    "KNNClassifier": (20_000, 20),
    "HierKMeans": (100_000, 20),
    "RBFNetClassifier": (2000, 10),
    "RBFNetRegressor": (2000, 10),
}
REPEATS = 7


def work(name, barrier, results):
    X, y = data.normal(*JOBS[name])
    model, times = getattr(skrbf, name)(), []
    for _ in range(REPEATS + 1):  # the first run loads the kernels
        barrier.wait()
        start = time.perf_counter()
        model.fit(X, y).predict(X)
        times.append(time.perf_counter() - start)
    results.put(median(times[1:]))


def slowest(name, n_processes):
    context = multiprocessing.get_context("spawn")
    barrier, results = context.Barrier(n_processes), context.Queue()
    processes = [
        context.Process(target=work, args=(name, barrier, results)) for _ in range(n_processes)
    ]
    for process in processes:
        process.start()
    return max(results.get() for _ in processes)


if __name__ == "__main__":
    print("| fit and predict | alone | two at once | ratio |\n|---|---|---|---|")
    for name, (n_rows, width) in JOBS.items():
        alone, shared = slowest(name, 1), slowest(name, 2)
        times = f"{alone:.3f} s | {shared:.3f} s | {shared / alone:.2f}"
        print(f"| `{name}`, {n_rows:,} x {width} | {times} |")
