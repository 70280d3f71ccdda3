"""Recognise data that is a table of counts, where new rows will repeat the known ones.

Validation leaves a row out with all its copies. That asks how well other rows predict it,
which is the wrong question if it will recur: no other level of a category predicts this one.
"""

from collections.abc import Callable

import numpy as np

from .._core.block import Array, Block, dense
from .._core.source import Source
from ._losses import squared_loss

_MIN_COUNT = 3
_MAX_LEVELS = 64
_MAX_ITEMS = 2**22
_MIN_COVERAGE = 0.01  # each one-hot encoded column lowers it up to fourfold
_UNEXPLAINED_SHARE = 0.25
_NOISE_MULTIPLE = 3
_MIN_ALPHA = 1e-4


def _covers_its_domain(rows: Block) -> bool:
    """Tell whether columns have few values, whose random combinations are often known rows."""
    if rows.table.n_rows * rows.table.n_features > _MAX_ITEMS:
        return False
    shares, chances = rows.weights / rows.weights.sum(), np.ones(rows.table.n_rows)
    for column in dense(rows.X).T:
        levels, codes = np.unique(column, return_inverse=True)
        chances *= np.bincount(codes, shares)[codes]
        if len(levels) > _MAX_LEVELS or chances.sum() < _MIN_COVERAGE:
            return False
    return True


def _total_squares(block: Block, encode: Callable[[Block], Array]) -> float:
    return float((encode(block) ** 2).sum(axis=1) @ block.weights)


def noise_of_means(source: Source, rows: Block, encode: Callable[[Block], Array]) -> float | None:
    """Return the variance of a typical row's mean target, or None if this is no such table.

    `rows` are all the distinct rows of `source`, with their counts and mean targets.
    """
    n_rows, total = rows.table.n_rows, rows.weights.sum()
    if total < _MIN_COUNT * n_rows or not _covers_its_domain(rows):
        return None
    within = source.reduce(_total_squares, np.add, encode) - _total_squares(
        rows, lambda block: block.targets
    )
    return max(within, 0.0) / (total - n_rows) / (total / n_rows)


def memorising_alpha(noise: float | None, outputs: Array, rows: Block) -> float | None:
    """Return a ridge that trusts each row's own mean, if held-out `outputs` miss those badly."""
    if noise is None:
        return None
    spread = squared_loss(np.average(rows.targets, axis=0, weights=rows.weights), rows)
    if squared_loss(outputs, rows) <= max(_NOISE_MULTIPLE * noise, _UNEXPLAINED_SHARE * spread):
        return None
    return max(noise / (spread + noise + 1e-300), _MIN_ALPHA) / 10
