"""Rough costs of work on one core, in nanoseconds.

They decide whether work is worth sharing between threads, and which of two exact methods to
use. So an estimate that is off by a factor of two costs little time, and changes no result.
"""

from .._kernels.table import Table

ROW_NS = 5.0  # the bookkeeping around one row in a kernel
ITEM_NS = 0.4  # reading an item from memory, with a few operations on it
SCATTERED_NS = 2.0  # the same at an unpredictable address
EXP_NS = 1.0  # an exponential or a root, in SIMD lanes
PRODUCT_NS = 0.06  # one term of a float64 tile
QUANTIZED_PRODUCT_NS = 0.015  # one term of a 16-bit tile
NEIGHBOR_NS = 150.0  # measuring, keeping and sorting one neighbour
BRANCH_NS = 12.0  # a step that waits for a branch or a load that cannot be predicted

_TILE_SETUP_TERMS = 10  # starting and storing a tile's sum costs about this many terms


def row_items(table: Table) -> float:
    """Return the mean number of stored items in a row, and at least 1."""
    return 1 + (len(table.doubles) + len(table.singles)) / max(table.n_rows, 1)


def pass_ns(table: Table, n_passes: int = 1) -> float:
    """Return the cost of reading one row."""
    return ROW_NS + n_passes * ITEM_NS * row_items(table)


def tile_ns(n_points: int, n_terms: float) -> float:
    """Return the cost of one row's float64 distances or activations to `n_points`."""
    return n_points * (EXP_NS + PRODUCT_NS * n_terms)


def quantized_tile_ns(n_points: int, n_terms: float) -> float:
    """Return the cost of screening `n_points` for one row."""
    return n_points * QUANTIZED_PRODUCT_NS * (n_terms + _TILE_SETUP_TERMS)
