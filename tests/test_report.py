import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV

from skrbf import KNNClassifier, RBFNetClassifier
from skrbf.report import run_report
from skrbf.report.__main__ import main

X, y = make_blobs(60, centers=3, cluster_std=0.3, random_state=1)
RAW = pd.DataFrame(
    {
        "spent": [f"${abs(value):.2f}" for value in X[:, 0]],
        "plan": np.array(["duo", "family", "solo"])[y],
        "age": np.where(np.arange(60) % 20, X[:, 1], np.nan),
    }
)


def accuracies(rows):
    return {row["model"]: row["accuracy"] for row in rows}


def test_the_published_figures_are_reached():
    search = GridSearchCV(KNNClassifier(), {"n_neighbors": [1, 15]})
    report = run_report({"my search": search}, runs=20, verbose=False)
    assert accuracies(report.iris)["hierarchical-seeded"] >= 0.8836
    for rows, published in ((report.balance_scale, 0.8963), (report.sonar, 0.7308)):
        assert accuracies(rows)["report's recipe"] > published - 0.02
        assert accuracies(rows)["RBFNetClassifier()"] > published + 0.05
        assert 0 < rows[-1]["sse"] < 0.5
    assert str(report).count("my search") == 2
    assert "0.3586" in str(report)
    assert not hasattr(search, "best_params_")


def test_the_command(tmp_path, capsys):
    def run(*options):
        main(["--runs", "2", "--json", *options])
        return accuracies(json.loads(capsys.readouterr().out)["sonar"])

    assert run("--plot", str(tmp_path / "new")) == run() != run("--seed", "1")
    assert len(list((tmp_path / "new").glob("*.png"))) == 3
    with pytest.raises(SystemExit):
        main(["--runs", "0"])


@pytest.mark.parametrize(
    "rows",
    [X, sparse.coo_matrix(X), RAW, pl.from_pandas(RAW), pa.table(RAW), RAW.values.tolist()],
    ids=["array", "sparse", "pandas", "polars", "arrow", "list"],
)
def test_a_users_data_replaces_the_bundled_sets(rows):
    labels = pd.Series(["a", "b", "c"])[y]  # its index is not the rows' order
    extra = {"small": RBFNetClassifier(3)}
    report = run_report(extra, datasets={"mine": (rows, labels)}, runs=1, verbose=False)
    mine = report.datasets["mine"]
    assert (mine.n_train, mine.n_test, mine.n_classes) == (48, 12, 3)
    assert accuracies(mine.clusterers)["HierKMeans()"] == 1
    assert min(accuracies(mine.classifiers).values()) > 0.9
    assert mine.classifiers[-1]["model"] == "small"
    assert not report.iris
    assert "published" not in str(report)


def test_a_users_data_beside_the_bundled_sets():
    names = ["iris", "../{0} $a_$ 100%"]
    report = run_report(datasets=dict.fromkeys(names, (X, y)), bundled=True, runs=1)
    assert list(json.loads(report.to_json())["datasets"]) == names
    assert f"{names[1]}, 48 train and 12 test" in str(report)
    assert report.iris[0]["published"]
    assert not report.datasets["iris"].clusterers[0]["published"]


def test_runs_do_not_repeat_a_warning():
    with pytest.warns(UserWarning, match="carry nothing") as caught:
        run_report(datasets={"mine": (RAW.assign(same=1), y)}, runs=2, verbose=False)
    assert sum("carry nothing" in str(each.message) for each in caught) == 2  # at reading, and once


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"datasets": {"mine": X}}, "pairs"),
        ({"datasets": {"mine": (X, y[1:])}}, "'mine' needs rows and their classes"),
        ({"datasets": {"mine": (X, X[:, 0])}}, "'mine' needs rows and their classes"),
        ({"datasets": {"mine": (X, 0 * y)}}, "'mine' needs two classes"),
        ({"datasets": {"mine": (X[:9], y[:9])}}, "It has 9 rows"),
        ({"datasets": (X, y)}, "datasets must be"),
        ({"bundled": False}, "nothing to run"),
    ],
)
def test_unusable_data_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        run_report(**options)
