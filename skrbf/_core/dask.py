"""Dask arrays as sources of blocks. Imported only when such an array arrives."""

import copy
import operator
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np

from .block import Array, Block, as_matrix
from .source import Source
from .validation import as_numeric, refuse_merged_integers


def by_rows(X: Any) -> Any:
    """Return `X` in chunks of whole rows, of known sizes, none of them empty."""
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    if not X.shape[0]:
        raise ValueError(f"Found array with 0 sample(s) (shape={X.shape}).")
    rows = tuple(size for size in X.chunks[0] if size)
    return X.rechunk((rows, *X.shape[1:]))


def map_rows(function: Callable[[Array], Array], X: Any) -> Any:
    """Apply a row-wise function lazily. A trial on one row checks the columns at once."""
    X = by_rows(X)
    trial = function(np.zeros((1, X.shape[1])))
    # As a delayed argument, the model is sent to each worker once and not in each task.
    return da.map_blocks(
        operator.call,
        dask.delayed(function, pure=False, traverse=False),
        X,
        chunks=(X.chunks[0], *trial.shape[1:]),
        drop_axis=1 if trial.ndim == 1 else None,
        meta=trial[:0],
    )


def distinct_labels(y: Any) -> Array:
    parts = [dask.delayed(np.unique)(part) for part in y.to_delayed().ravel()]
    return np.concatenate(dask.compute(*parts))


def map_labels(function: Callable[[Array], Array], y: Any) -> Any:
    """Apply `function` to the labels of each chunk, lazily, to get their codes."""
    return by_rows(y).ravel().map_blocks(function, meta=np.empty(0, np.intp))


def _call(function: Callable[..., Any], scale: float, parts: list[Any], *args: Any) -> Any:
    """Apply `function` to one chunk, which gets the checks of rows in memory.

    Graphs saved in format 1 call this function and `_Bound`, with three parts.
    """
    X, weights, codes = parts[:3]
    targets = parts[3] if len(parts) > 3 else None
    if X.dtype.kind != "f":
        refuse_merged_integers(X)
    if weights is not None:
        weights = np.ascontiguousarray(weights, float)
    rows = as_matrix(as_numeric(X), scale)
    return function(Block.of(rows, weights, codes=codes, targets=targets), *args)


class _Bound:
    """A function with its shared arguments, opaque to Dask's graph traversal."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.function, self.args = function, args

    def __call__(self, block: Block, *state: Any) -> Any:
        # A task can run twice, so it must leave its input state as it was.
        return self.function(block, *copy.deepcopy(state), *self.args)


class DaskSource(Source):
    """Rows that stay on their workers, which send back only per-block results."""

    is_local = False

    def _by_class(self, values: Array) -> Any:
        return da.asarray(self.codes).map_blocks(values.take, meta=values[:0])

    def _tasks(self, function: Any, args: tuple[Any, ...], *states: Any) -> list[Any]:
        def pieces(array: Any) -> Any:
            if array is None:
                return [None] * self.X.numblocks[0]
            chunks = (self.X.chunks[0], *array.shape[1:])
            return da.asarray(array).rechunk(chunks).to_delayed(False).ravel()

        bound = _Bound(function, args)
        call = dask.delayed(_call, pure=False)
        fields = zip(*map(pieces, (self.X, self.weights, self.codes, self.targets)), strict=True)
        return [
            call(bound, self.scale, list(parts), *state)
            for parts, *state in zip(fields, *states, strict=True)
        ]

    def map(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return list(dask.compute(*self._tasks(function, args)))

    def reduce[T](self, function: Callable[..., T], combine: Callable[..., Any], *args: Any) -> T:
        terms = self._tasks(function, args)
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            terms = [dask.delayed(combine)(*pair) for pair in pairs] + terms[len(terms) & -2 :]
        return terms[0].compute()

    def advance(
        self, function: Callable[..., Any], states: Any, *args: Any
    ) -> tuple[Any, list[Any]]:
        pairs = self._tasks(function, args, states or [None] * self.X.numblocks[0])
        states, results = dask.persist([p[0] for p in pairs], [p[1] for p in pairs])
        return states, list(dask.compute(*results))

    def join_states(self, states: Any) -> Array:
        return np.concatenate(dask.compute(*states))


def as_lazy(values: Array, chunks: Array) -> Any:
    """Return an array in memory as a Dask array, with chunks of the given lengths."""
    return da.from_array(values, (tuple(chunks.tolist()),), name=False)
