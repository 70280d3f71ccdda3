"""Cosine distance, as half the squared distance between rows of length 1."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.block import Array, Block, Matrix, as_matrix, as_table
from .._core.cost import pass_ns
from .._core.source import Source, is_mapped
from .._core.threads import SERIAL, Workers
from .._kernels.sphere import normalize_rows
from ._records import Groups


def unit_rows(block: Block, workers: Workers) -> Block:
    """Return the rows at length 1. Rows of zeros have no direction, and lose their weight.

    Values are rounded to float32. That halves the copy, and hides the last bits by which a row
    differs from its multiples, so that they all get one hash.
    """
    X, table = block.X, block.table
    values = np.empty(len(table.doubles) + len(table.singles), np.float32)
    weights = block.weights.copy()
    workers.run(
        lambda start, stop: normalize_rows(table, start, stop, values, weights),
        table.n_rows,
        pass_ns(table, 3),
    )
    if isinstance(X, np.ndarray):
        rows = values.reshape(X.shape)
    else:
        rows = as_matrix(type(X)((values.astype(float), X.indices, X.indptr), X.shape))
    return block._replace(X=rows, table=as_table(rows), weights=weights)


def _on_unit_rows[T](function: Callable[..., T], block: Block, *args: Any) -> T:
    return function(unit_rows(block, SERIAL), *args)


class _UnitSource(Source):
    """Rows that are not held in memory, brought to length 1 whenever they are read."""

    def __init__(self, rows: Source) -> None:
        self.rows, self.X, self.is_local = rows, rows.X, rows.is_local
        self.n_rows, self.n_features, self.weights = rows.n_rows, rows.n_features, rows.weights

    def replace(self, **changes: Any) -> Source:
        return _UnitSource(self.rows.replace(**changes))

    def keep_screen(self, workers: Workers) -> None:
        """Keep nothing, as the blocks do not last."""

    def map(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return self.rows.map(functools.partial(_on_unit_rows, function), *args)

    def advance(
        self, function: Callable[..., Any], states: Any, *args: Any
    ) -> tuple[Any, list[Any]]:
        return self.rows.advance(functools.partial(_on_unit_rows, function), states, *args)

    def join_states(self, states: Any) -> Array:
        return self.rows.join_states(states)


def unit_source(source: Source, workers: Workers) -> Source:
    """Return the rows of a source as `unit_rows` makes them."""
    if not source.is_local or is_mapped(source.X):
        return _UnitSource(source)
    block = unit_rows(Block.of(as_matrix(source.X), source.weights), workers)
    return Source(block.X, weights=block.weights)


def lengths(points: Matrix) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", points, points))


def directions(points: Array) -> Array:
    """Return points of moderate length at length 1. For zeros, one direction is as good as any."""
    sizes = lengths(points)
    result = points / np.where(sizes > 0, sizes, 1)[:, None]
    result[sizes == 0, 0] = 1
    return result


def onto_sphere(groups: Groups) -> Groups:
    """Return unit rows whose weights give them the same sums as the groups have."""
    sizes = lengths(groups.means).clip(np.finfo(float).eps)
    return Groups(means=directions(groups.means), weights=groups.weights * sizes)
