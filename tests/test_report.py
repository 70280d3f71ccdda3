import json

import pytest
from sklearn.model_selection import GridSearchCV

from skrbf import KNNClassifier
from skrbf.report import run_report
from skrbf.report.__main__ import main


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
