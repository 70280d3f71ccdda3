"""The exactly nearest of a few centres, for each row."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels import lloyd as kernels
from .._kernels.lloyd import Centers
from .._kernels.screen import Frame, rounding_margin
from .._kernels.simd import SINGLE_LANES
from .._kernels.table import SPARSE, Table
from .._kernels.tiles import TILE_ROWS
from .block import Array, aligned_zeros, as_table, find_middle, round_up, row_items
from .threads import Workers

_BAND_ROWS = 16  # rows that reuse a panel while it is in the cache


def choose_frame(centers: Array, is_sparse: bool) -> Frame:
    origin, scale = find_middle(as_table(centers), 7)
    if is_sparse:  # shifting would fill the rows in
        origin[:] = 0
    return Frame(origin, scale, rounding_margin(centers.shape[1]))


def pack(centers: Array, frame: Frame, previous: Array | None = None) -> Centers:
    """Prepare C-ordered float64 centres for the kernels."""
    n_centers, width = centers.shape
    n_slots = round_up(n_centers, SINGLE_LANES)
    numbers = np.empty((3, n_centers))
    packed = Centers(
        as_table(centers),
        numbers[0],
        frame,
        aligned_zeros(n_slots * width, np.float32),
        np.empty(n_slots, np.float32),
        numbers[1],
        numbers[2],
    )
    copy = np.empty((1, width), np.float32)
    kernels.pack_centers(packed, centers if previous is None else previous, copy)
    return packed


class Assignment(NamedTuple):
    """Each row's label, and the gap by which it is known to hold."""

    labels: Array
    gaps: Array

    @classmethod
    def blank(cls, n_rows: int) -> "Assignment":
        labels = np.empty(n_rows, np.int32)
        labels[:] = -1
        return cls(labels, np.zeros(n_rows, np.float32))

    def update(
        self, table: Table, centers: Centers, workers: Workers, label: str = ""
    ) -> list[Any]:
        """Reassign in place. Return the rows that moved and their old labels, by chunk."""
        if table.n_features != centers.table.n_features:
            raise ValueError(
                f"The centres have {centers.table.n_features} columns, "
                f"but the rows have {table.n_features}."
            )
        n_slots, width = len(centers.biases), table.n_features
        if table.storage == SPARSE:
            margin = rounding_margin(int(np.diff(table.starts).max()))
            width, wide = 0, centers.frame.margin
            if margin < wide:  # a sparse row adds up fewer terms than the biases allow for
                biases = centers.biases.copy()
                biases[: len(centers.sizes)] = (1 - margin) * centers.sizes
                frame = centers.frame._replace(margin=margin)
                centers = centers._replace(frame=frame, biases=biases)

        def reassign(start: int, stop: int) -> tuple[Array, Array]:
            height = min(round_up(stop - start, TILE_ROWS), _BAND_ROWS)
            moves = np.empty((2, stop - start), np.int32)
            n_moved = kernels.assign(
                table,
                centers,
                start,
                stop,
                *self,
                moves[0],
                moves[1],
                np.zeros((height, width), np.float32),
                np.empty((height, n_slots), np.float32),
                np.empty(height),
            )
            return moves[0, :n_moved], moves[1, :n_moved]

        row_ns = 10 + row_items(table) * (0.3 + 0.01 * n_slots) + 0.03 * n_slots
        return workers.run(reassign, table.n_rows, row_ns, label=label)


def measure(table: Table, centers: Centers, labels: Array, workers: Workers) -> Array:
    """Return each row's squared distance to its centre."""
    distances = np.empty(table.n_rows)
    workers.run(
        lambda start, stop: kernels.measure(table, centers, labels, start, stop, distances),
        table.n_rows,
        2 + 0.3 * row_items(table),
    )
    return distances


def _pack_for(table: Table, centers: Array) -> Centers:
    centers = np.ascontiguousarray(centers, float)
    return pack(centers, choose_frame(centers, table.storage == SPARSE))


def nearest_labels(table: Table, centers: Array, workers: Workers, label: str = "") -> Array:
    assignment = Assignment.blank(table.n_rows)
    assignment.update(table, _pack_for(table, centers), workers, label)
    return assignment.labels


def nearest(table: Table, centers: Array, workers: Workers) -> tuple[Array, Array]:
    """Return each row's nearest centre, and its squared distance to it."""
    packed, assignment = _pack_for(table, centers), Assignment.blank(table.n_rows)
    assignment.update(table, packed, workers)
    return assignment.labels, measure(table, packed, assignment.labels, workers)


def distances_to_point(table: Table, point: Array, workers: Workers) -> Array:
    labels = np.zeros(table.n_rows, np.int32)
    return measure(table, _pack_for(table, point[None]), labels, workers)
