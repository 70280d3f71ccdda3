"""How a whole table is read."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._core.record import Record
from .._core.validation import EXACT_INTEGERS
from .column import Column
from .containers import Order, as_table, column_names, few_rows, numeric_array, raw_columns

Cells = NDArray[np.float64]


class Schema(Record):
    """The reading of each column of a table.

    Reading gives *cells*: a C-ordered float64 array of shape (n_rows, n_columns) that holds
    numbers, seconds, ranks or category codes. A missing cell is NaN, an unseen category is
    `UNSEEN`, and nothing is infinite. The cells of a float64 table may be the caller's own
    memory, so never write to them. `order="F"` lets them come in any order, which for a frame
    is the quicker one, by columns.

    No decision depends on the order of the rows or on how often they repeat. Columns are
    taken by position: the caller checks their names.
    """

    columns: tuple[Column, ...]

    @classmethod
    def infer(
        cls, X: Any, categorical_features: Any = "from_dtype", *, order: Order = "C"
    ) -> tuple[Self, Cells]:
        """Return the schema of a training table, and its cells."""
        table = as_table(X)
        columns = tuple(Column(name=name, kind="empty") for name in column_names(table))
        return cls(columns=columns).extended(table, categorical_features, order=order)

    def extended(
        self, X: Any, categorical_features: Any = "from_dtype", *, order: Order = "C"
    ) -> tuple[Self, Cells]:
        """Return the schema after one more batch, and the batch's cells.

        New levels get the next codes. A column that has been empty so far is inferred anew,
        which is all that `categorical_features` is used for.
        """
        table = self._as_table(X)
        is_named = _named_columns(categorical_features, self.names)
        array = None if is_named.any() else numeric_array(table, order)
        if array is not None and (columns := self._of_plain_numbers(array)):
            schema = self if columns == self.columns else self.replace(columns=columns)
            return schema, schema.read(array, order=order)

        cells, extended = np.empty(table.shape, order=order), []
        for index, (column, raw) in enumerate(zip(self.columns, raw_columns(table), strict=True)):
            if column.kind == "empty":
                if categorical_features is None:
                    raw = raw.plain()
                is_category = is_named[index] or (raw.is_categorical and not raw.is_ordered)
                column = Column.infer(column.name, raw, is_category=is_category)
            elif column.kind == "category":
                column = column.extended(raw)
            cells[:, index] = column.read(raw)
            extended.append(column)
        return self.replace(columns=tuple(extended)), self._finite(cells)

    def read(self, X: Any, *, order: Order = "C") -> Cells:
        """Return the cells of a table, or raise a ValueError that names a column and a cell."""
        table = self._as_table(X)
        if self.is_plain and (array := numeric_array(table, order)) is not None:
            return self._finite(np.asarray(array, np.float64, "C" if order == "C" else "K"))
        if (rows := few_rows(table)) is not None:
            values = [list(map(Column.read_cell, self.columns, row, strict=True)) for row in rows]
            return self._finite(np.array(values, np.float64))
        cells = np.empty(table.shape, order=order)
        for index, (column, raw) in enumerate(zip(self.columns, raw_columns(table), strict=True)):
            cells[:, index] = column.read(raw)
        return self._finite(cells)

    def restore(self, cells: Cells) -> NDArray:
        """Undo `read`, into objects unless every column holds numbers."""
        if self.is_plain:
            return cells
        values = np.empty(cells.shape, object)
        for index, column in enumerate(self.columns):
            values[:, index] = column.restore(cells[:, index].tolist())
        return values

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def kinds(self) -> tuple[str, ...]:
        return tuple(column.kind for column in self.columns)

    @cached_property
    def n_levels(self) -> NDArray[np.int64]:
        """The number of codes of each column: 0 unless it is an unordered category."""
        counts = [len(column.levels) * (column.kind == "category") for column in self.columns]
        return np.array(counts, np.int64)

    @cached_property
    def is_plain(self) -> bool:
        """Whether a table of numbers is its own cells."""
        return all(column.kind == "number" and not column.origin for column in self.columns)

    def _as_table(self, X: Any) -> Any:
        table = as_table(X)
        if table.shape[1] != len(self.columns):
            raise ValueError(f"X has {table.shape[1]} columns, expected {len(self.columns)}.")
        return table

    def _of_plain_numbers(self, array: NDArray) -> tuple[Column, ...] | None:
        """Return the columns if all are plain numbers, which two passes over the rows show."""
        if self.is_plain:
            return self.columns
        if set(self.kinds) != {"empty"}:
            return None
        highest, lowest = np.fmax.reduce(array).astype(float), np.fmin.reduce(array, axis=None)
        if not (np.maximum(highest, -float(lowest)) < EXACT_INTEGERS).all():
            return None
        return tuple(column.replace(kind="number") for column in self.columns)

    def _finite(self, cells: Cells) -> Cells:
        is_infinite = np.isinf(cells)
        if is_infinite.any():
            column = self.columns[is_infinite.any(axis=0).argmax()]
            raise ValueError(f"Column {column.name!r} contains infinity.")
        return cells


def _named_columns(categorical_features: Any, names: list[str]) -> NDArray[np.bool_]:
    """Return which columns are named, by a mask, by position or by name."""
    is_named = np.zeros(len(names), bool)
    is_default = isinstance(categorical_features, str) and categorical_features == "from_dtype"
    if is_default or categorical_features is None:
        return is_named
    given = np.asarray(categorical_features)
    if given.ndim == 1 and given.dtype.kind in "OU":
        if unknown := [name for name in map(str, given) if name not in names]:
            raise ValueError(f"categorical_features names {unknown}, which are no columns of X.")
        return np.isin(names, given.astype(str))
    try:
        if given.ndim != 1:
            raise IndexError("it is not a flat list")
        is_named[given if given.size else []] = True
    except IndexError as error:
        raise ValueError(
            'categorical_features must be "from_dtype", None, a boolean mask, or a list of the '
            f"positions or names of columns, but {error}. Got {categorical_features!r}."
        ) from None
    return is_named
