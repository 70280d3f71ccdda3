"""The report's two experiments."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from tqdm import tqdm

from .. import HierKMeans, KNNClassifier, RBFNetClassifier
from .._core import parameters as rules
from .._core.block import Array
from ..datasets import load_balance_scale, load_sonar
from ..metrics import clustering_accuracy, raw_outputs, sum_squared_error
from ._results import Report, Row

PLAIN_KMEANS, SEEDED_KMEANS = "plain k-means", "hierarchical-seeded"
PLAIN_NETWORK, RECIPE = "plain RBF network", "report's recipe"

SPLITS = {"balance_scale": (load_balance_scale, 500), "sonar": (load_sonar, 150)}

_PUBLISHED = {
    ("iris", PLAIN_KMEANS): {"accuracy": 0.7992, "fit_ms": 28},
    ("iris", SEEDED_KMEANS): {"accuracy": 0.8836, "fit_ms": 15},
    ("balance_scale", PLAIN_NETWORK): {"accuracy": 0.5762, "sse": 0.5720},
    ("balance_scale", RECIPE): {"accuracy": 0.8963, "sse": 0.3586},
    ("sonar", PLAIN_NETWORK): {"accuracy": 0.5769, "sse": 0.4857},
    ("sonar", RECIPE): {"accuracy": 0.7308, "sse": 0.2921},
}


def _plain_kmeans(n_clusters: int, seed: int) -> HierKMeans:
    return HierKMeans(n_clusters, init="random", n_init=1, tol=0, random_state=seed)


def clusterers(seed: int) -> dict[str, Any]:
    return {
        PLAIN_KMEANS: _plain_kmeans(3, seed),
        SEEDED_KMEANS: HierKMeans(3, linkage="single", refine=False, tol=0),
        "HierKMeans()": HierKMeans(3),
        "scikit-learn KMeans()": KMeans(3, random_state=seed),
    }


def classifiers(seed: int) -> dict[str, Any]:
    recipe, random_start = RBFNetClassifier.from_report, _plain_kmeans(10, seed)
    return {
        PLAIN_NETWORK: recipe(clusterer=random_start),
        RECIPE: recipe(),
        "plain, no gradient steps": recipe(clusterer=random_start, solver=None),
        "recipe, no gradient steps": recipe(solver=None),
        "RBFNetClassifier()": RBFNetClassifier(),
        "scaled KNNClassifier()": make_pipeline(StandardScaler(), KNNClassifier()),
        "scaled SVC()": make_pipeline(StandardScaler(), SVC()),
    }


def run_seeds(seed: int, runs: int) -> list[int]:
    return np.random.SeedSequence(seed).generate_state(runs).tolist()


def split(name: str, seed: int) -> tuple[Array, Array, Array, Array]:
    """Return training rows and labels, then test rows and labels."""
    load, n_train = SPLITS[name]
    X, y = load(return_X_y=True)
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [n_train])
    return X[train], y[train], X[test], y[test]


def _fit_ms(model: Any, *data: Array) -> float:
    start = time.perf_counter()
    model.fit(*data)
    return 1000 * (time.perf_counter() - start)


def _cluster_iris(seed: int) -> dict[str, Row]:
    X, y = load_iris(return_X_y=True)
    results = {}
    for name, model in clusterers(seed).items():
        fit_ms = _fit_ms(model, X)
        accuracy = clustering_accuracy(y, model.labels_)
        results[name] = {"accuracy": accuracy, "iterations": model.n_iter_, "fit_ms": fit_ms}
    return results


def _classify(data: str, seed: int, extra: Mapping[str, Any]) -> dict[str, Row]:
    X, y, X_test, y_test = split(data, seed)
    results = {}
    for name, model in (classifiers(seed) | clone(dict(extra))).items():
        fit_ms, sse = _fit_ms(model, X, y), None
        if hasattr(model, "predict_proba"):
            sse = sum_squared_error(y_test, raw_outputs(model, X_test), labels=model.classes_)
        accuracy = np.mean(model.predict(X_test) == y_test)
        results[name] = {"accuracy": accuracy, "sse": sse, "fit_ms": fit_ms}
    return results


def _repeat(
    data: str, trial: Callable[[int], dict[str, Row]], seeds: list[int], bar: tqdm
) -> list[Row]:
    bar.set_description(f"{data} (warming up)")
    trial(seeds[0])  # compiles the kernels, so that no timed fit does
    bar.set_description(data)
    values: dict[str, Any] = defaultdict(lambda: defaultdict(list))
    for seed in seeds:
        for name, measures in trial(seed).items():
            for measure, value in measures.items():
                values[name][measure].append(value)
        bar.update()
    rows = []
    for name, measures in values.items():
        row: Row = {"model": name}
        for measure, series in measures.items():
            row[measure] = None if None in series else float(np.mean(series))
            row[f"{measure}_sd"] = None if None in series else float(np.std(series))
        rows.append(row | {"published": dict(_PUBLISHED.get((data, name), {}))})
    return rows


def run_report(
    estimators: Mapping[str, Any] | None = None,
    *,
    runs: int = 100,
    seed: int = 0,
    verbose: bool = True,
) -> Report:
    """Run the report's experiments on Iris, Balance Scale and Sonar.

    Parameters
    ----------
    estimators : dict of str to classifier, default=None
        Your own classifiers, pipelines or searches. Each is cloned for every split, and
        becomes a row of the Balance Scale and Sonar tables.
    runs : int, default=100
        Number of random splits, and of random starts on Iris.
    seed : int, default=0
        Seeds the splits and the starts.
    verbose : bool, default=True
        Show a progress bar.

    Returns
    -------
    report : Report
        The results. Print it for the tables.
    """
    rules.integer(1).check("runs", runs)
    rules.integer(0).check("seed", seed)
    (rules.NONE | rules.instance(Mapping, "a dict")).check("estimators", estimators)
    extra, seeds = estimators or {}, run_seeds(seed, runs)
    if taken := extra.keys() & classifiers(seed).keys():
        raise ValueError(f"estimators cannot reuse the names of built-in rows: {sorted(taken)}.")
    with tqdm(total=3 * runs, leave=False, disable=not verbose) as bar:
        return Report(
            int(runs),
            int(seed),
            _repeat("iris", _cluster_iris, seeds, bar),
            _repeat("balance_scale", lambda s: _classify("balance_scale", s, extra), seeds, bar),
            _repeat("sonar", lambda s: _classify("sonar", s, extra), seeds, bar),
        )
