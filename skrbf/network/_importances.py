"""How much each input column matters: how far the outputs move when it is swapped between rows."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from .._core.block import Array, Matrix, as_matrix, as_table
from .._core.chunks import row_chunks
from .._core.cost import row_items

_MAX_ROWS = 512
_MAX_SWAPS = 2**14  # each costs one prediction


def swap_importances(cells: Matrix, predict: Callable[[Matrix], Array]) -> Array:
    """Return (n_features,) shares that add up to 1, or zeros. `cells` are typical rows."""
    n_rows, n_features = cells.shape
    n_used = int(np.clip(_MAX_SWAPS // row_items(as_table(cells)), 2, _MAX_ROWS))
    own = cells[:: -(-n_rows // n_used)]
    other = own[np.roll(np.arange(own.shape[0]), own.shape[0] // 2)]
    baseline, moves = predict(own), np.zeros(n_features)
    rows, columns = (own != other).nonzero()  # other swaps change nothing
    for part in row_chunks(len(rows), row_items(as_table(own))):
        swapped, places = own[rows[part]], (np.arange(len(rows[part])), columns[part])
        swapped = swapped.tolil() if sparse.issparse(swapped) else swapped
        swapped[places] = other[rows[part], columns[part]]
        changes = predict(as_matrix(swapped)) - baseline[rows[part]]
        moves += np.bincount(columns[part], (changes**2).sum(axis=1), n_features)
    return np.sqrt(moves) / (np.sqrt(moves).sum() or 1)
