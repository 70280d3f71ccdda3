"""The networks beside boosted trees, on raw business tables."""

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

from . import data
from .case import case, no_quality

PEERS = ["CatBoost", "LightGBM", "HistGradientBoosting"]
SMALL_ROWS, LARGE_ROWS = 4000, 40_000
LARGE_ABOVE = 9000


def tables():
    """Return each table's name, task and part. Every third one was kept out of development."""
    paths = sorted(data.folder().glob("tables/*/*.csv*"))
    return [
        (
            path.name.partition(".")[0],
            path.parent.name,
            "held out" if at % 3 == 2 else "development",
        )
        for at, path in enumerate(paths)
    ]


def split(name, n_rows):
    """Return X, y, X_test and y_test. The test set is the first third, at most 6,000 rows."""
    path = next(data.folder().glob(f"tables/*/{name}.csv*"))
    X = pd.read_csv(path, low_memory=False).sample(frac=1, random_state=0)
    y, n_test = X.pop("target").to_numpy(), min(len(X) // 3, 6000)
    return X[n_test:][:n_rows], y[n_test:][:n_rows], X[:n_test], y[:n_test]


def set_up(contender, task, X, X_test):
    """Return a contender's default model, and the tables in the form that it needs."""
    kind = "Classifier" if task == "classification" else "Regressor"
    text = list(X.select_dtypes(exclude=["number", "bool"]))
    if contender == "skrbf":
        import skrbf

        return getattr(skrbf, f"RBFNet{kind}")(), X, X_test
    if contender == "CatBoost":
        import catboost

        model = getattr(catboost, f"CatBoost{kind}")
        X, X_test = (part.fillna(dict.fromkeys(text, "missing")) for part in (X, X_test))
        return model(cat_features=text, verbose=False, allow_writing_files=False), X, X_test
    # HistGradientBoosting takes no empty column, and at most 255 levels.
    X = X.dropna(axis=1, how="all")
    X_test, text = X_test[X.columns], [name for name in text if name in X]
    levels = {name: pd.CategoricalDtype(X[name].value_counts().index[:255]) for name in text}
    X, X_test = (
        part.assign(**{n: part[n].where(part[n].isin(levels[n].categories)) for n in text}).astype(
            levels
        )
        for part in (X, X_test)
    )
    if contender == "LightGBM":
        import lightgbm

        return getattr(lightgbm, f"LGBM{kind}")(verbose=-1), X, X_test
    from sklearn import ensemble

    return getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0), X, X_test


def loss(task, truth, predicted):
    """Return the RMSE, or the log loss plus 0.05, so that no almost perfect set decides a mean."""
    if task == "classification":
        return log_loss(truth, predicted) + 0.05
    return root_mean_squared_error(truth, predicted)


def fit_and_predict(name, task, n_rows, contender):
    X, y, X_test, truth = split(name, n_rows)
    model, X, X_test = set_up(contender, task, X, X_test)
    method = "predict_proba" if task == "classification" else "predict"
    return lambda: getattr(model.fit(X, y), method)(X_test), lambda p: loss(task, truth, p)


def coverage(name, contender):
    X, y, X_test, truth = split(name, SMALL_ROWS)
    model = set_up(contender, "regression", X, X_test)[0].fit(X, y)

    def judge(result):
        return [100 * np.mean(np.abs(truth - result[0]) <= 1.645 * result[1])]

    return lambda: model.predict(X_test, return_std=True), judge


def one_row(name, task, contender):
    X, y, X_test, _ = split(name, SMALL_ROWS)
    model, X, X_test = set_up(contender, task, X, X_test)
    model, row = model.fit(X, y), X_test[:1]
    return lambda: model.predict(row), no_quality


def cases():
    for run, n_rows in (("Small run", SMALL_ROWS), ("Large run", LARGE_ROWS)):
        for name, task, part in tables():
            if n_rows == SMALL_ROWS or len(split(name, n_rows)[1]) > LARGE_ABOVE:
                job = fit_and_predict, name, task, n_rows
                yield case(run, name, PEERS, *job, rivals=("CatBoost",), part=part)
    for name, task, _ in tables():
        if task == "regression":
            yield case("Rows inside the 90% interval (%)", name, [], coverage, name)
    for name, task in (("adult", "classification"), ("diamonds", "regression")):
        yield case("One raw row", name, PEERS, one_row, name, task)
