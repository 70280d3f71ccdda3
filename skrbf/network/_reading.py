"""Read raw tables, arrays and sparse matrices as *cells*: numbers or codes, NaN if missing."""

import functools
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._core.block import Array, Matrix
from .._core.inputs import Columns, InputMap
from .._core.source import Source
from .._core.threads import Workers
from .._core.validation import check_weights, is_dask
from .._indexing import take
from .._tables import Schema, as_table


def _is_bulk(X: Any) -> bool:
    """Tell whether `X` comes in a container that only numbers use."""
    return sparse.issparse(X) or is_dask(X) or np.ma.isMaskedArray(X)


class TableMap(InputMap):
    """An input map that takes missing cells, and behind a schema also text and dates."""

    schema: Schema | None  # None for arrays of numbers, which are their own cells

    allows_nan = True

    @classmethod
    def fit_table(
        cls, X: Any, categorical_features: Any, weights: Any, owner: str, workers: Workers
    ) -> tuple[Self, Source]:
        """Return the map for some training rows, and their cells."""
        is_named = not isinstance(categorical_features, str | None)
        if _is_bulk(X) and is_named:
            raise ValueError("categorical_features needs a table in memory, without a mask.")
        if _is_bulk(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "fiub" and not is_named):
            return cls.fit(X, owner, workers, schema=None)
        table = as_table(X)
        columns = Columns.of(table, owner)
        schema, cells = Schema.infer(table, categorical_features)
        weights = check_weights(weights, len(cells))
        if schema.n_levels.any() and weights is not None and not weights.all():
            # Levels that only rows of weight 0 have must not shift the other codes.
            schema = Schema.infer(take(table, weights.nonzero()[0]), categorical_features)[0]
            cells = schema.read(table)
        inputs, source = cls.fit(cells, owner, workers, schema=schema)
        return inputs.replace(columns=columns), source

    def extended(self, X: Any, categorical_features: Any, workers: Workers) -> tuple[Self, Source]:
        """Return the map with the new levels of a batch, and the batch's cells."""
        if not self._needs_schema(X):
            return self, self.source(X, workers)
        assert self.schema is not None
        schema, cells = self.schema.extended(self._table(X), categorical_features)
        return self.replace(schema=schema), self._of_cells.source(cells, workers)

    def cells(self, X: Any, workers: Workers) -> Matrix:
        """Return the cells of rows that fit in memory."""
        if not self._needs_schema(X):
            return self.queries(X, workers)
        assert self.schema is not None
        return self._of_cells.queries(self.schema.read(self._table(X)), workers)

    def restore(self, cells: Matrix) -> Matrix:
        """Return the user's values for some cells."""
        cells = self.to_user(cells)
        is_dense = isinstance(cells, np.ndarray)
        return self.schema.restore(cells) if self.schema and is_dense else cells

    @property
    def is_category(self) -> Array:
        """(n_features,) whether each column's cells are codes."""
        return self.schema.n_levels > 0 if self.schema else np.zeros(self.columns.n_features, bool)

    def _needs_schema(self, X: Any) -> bool:
        if self.schema is None or (self.schema.is_plain and _is_bulk(X)):
            return False
        if _is_bulk(X):
            raise ValueError("This network was fitted on text or dates, so X must be a table.")
        return True

    def _table(self, X: Any) -> Any:
        table = as_table(X)
        self.columns.verify(table)
        return table

    @functools.cached_property
    def unnamed(self) -> Self:
        """This map for tables without the columns' names."""
        return self.replace(columns=self.columns.replace(names=None))

    @functools.cached_property
    def _of_cells(self) -> Self:
        return self.unnamed.replace(schema=None)
