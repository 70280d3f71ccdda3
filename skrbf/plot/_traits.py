"""Compare groups of rows with the whole table.

A *trait* is something with a mean: a column of numbers or dates, or whether a cell holds a
certain category or is missing.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._core.block import Array, Matrix, dense
from .._tables import Column, Schema
from ._inputs import one_hot

_DATE_FORMATS = {"date": "%Y-%m-%d", "time": "%H:%M"}
_PLAIN_NUMBERS = Column(name="", kind="number")


class Traits(NamedTuple):
    names: list[str]
    columns: list[Column | None]  # how each is read, or None for a share of the rows
    means: Array  # (n_traits, n_groups + 1), the last for the whole table
    deviations: Array  # (n_traits,) standard deviations in the whole table

    @property
    def contrasts(self) -> Array:
        """(n_traits, n_groups + 1) standard deviations from the whole table's mean, or 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            contrasts = (self.means - self.means[:, -1:]) / self.deviations[:, None]
        return np.nan_to_num(contrasts, posinf=0, neginf=0)

    def spell(self, trait: int) -> list[str]:
        """Write a trait's means in the table's own terms."""
        means, column = self.means[trait], self.columns[trait]
        if column is None:
            return [f"{share:.0%}" for share in means]
        # Two digits of the differences between the groups, but no rounding noise.
        spread = max(np.nanmax(means) - np.nanmin(means), 1e-4 * abs(means[-1])) or 1
        n_decimals = max(1 - int(np.floor(np.log10(spread))), 0)
        return ["-" if np.isnan(mean) else _spell(column, mean, n_decimals) for mean in means]


def measure_traits(
    table: Any, names: list[str], positions: list[int], categorical_features: Any, groups: Array
) -> Traits:
    """Return the traits of some columns. `groups` numbers the rows' groups from 0."""
    members = one_hot(groups, groups.max() + 1).T
    members = sparse.vstack([members, np.ones((1, len(groups)))], "csr")
    if sparse.issparse(table):
        moments = _moments(table[:, positions].astype(float), members)
        column = None if table.dtype == bool else _PLAIN_NUMBERS
        return Traits([names[at] for at in positions], [column] * len(positions), *moments)

    schema, cells = Schema.infer(table, categorical_features)
    parts = [
        part
        for at in positions
        for part in _column_traits(names[at], schema.columns[at], cells[:, at], members)
    ]
    return Traits(
        [name for part in parts for name in part.names],
        [column for part in parts for column in part.columns],
        np.concatenate([part.means for part in parts]),
        np.concatenate([part.deviations for part in parts]),
    )


def most_telling(contrasts: Array, n_traits: int) -> Array:
    """Let the groups take turns to pick their most unusual trait, and sort the picks by group."""
    # Traits that repeat or mirror an earlier one, like "yes" beside "no", would waste turns.
    first_nonzero = contrasts[np.arange(len(contrasts)), (contrasts != 0).argmax(axis=1)]
    patterns = (contrasts * np.sign(first_nonzero)[:, None]).round(9)
    distinct = np.sort(np.unique(patterns, axis=0, return_index=True)[1])
    turns = distinct[np.argsort(-np.abs(contrasts[distinct]), axis=0, kind="stable")[:n_traits]]
    picks = np.array(list(dict.fromkeys(turns.ravel()))[:n_traits])
    return picks[np.argsort(np.abs(contrasts[picks]).argmax(axis=1), kind="stable")]


def _column_traits(name: str, column: Column, cells: Array, members: Matrix) -> Iterator[Traits]:
    is_known = ~np.isnan(cells)
    if column.levels:
        # Backwards, so that "Yes" and True come before the "No" and False that mirror them.
        names = [f"{name} = {level}" for level in column.levels[::-1]]
        flags = one_hot(len(names) - 1 - cells, len(names))
        yield Traits(names, [None] * len(names), *_moments(flags, members))
    elif is_known.any():
        # Centred, so that dates and other large values keep their variance.
        offset = np.median(cells[is_known])
        means, deviations = _moments(cells[is_known, None] - offset, members[:, is_known])
        is_flag = not (column.unit or column.origin) and np.isin(cells[is_known], (0, 1)).all()
        yield Traits([name], [None if is_flag else column], means + offset, deviations)
    if not is_known.all():
        moments = _moments(1.0 - is_known[:, None], members)
        yield Traits([f"{name} is missing"], [None], *moments)


def _moments(values: Matrix, members: Matrix) -> tuple[Array, Array]:
    """Return each column's mean in each set of members, and its deviation in all the rows."""
    with np.errstate(invalid="ignore"):  # a group may have no known cell
        means = dense(members @ values).T / members.sum(axis=1)
    variances = (values * values).mean(axis=0) - means[:, -1] ** 2
    return means, np.sqrt(variances.clip(0))


def _spell(column: Column, cell: float, n_decimals: int) -> str:
    if column.kind != "number":
        (time,) = column.restore([round(cell)])
        return format(time, _DATE_FORMATS.get(column.kind, ""))
    number, unit = f"{column.origin + cell:z,.{n_decimals}f}", column.unit
    if unit.isalpha():
        return f"{number} {unit}"
    return number + unit if unit == "%" else unit + number
