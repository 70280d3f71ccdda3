"""Import and compile times: ``python -m benchmarks.startup``. Each runs in a new process."""

import os
import subprocess
import sys
import tempfile

SCRIPT = """
import time
import sklearn.cluster, sklearn.datasets, sklearn.neighbors
X, y = sklearn.datasets.make_blobs(2000, {width}, centers=8, cluster_std=5, random_state=0)
times = [time.perf_counter()]
import skrbf
for _ in range(2):
    times.append(time.perf_counter())
    skrbf.{estimator}.fit(X, y).predict(X)
times.append(time.perf_counter())
print(times[1] - times[0], (times[2] - times[1]) - (times[3] - times[2]))
"""


def main():
    print("| first fit and predict | import | extra, first ever | extra, later processes |")
    print("|---|---|---|---|")
    for estimator, width in (
        ("KNNClassifier()", 3),
        ("KNNClassifier()", 40),
        ("HierKMeans()", 40),
        ("RBFNetClassifier()", 40),
        ("RBFNetClassifier(32)", 40),
        ("RBFNetRegressor()", 40),
    ):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", SCRIPT.format(estimator=estimator, width=width)]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
            cold, warm = (
                [float(word) for word in subprocess.check_output(command, env=environment).split()]
                for _ in range(2)
            )
        print(f"| {estimator}, d={width} | {warm[0]:.2f} s | {cold[1]:.1f} s | {warm[1]:.2f} s |")


if __name__ == "__main__":
    main()
