"""The experiments' results, as data and as text."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

Row = dict[str, Any]

_FORMATS = {"accuracy": ".4f", "sse": ".4f", "iterations": ".1f", "fit_ms": ".2f"}
_HEADINGS = {"accuracy": "accuracy", "sse": "SSE", "iterations": "iterations", "fit_ms": "fit ms"}


def _table(title: str, rows: list[Row]) -> str:
    columns = [["", *(str(row["model"]) for row in rows)]]
    for measure, heading in _HEADINGS.items():
        if measure not in rows[0]:
            continue
        style = _FORMATS[measure]
        ours = [
            "-"
            if row[measure] is None
            else f"{row[measure]:{style}} +/- {row[measure + '_sd']:{style}}"
            for row in rows
        ]
        columns.append([heading, *ours])
        published = [row["published"].get(measure) for row in rows]
        if any(published):
            columns.append(["published", *("" if p is None else f"{p:{style}}" for p in published)])
    widths = [max(map(len, column)) for column in columns]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)]).rstrip()
        for name, *cells in zip(*columns, strict=True)
    ]
    return "\n".join([title, *lines])


@dataclass
class DatasetResults:
    """The results on one of your data sets, in rows like those of a :class:`Report`.

    Attributes
    ----------
    n_train : int
        Number of training rows in each split.
    n_test : int
        Number of test rows.
    n_classes : int
        Number of classes, and of clusters.
    clusterers : list of dict
        Rows with ``accuracy``, ``iterations`` and ``fit_ms``.
    classifiers : list of dict
        Rows with ``accuracy``, ``sse`` and ``fit_ms``.
    """

    n_train: int
    n_test: int
    n_classes: int
    clusterers: list[Row]
    classifiers: list[Row]


@dataclass(repr=False)
class Report:
    """Measured figures beside the published ones. Printing it gives the tables.

    Each row is a dict: ``model``, each measure's mean, its standard deviation under
    ``<measure>_sd``, and the ``published`` figures.

    Attributes
    ----------
    runs : int
        Number of splits and of random starts.
    seed : int
        Their seed.
    iris : list of dict
        Rows with ``accuracy``, ``iterations`` and ``fit_ms``.
    balance_scale : list of dict
        Rows with ``accuracy``, ``sse`` and ``fit_ms``. SSE is None for a model with
        neither raw outputs nor probabilities.
    sonar : list of dict
        Likewise. These three are empty if the bundled sets were left out.
    datasets : dict of str to DatasetResults
        The results on your own data.
    """

    runs: int
    seed: int
    iris: list[Row]
    balance_scale: list[Row]
    sonar: list[Row]
    datasets: dict[str, DatasetResults] = field(default_factory=dict)

    def to_json(self) -> str:
        """Return the results as JSON.

        Returns
        -------
        text : str
            An object with this report's attributes.
        """
        return json.dumps(asdict(self), indent=2)

    def __repr__(self) -> str:
        runs = f"mean +/- standard deviation of {self.runs}"
        tables = [
            (f"Iris, k=3: {runs} runs", self.iris),
            (f"Balance Scale, 500 train and 125 test: {runs} splits", self.balance_scale),
            (f"Sonar, 150 train and 58 test: {runs} splits", self.sonar),
        ]
        for name, own in self.datasets.items():
            sizes = f"{own.n_train} train and {own.n_test} test"
            tables.append((f"{name}, k={own.n_classes}: {runs} runs", own.clusterers))
            tables.append((f"{name}, {sizes}: {runs} splits", own.classifiers))
        return "\n\n".join(_table(title, rows) for title, rows in tables if rows)
