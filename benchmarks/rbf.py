"""The RBF networks beside support vector machines, tuned and untuned."""

import functools
import time

import numpy as np
from sklearn import datasets
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from . import data
from .case import case, no_quality


@functools.cache
def start_search_workers():
    """Keep the seconds that joblib's processes take to start out of a peer's first case."""
    GridSearchCV(SVC(), {"C": [1, 10]}, n_jobs=2).fit(*datasets.load_iris(return_X_y=True))


def tuned(machine, n_features):
    start_search_workers()
    gammas = np.array([0.1, 0.3, 1, 3, 10]) / n_features
    grid = {"C": [0.1, 1, 10, 100], "gamma": gammas}
    return make_pipeline(StandardScaler(), GridSearchCV(machine, grid, cv=3, n_jobs=2))


def classifier(name, n_features):
    if name.startswith("skrbf"):
        from skrbf import RBFNetClassifier

        return RBFNetClassifier(32 if name == "skrbf, 32 units" else "auto")
    if name == "tuned SVC":
        return tuned(SVC(), n_features)
    return make_pipeline(StandardScaler(), SVC())


def calibrated(model, X, y):
    if hasattr(model, "predict_proba"):
        return model
    best = make_pipeline(StandardScaler(), clone(model[-1].best_estimator_))
    folds = list(StratifiedKFold(3).split(X, y))  # a plain number refuses rare classes
    return CalibratedClassifierCV(best, cv=folds).fit(X, y)


def fit_folds(make, X, y, splitter):
    """Return a job that fits each fold, giving each model with its two sets of rows."""
    folds = list(splitter.split(X, y))
    make()  # starts a search's workers before the clock
    return lambda: [(make().fit(X[train], y[train]), train, test) for train, test in folds]


def tabular(name, contender):
    X, y = data.suite_set(name)

    def judge(fits):
        accuracy = np.mean([model.score(X[test], y[test]) for model, _, test in fits])
        losses = []
        for model, train, test in fits:
            model = calibrated(model, X[train], y[train])
            test = test[np.isin(y[test], model.classes_)]
            losses.append(log_loss(y[test], model.predict_proba(X[test]), labels=model.classes_))
        return [100 * accuracy, np.mean(losses)]

    return fit_folds(lambda: classifier(contender, X.shape[1]), X, y, StratifiedKFold(3)), judge


def regression(load, contender):
    X, y = load()

    def make():
        if contender == "skrbf":
            from skrbf import RBFNetRegressor

            return RBFNetRegressor()
        return TransformedTargetRegressor(tuned(SVR(), X.shape[1]), transformer=StandardScaler())

    def judge(fits):
        return [np.mean([model.score(X[test], y[test]) for model, _, test in fits])]

    return fit_folds(make, X, y, KFold(3)), judge


def larger(name, contender):
    """Time the fit; the judge times one prediction of the test rows."""
    X, y, Q, truth = data.split(name)
    model = classifier(contender, 0) if contender == "skrbf" else SVC(C=10, cache_size=4000)
    if contender != "skrbf" and name == "letter":
        model = make_pipeline(StandardScaler(), model.set_params(gamma=0.2))

    def judge(model):
        start = time.perf_counter()
        accuracy = model.score(Q, truth)
        return f"{100 * accuracy:.2f}%, predicts in {time.perf_counter() - start:.3g} s"

    return lambda: model.fit(X, y), judge


def one_row(contender):
    X, y = datasets.load_wine(return_X_y=True)
    model = classifier("skrbf, 32 units" if contender == "skrbf" else contender, 0).fit(X, y)
    return lambda: model.predict(X[:1]), no_quality


def cases():
    group, peers = ("Tabular suite: 3 fits (accuracy, log loss)", ["skrbf, 32 units", "tuned SVC"])
    for name in data.suite_names():
        yield case(group, name, peers, tabular, name, rivals=("tuned SVC",))
    for name, load in {
        "diabetes": lambda: datasets.load_diabetes(return_X_y=True),
        "Friedman 1": lambda: datasets.make_friedman1(2000, noise=1, random_state=0),
        "Friedman 2": lambda: datasets.make_friedman2(2000, noise=125, random_state=0),
        "Friedman 3": lambda: datasets.make_friedman3(2000, noise=0.1, random_state=0),
        "red wine": lambda: data.suite_set("wine_quality_red"),
        "white wine": lambda: data.suite_set("wine_quality_white"),
    }.items():
        yield case("Regression: 3 fits (R²)", name, ["tuned SVR"], regression, load)
    for name in ("letter", "fashion"):
        yield case("Larger data: one fit", name, ["SVC(C=10)"], larger, name)
    yield case("Prediction", "one row, 32 units", ["scaled SVC"], one_row)
