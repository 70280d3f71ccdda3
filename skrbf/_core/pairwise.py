"""Products or distances of rows against a fixed set of points."""

import numpy as np

from .._kernels import pairwise as kernels
from .._kernels.simd import DOUBLE_LANES
from .._kernels.table import SPARSE, Table
from .._kernels.tiles import TILE_ROWS
from .block import Array, aligned_zeros, as_table, round_up
from .cost import row_items, tile_ns
from .threads import SERIAL, Workers

_BAND_ROWS = 128  # rows that reuse a panel while it is in the cache


def pack_panels(points: Array) -> Array:
    """Return float64 points in the flat, transposed layout that tiles read."""
    n_points, width = points.shape
    n_slots, whole = round_up(n_points, DOUBLE_LANES), n_points // DOUBLE_LANES
    panels = aligned_zeros(n_slots * width, np.float64)
    by_point = panels.reshape(n_slots // DOUBLE_LANES, width, DOUBLE_LANES).swapaxes(1, 2)
    by_point[:whole] = points[: whole * DOUBLE_LANES].reshape(whole, DOUBLE_LANES, width)
    by_point[whole:, : n_points % DOUBLE_LANES] = points[whole * DOUBLE_LANES :]
    return panels


class Pairwise:
    """Computes ``factors * measure(row, point)`` for every pair."""

    def __init__(self, points: Array, measure: int, factors: Array | float = 1.0) -> None:
        points = np.ascontiguousarray(points, float)
        self.n_points, self.n_features = points.shape
        n_points = self.n_points
        n_slots, panels = round_up(n_points, DOUBLE_LANES), pack_panels(points)
        norms, padded = np.zeros((2, n_slots))
        norms[:n_points], padded[:n_points] = (np.einsum("ij,ij->i", points, points), factors)
        self.packed = kernels.PackedPoints(
            measure=measure,
            table=as_table(points),
            panels=panels,
            squared_norms=norms,
            factors=padded,
        )

    def row_ns(self, table: Table) -> float:
        return tile_ns(len(self.packed.factors), row_items(table))

    def __call__(self, table: Table, workers: Workers = SERIAL) -> Array:
        if table.n_features != self.n_features:
            raise ValueError(
                f"The model's arrays have {self.n_features} columns, "
                f"but the rows have {table.n_features}."
            )
        result = np.empty((table.n_rows, self.n_points))
        width = 0 if table.storage == SPARSE else table.n_features

        def fill(start: int, stop: int) -> None:
            band = np.zeros((min(round_up(stop - start, TILE_ROWS), _BAND_ROWS), width))
            scratch = np.empty(TILE_ROWS * DOUBLE_LANES)
            kernels.pairwise(table, start, self.packed, band, scratch, result[start:stop])

        workers.run(fill, table.n_rows, self.row_ns(table))
        return result
