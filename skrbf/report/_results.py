"""The report's results, as data and as text."""

import json
from dataclasses import asdict, dataclass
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
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in zip(*columns, strict=True)
    ]
    return "\n".join([title, *lines])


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
        Likewise.
    """

    runs: int
    seed: int
    iris: list[Row]
    balance_scale: list[Row]
    sonar: list[Row]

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
        return "\n\n".join(
            [
                _table(f"Iris, k=3: {runs} runs", self.iris),
                _table(f"Balance Scale, 500 train and 125 test: {runs} splits", self.balance_scale),
                _table(f"Sonar, 150 train and 58 test: {runs} splits", self.sonar),
            ]
        )
