"""Run the study note's examples: ``python -m benchmarks.study_note DATA_FOLDER``."""

import argparse
from pathlib import Path

import numpy as np
from sklearn.datasets import load_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from skrbf import HierKMeans, KNNClassifier


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds report/fourclass_scale and so on")
    folder = parser.parse_args().folder / "report"

    knn = KNNClassifier(3).fit(*load_svmlight_file(folder / "fourclass_scale"))
    queries = [(0.34, 0.32), (0, 0.5)]
    for query, label in zip(queries, knn.predict(queries), strict=True):
        print(f"fourclass, k=3: {query} is {label:+.0f}")

    train, test = (np.load(folder / f"svmguide1_{part}.npz") for part in ("train", "test"))
    model = make_pipeline(MinMaxScaler(), KNNClassifier(3)).fit(train["X"], train["y"])
    print(f"svmguide1, k=3: test accuracy {model.score(test['X'], test['y']):.4f}")

    X = np.load(folder / "kmeans_test.npz")["X"]
    seeded = HierKMeans(4).fit(X).inertia_
    starts = (HierKMeans(4, init="random", n_init=1, random_state=s) for s in range(1000))
    missed = np.mean([start.fit(X).inertia_ > 1.01 * seeded for start in starts])
    print(f"kmeans_test, k=4: inertia {seeded:.4f}; {missed:.0%} of random starts are over 1% off")


if __name__ == "__main__":
    main()
