"""Automatic k on real tables, beside a silhouette sweep and the true number of classes."""

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import scale

from . import data
from .case import case

MAX_ROWS = 3000


def cut_down(X, y):
    rows = np.random.default_rng(0).permutation(len(y))[:MAX_ROWS]
    return X[rows], y[rows]


def standardised(X, y):
    X, y = cut_down(X, y)
    return scale(X), y


def mixed_table(name):
    from skrbf import MixedEncoder

    frame = pd.read_csv(next(data.folder().glob(f"tables/classification/{name}.csv*")))
    return cut_down(MixedEncoder().fit_transform(frame.iloc[:, :-1]), frame["target"].to_numpy())


# The criterion was designed without these.
HELD_OUT = {
    "iris": lambda: standardised(*datasets.load_iris(return_X_y=True)),
    "wine": lambda: standardised(*datasets.load_wine(return_X_y=True)),
    **{
        name: lambda name=name: standardised(*data.load(name))
        for name in ("balance_scale", "sonar", "svmguide1_train", "fourclass", "kmeans_test")
    },
    **{
        name: lambda name=name: cut_down(*data.load(name))
        for name in ("aggregation", "lsun", "engytime", "chainlink", "worms_2")
    },
    **{
        name: lambda name=name: mixed_table(name)
        for name in ("cell_segmentation", "hpc_jobs", "orange_juice", "telco_churn")
    },
}


def silhouette_sweep(X):
    fits = [KMeans(k, random_state=0).fit_predict(X) for k in range(2, 31)]
    return max(fits, key=lambda labels: silhouette_score(X, labels))


def choose(load, contender):
    X, y = load()

    def judge(labels):
        return [adjusted_rand_score(y, labels), len(set(labels))]

    if contender == "sweep":
        job = lambda: silhouette_sweep(X)  # noqa: E731
        job.once = len(X) > 1000
        return job, judge
    from skrbf import HierKMeans

    model = HierKMeans("auto" if contender == "skrbf" else len(set(y)))
    job = lambda: model.fit_predict(X)  # noqa: E731
    job.once = contender != "skrbf"
    return job, judge


def cases():
    peers, rivals = ["sweep", "skrbf, true k"], ("sweep",)
    for name in data.suite_names()[:-3]:
        load = lambda name=name: standardised(*data.load(name))  # noqa: E731
        yield case("Automatic k, development sets", name, peers, choose, load, rivals=rivals)
    for name, load in HELD_OUT.items():
        yield case("Automatic k, other sets", name, peers, choose, load, rivals=rivals)
