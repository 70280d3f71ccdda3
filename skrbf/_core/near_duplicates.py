"""Find rows that are readings of one thing: far nearer to each other than to any other row.

Such rows tell each other's targets, so validation must leave them out together.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .block import Array

N_NEIGHBORS = 12  # the most readings of one thing that are recognised, and one more
_GAP = 4.0  # by chance, one row in 4**d has a neighbour this much nearer than its next


def count_near_duplicates(distances: Array) -> Array:
    """Return how many of each row's nearest neighbours are its near duplicates.

    `distances` (n_rows, k) lead to other rows, in rising order. The last wide gap decides.
    """
    is_gap = _GAP * distances[:, :-1] <= distances[:, 1:]
    is_gap &= np.isfinite(distances[:, 1:])
    return (is_gap * np.arange(1, distances.shape[1])).max(axis=1, initial=0)


def first_of_group(n_rows: int, rows: Array, others: Array) -> Array:
    """Return the first row of each row's group, given pairs of rows that belong together."""
    links = sparse.coo_array((np.ones(len(rows)), (rows, others)), (n_rows, n_rows))
    groups = connected_components(links, directed=False)[1]
    return np.unique(groups, return_index=True)[1][groups]
