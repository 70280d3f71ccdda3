"""Fixed random numbers, so that a fit needs no seed."""

import functools

import numpy as np

from .block import Array

_STOCK_ROWS = 2**16  # small fits would spend much of their time making generators
_STOCK_STRIDE = 40_503  # the golden ratio of the stock, which spreads seeds evenly over it


@functools.cache
def _stock_of_times() -> Array:
    return np.random.default_rng(0).standard_exponential(2 * _STOCK_ROWS)


def waiting_times(n_rows: int, seed: int) -> Array:
    """Return fixed random numbers. The largest ``weight / time`` is a draw by weight."""
    if n_rows > _STOCK_ROWS:
        return np.random.default_rng(seed).standard_exponential(n_rows)
    return _stock_of_times()[seed * _STOCK_STRIDE % _STOCK_ROWS :][:n_rows]


def draw_by_weight(weights: Array, size: int) -> Array:
    """Draw up to `size` rows in proportion to their weight, the same on every call."""
    keys = weights / waiting_times(len(weights), seed=size)
    size = min(size, int(np.count_nonzero(keys)))
    return np.sort(np.argpartition(keys, -size)[len(keys) - size :])
