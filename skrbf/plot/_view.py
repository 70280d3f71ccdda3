"""Decide what a picture's two axes show: columns of the user's table, or a projection."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils import check_array

from .._core.block import Array, Matrix
from .._indexing import take
from .._pipelines import Chain
from .._tables import Schema
from ._inputs import find_columns, ignoring_names, open_table, table_names
from ._projection import PROJECTION, View, project


def make_view(
    chain: Chain,
    X: Any,
    groups: Array,
    *,
    features: Any,
    projection: Any,
    coordinates: Callable[[Any], Any],
    subject: str,
    coordinate_names: list[str] | None = None,
) -> View:
    """Lay out the rows of `X`, whose colours are `groups`.

    `coordinates` maps the model's rows to the space that is worth projecting, which the axes
    call `subject`. The view places rows in the form that the model takes.
    """
    PROJECTION.check("projection", projection)
    if features is not None and projection != "auto":
        raise ValueError("Give features or a projection, not both.")

    def locate(rows: Any) -> Matrix:
        with ignoring_names():
            rows = check_array(coordinates(rows), accept_sparse="csr", dtype=np.float64)
        return sparse.csr_array(rows) if sparse.issparse(rows) else rows

    table, prepared = open_table(X), chain.prepare(X)
    if features is not None:
        columns = _Columns(table, _find_pair(features, table))
        if not columns.are_numbers:
            raise ValueError(f"features must hold numbers, but got {columns.names}.")
        if columns.survive(chain, prepared):
            return columns.view(chain)

        def place_on_nearest(rows: Any) -> Array:
            return columns.points[pairwise_distances_argmin(locate(rows), locate(prepared))]

        return View(columns.points, columns.names, place_on_nearest, is_exact=False)

    if projection == "auto" and table is not None and table.shape[1] <= 2:
        columns = _Columns(table, list(range(table.shape[1])))
        if columns.are_numbers and columns.survive(chain, prepared):
            return columns.view(chain)
    flat = project(locate(prepared), groups, projection, subject, coordinate_names)
    return flat._replace(place=lambda rows: flat.place(locate(rows)))


def _find_pair(features: Any, table: Any) -> list[int]:
    positions = find_columns(features, [] if table is None else table_names(table))
    if len(positions) != 2:
        raise ValueError(f"features must be two columns, but got {features!r}.")
    return positions


class _Columns:
    """One or two columns of a table. A single one is drawn against the rows' order."""

    def __init__(self, table: Any, positions: list[int]) -> None:
        self.positions = positions
        self.are_all = sorted(positions) == list(range(table.shape[1]))
        self.schema, self.cells = Schema.infer(self._take(table))
        self.are_numbers = set(self.schema.kinds) == {"number"}
        names = table_names(table)
        self.names = [*(names[at] for at in positions), "Row"][:2]
        self.points = np.column_stack([self.cells, np.arange(len(self.cells))])[:, :2]

    def _take(self, table: Any) -> Any:
        columns = take(open_table(table), self.positions, axis=1)
        return columns.toarray() if sparse.issparse(columns) else columns

    def _restored(self, chain: Chain, rows: Any) -> Array:
        with ignoring_names():
            return self.schema.read(self._take(chain.restore(rows)))

    def survive(self, chain: Chain, prepared: Any) -> bool:
        """Tell whether undoing the pipeline's steps gives these columns back."""
        try:
            restored = self._restored(chain, prepared)
        except AttributeError, ValueError:  # a step has no inverse, or it fails on these rows
            return False
        tolerance = 1e-3 * np.nanstd(self.cells, axis=0)
        return np.allclose(restored, self.cells, atol=tolerance, equal_nan=True)

    def view(self, chain: Chain) -> View:
        def place(rows: Any) -> Array:
            cells = self._restored(chain, rows)
            return np.column_stack([cells, np.full(len(cells), len(self.cells) / 2)])[:, :2]

        def rows_at(points: Array) -> Array:
            return points[:, np.argsort(self.positions)]

        return View(
            self.points, self.names, place, is_exact=True, rows_at=rows_at if self.are_all else None
        )
