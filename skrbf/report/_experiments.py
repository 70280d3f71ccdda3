"""The report's two experiments."""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from tqdm import tqdm

from .. import HierKMeans, KNNClassifier, RBFNetClassifier
from .._core import parameters as rules
from ..metrics import clustering_accuracy, raw_outputs, sum_squared_error
from ._data import Dataset, bundled_datasets, user_dataset
from ._results import DatasetResults, Report, Row

PLAIN_KMEANS, SEEDED_KMEANS = "plain k-means", "hierarchical-seeded"
PLAIN_NETWORK, RECIPE = "plain RBF network", "report's recipe"

_N_UNITS = 10

_PUBLISHED = {
    "iris": {
        PLAIN_KMEANS: {"accuracy": 0.7992, "fit_ms": 28},
        SEEDED_KMEANS: {"accuracy": 0.8836, "fit_ms": 15},
    },
    "balance_scale": {
        PLAIN_NETWORK: {"accuracy": 0.5762, "sse": 0.5720},
        RECIPE: {"accuracy": 0.8963, "sse": 0.3586},
    },
    "sonar": {
        PLAIN_NETWORK: {"accuracy": 0.5769, "sse": 0.4857},
        RECIPE: {"accuracy": 0.7308, "sse": 0.2921},
    },
}


def _plain_kmeans(n_clusters: int, seed: int) -> HierKMeans:
    return HierKMeans(n_clusters, init="random", n_init=1, tol=0, random_state=seed)


def clusterers(n_clusters: int, seed: int) -> dict[str, Any]:
    return {
        PLAIN_KMEANS: _plain_kmeans(n_clusters, seed),
        SEEDED_KMEANS: HierKMeans(n_clusters, linkage="single", refine=False, tol=0),
        "HierKMeans()": HierKMeans(n_clusters),
        "scikit-learn KMeans()": KMeans(n_clusters, random_state=seed),
    }


def classifiers(scaler: Any, seed: int) -> dict[str, Any]:
    recipe, random_start = RBFNetClassifier.from_report, _plain_kmeans(_N_UNITS, seed)
    return {
        PLAIN_NETWORK: recipe(clusterer=random_start),
        RECIPE: recipe(),
        "plain, no gradient steps": recipe(clusterer=random_start, solver=None),
        "recipe, no gradient steps": recipe(solver=None),
        "RBFNetClassifier()": RBFNetClassifier(),
        "scaled KNNClassifier()": make_pipeline(clone(scaler), KNNClassifier()),
        "scaled SVC()": make_pipeline(clone(scaler), SVC()),
    }


def run_seeds(seed: int, runs: int) -> list[int]:
    return np.random.SeedSequence(seed).generate_state(runs).tolist()


def _fit_ms(model: Any, *data: Any) -> float:
    start = time.perf_counter()
    model.fit(*data)
    return 1000 * (time.perf_counter() - start)


def _cluster(data: Dataset, seed: int) -> dict[str, Row]:
    results = {}
    for name, model in clusterers(data.n_classes, seed).items():
        fit_ms = _fit_ms(model, data.numbers)
        accuracy = clustering_accuracy(data.y, model.labels_)
        results[name] = {"accuracy": accuracy, "iterations": model.n_iter_, "fit_ms": fit_ms}
    return results


def _classify(extra: Mapping[str, Any], data: Dataset, seed: int) -> dict[str, Row]:
    X, y, X_test, y_test = data.split(seed)
    results = {}
    for name, model in (classifiers(data.scaler, seed) | clone(dict(extra))).items():
        fit_ms, sse = _fit_ms(model, X, y), None
        if hasattr(model, "predict_proba"):
            sse = sum_squared_error(y_test, raw_outputs(model, X_test), labels=model.classes_)
        accuracy = np.mean(model.predict(X_test) == y_test)
        results[name] = {"accuracy": accuracy, "sse": sse, "fit_ms": fit_ms}
    return results


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """Hold warnings back until the end, since every run would repeat them."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    for warning in {str(warning.message): warning for warning in caught}.values():
        warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)


def _repeat(
    trial: Callable[[Dataset, int], dict[str, Row]],
    data: Dataset,
    published: Mapping[str, Any],
    *,
    seeds: list[int],
    bar: tqdm,
) -> list[Row]:
    bar.set_description(f"{data.name} (warming up)")
    trial(data, seeds[0])  # compiles the kernels, so that no timed fit does
    bar.set_description(data.name)
    values: dict[str, Any] = defaultdict(lambda: defaultdict(list))
    for seed in seeds:
        for name, measures in trial(data, seed).items():
            for measure, value in measures.items():
                values[name][measure].append(value)
        bar.update()
    rows = []
    for name, measures in values.items():
        row: Row = {"model": name}
        for measure, series in measures.items():
            row[measure] = None if None in series else float(np.mean(series))
            row[f"{measure}_sd"] = None if None in series else float(np.std(series))
        rows.append(row | {"published": dict(published.get(name, {}))})
    return rows


def run_report(
    estimators: Mapping[str, Any] | None = None,
    *,
    datasets: Mapping[str, tuple[Any, Any]] | None = None,
    bundled: bool | str = "auto",
    runs: int = 100,
    seed: int = 0,
    verbose: bool = True,
) -> Report:
    """Compare clusterers and classifiers as :doc:`the report <report>` does.

    Parameters
    ----------
    estimators : dict of str to classifier, default=None
        Your own classifiers, pipelines or searches. Each is cloned for every split, gets the
        rows as they were given, and becomes a row of each table of classifiers.
    datasets : dict of str to (X, y), default=None
        Your own data. `X` is an array, a sparse matrix or a raw table, and `y` holds classes.
        Each set is clustered whole, and classified with a fifth of each class held out.
    bundled : bool or "auto", default="auto"
        Whether to run Iris, Balance Scale and Sonar. "auto" does unless `datasets` are given.
    runs : int, default=100
        Number of random splits, and of random starts of k-means.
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
    (rules.AUTO | rules.BOOLEAN).check("bundled", bundled)
    optional_dict = rules.NONE | rules.instance(Mapping, "a dict")
    optional_dict.check("estimators", estimators)
    optional_dict.check("datasets", datasets)
    extra, seeds = estimators or {}, run_seeds(seed, runs)
    if taken := extra.keys() & classifiers(StandardScaler(), seed).keys():
        raise ValueError(f"estimators cannot reuse the names of built-in rows: {sorted(taken)}.")
    # Every set is checked before the first one takes its time.
    own = [user_dataset(name, pair, _N_UNITS) for name, pair in (datasets or {}).items()]
    is_bundled = not own if bundled == "auto" else bundled
    built_in = bundled_datasets() if is_bundled else {}
    if not (own or built_in):
        raise ValueError("There is nothing to run: give datasets, or leave bundled on.")

    report, classify = Report(int(runs), int(seed), [], [], []), partial(_classify, extra)
    n_trials = (len(built_in) + 2 * len(own)) * runs
    with _each_warning_once(), tqdm(total=n_trials, leave=False, disable=not verbose) as bar:
        repeat = partial(_repeat, seeds=seeds, bar=bar)
        for name, data in built_in.items():
            trial = _cluster if name == "iris" else classify
            setattr(report, name, repeat(trial, data, _PUBLISHED[name]))
        for data in own:
            report.datasets[data.name] = DatasetResults(
                n_train=len(data.y) - data.n_test,
                n_test=data.n_test,
                n_classes=data.n_classes,
                clusterers=repeat(_cluster, data, {}),
                classifiers=repeat(classify, data, {}),
            )
    return report
