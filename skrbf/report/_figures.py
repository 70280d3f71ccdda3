"""The report's figures, drawn for the first of its runs."""

from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import load_iris

from ..plot import ClusterDisplay, LossCurveDisplay
from . import _experiments as experiments
from ._data import bundled_datasets


def draw_figures(folder: Path, seed: int) -> None:
    seed, iris = experiments.run_seeds(seed, 1)[0], load_iris()
    figure = Figure((10, 4), layout="constrained")
    names = experiments.PLAIN_KMEANS, experiments.SEEDED_KMEANS
    for ax, name in zip(figure.subplots(1, 2), names, strict=True):
        model = experiments.clusterers(3, seed)[name].fit(iris.data)
        ClusterDisplay.from_estimator(model, iris.data, features=(2, 3), ax=ax)
        ax.set(title=f"Iris: {name}", xlabel=iris.feature_names[2], ylabel=iris.feature_names[3])
    figure.savefig(folder / "iris_clusters.png")

    bundled = bundled_datasets()
    for data in (bundled["balance_scale"], bundled["sonar"]):
        figure = Figure((5, 3.6), layout="constrained")
        ax = figure.subplots()
        for name in (experiments.PLAIN_NETWORK, experiments.RECIPE):
            model = experiments.classifiers(data.scaler, seed)[name].fit(*data.split(seed)[:2])
            LossCurveDisplay.from_estimator(model, name=name, ax=ax)
        ax.set(title=data.name.replace("_", " ").title(), ylabel="Training SSE")
        figure.savefig(folder / f"{data.name}_error.png")
