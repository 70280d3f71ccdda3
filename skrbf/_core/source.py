"""Training data as a sequence of blocks, so that no algorithm needs all rows at once."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .block import Array, Block, Matrix, as_matrix, take
from .chunks import row_chunks, slices
from .nearest import screened
from .threads import Workers

_BLOCK_ROWS = 2**20  # bounds the temporary arrays of a pass


def is_mapped(X: Any) -> bool:
    """Tell whether `X` is a view of a memory-mapped file."""
    while isinstance(X, np.ndarray) and not isinstance(X, np.memmap):
        X = X.base
    return isinstance(X, np.memmap)


def block_slices(X: Matrix, converted: bool) -> list[slice]:
    """Cut rows into blocks, which are small if they are `converted` as they are read."""
    return row_chunks(*X.shape) if converted else slices(X.shape[0], _BLOCK_ROWS)


class Source:
    """Rows in this process's memory or in a mapped file, multiplied by `scale`.

    The other fields are those of `Block`. Functions handed to `map` and `advance` take a block
    first and must not change it.
    """

    is_local = True

    def __init__(
        self,
        X: Matrix,
        *,
        weights: Any = None,
        codes: Any = None,
        targets: Any = None,
        scale: float = 1.0,
    ) -> None:
        self.X, self.scale = X, scale
        self.weights, self.codes, self.targets = weights, codes, targets
        self.n_rows, self.n_features = X.shape
        self._blocks: list[Block] | None = None
        self._streams = is_mapped(X) and not (
            X.flags.c_contiguous and X.dtype in ("f4", "f8") and scale == 1
        )

    @classmethod
    def of(cls, block: Block) -> Source:
        source = cls(block.X, weights=block.weights, codes=block.codes, targets=block.targets)
        source._blocks = [block]
        return source

    def replace(self, **changes: Any) -> Source:
        """Return the same rows with other weights, codes, targets or scale."""
        fields = {name: getattr(self, name) for name in ("weights", "codes", "targets", "scale")}
        return type(self)(self.X, **fields | changes)

    def scaled(self, scale: float) -> Source:
        return self if scale == self.scale else self.replace(scale=scale)

    def weighted_by_class(self, factors: Array) -> Source:
        """Return the rows with their weights multiplied by their class's factor."""
        weights = self._by_class(factors)
        return self.replace(weights=weights if self.weights is None else weights * self.weights)

    def _by_class(self, values: Array) -> Any:
        return values[self.codes]

    def _read(self) -> Iterator[Block]:
        if not self._streams:
            self.X = as_matrix(self.X)  # converted once, for every `replace` too
            if self.n_rows <= _BLOCK_ROWS:
                X = self.X if self.scale == 1 else as_matrix(self.X, self.scale)
                yield Block.of(X, self.weights, codes=self.codes, targets=self.targets)
                return
        for rows in block_slices(self.X, self._streams):
            yield Block.of(
                as_matrix(self.X[rows], self.scale),
                take(self.weights, rows),
                codes=take(self.codes, rows),
                targets=take(self.targets, rows),
            )

    def blocks(self) -> Any:
        if self._streams:
            return self._read()
        if self._blocks is None:
            self._blocks = list(self._read())
        return self._blocks

    def keep_screen(self, workers: Workers) -> None:
        """Speed up repeated assignments, if the rows are one block in this process."""
        if self.is_local and not self._streams and len(self.blocks()) == 1:
            self._blocks = [screened(self.blocks()[0], workers)]

    def map(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """Return ``function(block, *args)`` for each block."""
        return [function(block, *args) for block in self.blocks()]

    def reduce[T](self, function: Callable[..., T], combine: Callable[..., Any], *args: Any) -> T:
        """Combine ``function(block, *args)`` over the blocks, holding few results at once."""
        return functools.reduce(combine, (function(block, *args) for block in self.blocks()))

    def advance(
        self, function: Callable[..., Any], states: Any, *args: Any
    ) -> tuple[Any, list[Any]]:
        """Run ``state, result = function(block, state, *args)`` on each block.

        States stay with their blocks and may be changed in place. They start as None.
        """
        pairs = [
            function(block, states and states[index], *args)
            for index, block in enumerate(self.blocks())
        ]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    def label_rows(self, function: Callable[..., Array], *args: Any) -> Array:
        """Join ``function(block, *args)``, which gives an int32 for each row."""
        return self.join_states(self.map(function, *args))

    def join_states(self, states: Any) -> Array:
        """Join states that are an int32 for each row, in this process."""
        return states[0] if len(states) == 1 else np.concatenate(states)
