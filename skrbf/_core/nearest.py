"""The exactly nearest of a few centres, for each row."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._kernels import assign as kernels
from .._kernels.assign import Centers, Work
from .._kernels.pairwise import SQUARED_DISTANCE
from .._kernels.simd import DOUBLE_LANES, PAIR_LANES
from .._kernels.table import SPARSE, Table
from . import cost
from .block import Array, Block, aligned_zeros, as_matrix, as_table, dense
from .chunks import CACHE_ITEMS, KEPT_ITEMS, rows_within
from .pairwise import Pairwise
from .quantize import Screen, choose_quantizer, quantize
from .threads import Workers

_DIRECT_TERMS = 128  # so few terms of exact distances take less time than screening a row
_PEEKED_ROWS = 128


def screened(block: Block, workers: Workers) -> Block:
    """Return the block, ready to be assigned many times."""
    table = block.table
    if block.screen or table.storage == SPARSE or table.n_rows * table.n_features > KEPT_ITEMS:
        return block
    return block._replace(screen=Screen.kept(table, workers))


def describe(centers: Array, previous: Array | None = None) -> Centers:
    """Prepare C-ordered float64 centres, which have moved from `previous`."""
    norms, decays = np.empty(len(centers)), np.empty(len(centers))
    kernels.describe_centers(centers, centers if previous is None else previous, norms, decays)
    return Centers(table=as_table(centers), squared_norms=norms, decays=decays)


def _dense_assigner(table: Table, screen: Screen | None, centers: Table) -> Callable[[Work], int]:
    quantizer = screen.quantizer if screen else choose_quantizer(table)
    negated = quantize(centers, np.arange(centers.n_rows), quantizer, sign=-1.0)
    n_lines, depth = len(negated.pairs) + kernels.SPARE_LINES, negated.pairs.shape[1]

    def assign(work: Work) -> int:
        rows = screen.quantized if screen else quantize(table, work.rows, quantizer)
        places = work.rows if screen else np.arange(len(work.rows))
        lines = aligned_zeros((depth + n_lines) * PAIR_LANES, np.int32)
        panel = lines[: depth * PAIR_LANES]
        scores = lines[depth * PAIR_LANES :].reshape(n_lines, PAIR_LANES)
        bounds = np.empty((3, PAIR_LANES))
        return kernels.assign_dense(
            table, centers, quantizer, rows, negated, places, work, panel, scores, bounds
        )

    return assign


def _assign_narrow(table: Table, centers: Table, work: Work) -> int:
    lines = np.zeros((table.n_features + 2, DOUBLE_LANES))
    return kernels.assign_narrow(table, centers, work, lines)


def _sparse_assigner(centers: Table) -> Callable[[Table, Work], int]:
    points = centers.doubles.reshape(centers.n_rows, -1)
    packed = Pairwise(points, SQUARED_DISTANCE).packed
    # Centres that are single rows tie for every row that shares no column with them.
    if 20 * np.count_nonzero(points) < points.size:
        centers = as_table(as_matrix(sparse.csr_array(points)))
    n_slots = len(packed.factors)
    return lambda rows, work: kernels.assign_sparse(rows, centers, packed, work, np.empty(n_slots))


class FixedCenters:
    """Centres for many calls. Preparing wide ones takes longer than labelling a few rows."""

    def __init__(self, centers: Array) -> None:
        self.described = describe(dense(centers))

    @functools.cached_property
    def sparse_assigner(self) -> Callable[[Table, Work], int]:
        return _sparse_assigner(self.described.table)


class Assignment(NamedTuple):
    """Each row's label, and the gap by which it is known to hold."""

    labels: Array  # (n_rows,) int32, or -1 before the first update
    gaps: Array  # (n_rows,) at most the distance to any other centre, less that to its own

    @classmethod
    def blank(cls, n_rows: int) -> Assignment:
        labels = np.empty(n_rows, np.int32)
        labels[:] = -1
        return cls(labels=labels, gaps=np.zeros(n_rows))

    def _unsure_share(self, centers: Centers) -> float:
        """Estimate the share of rows that a step must look at: late ones are not worth threads."""
        step = len(self.labels) // _PEEKED_ROWS
        if step < 8 or self.labels[0] < 0:
            return 1.0
        is_unsure = self.gaps[::step] <= centers.decays[self.labels[::step]]
        return np.count_nonzero(is_unsure) / len(is_unsure)

    def update(
        self,
        table: Table,
        screen: Screen | None,
        centers: Centers,
        workers: Workers,
        label: str = "",
        sparse_assigner: Callable[[Table, Work], int] | None = None,
    ) -> list[tuple[Array, Array]]:
        """Reassign in place. Return the rows that moved and their old labels, by chunk."""
        if table.n_features != centers.table.n_features:
            raise ValueError(
                f"The centres have {centers.table.n_features} columns, "
                f"but the rows have {table.n_features}."
            )
        n_centers, n_items = centers.table.n_rows, cost.row_items(table)
        row_ns = cost.pass_ns(table, 1 if screen else 2) + cost.ROW_NS
        most_terms = _DIRECT_TERMS if screen else 2 * _DIRECT_TERMS  # or it must quantize too
        assign: Callable[[Work], int]
        if table.n_features < DOUBLE_LANES and n_centers * table.n_features <= most_terms:
            assign = functools.partial(_assign_narrow, table, centers.table)
            row_ns = cost.pass_ns(table) + 2 * cost.PRODUCT_NS * n_centers * table.n_features
        elif table.storage == SPARSE:
            assign = functools.partial(sparse_assigner or _sparse_assigner(centers.table), table)
            row_ns += cost.SCATTERED_NS * n_items * (1 + n_centers / DOUBLE_LANES) + n_centers
        else:
            assign = _dense_assigner(table, screen, centers.table)
            row_ns += cost.quantized_tile_ns(n_centers, n_items)
        row_ns = cost.ROW_NS + row_ns * self._unsure_share(centers)

        def reassign(start: int, stop: int) -> tuple[Array, Array]:
            rows, old = np.empty(stop - start, np.int64), np.empty(stop - start, np.int32)
            n_unsure = kernels.list_unsure(self.labels, self.gaps, centers.decays, start, rows)
            work = Work(rows=rows[:n_unsure], old_labels=old, labels=self.labels, gaps=self.gaps)
            n_moved = n_unsure and assign(work)
            return rows[:n_moved], old[:n_moved]

        max_chunk = (table.n_rows if screen else rows_within(CACHE_ITEMS, n_items)) + PAIR_LANES
        return workers.run(reassign, table.n_rows, row_ns, max_chunk=max_chunk, label=label)


def measure(table: Table, centers: Centers, labels: Array, workers: Workers) -> Array:
    """Return each row's squared distance to its centre."""
    distances = np.empty(table.n_rows)
    workers.run(
        lambda start, stop: kernels.measure(table, centers, labels, start, stop, distances),
        table.n_rows,
        cost.pass_ns(table),
    )
    return distances


def nearest_labels(
    table: Table,
    centers: Array | FixedCenters,
    workers: Workers,
    screen: Screen | None = None,
    label: str = "",
) -> Array:
    """Return each row's nearest centre."""
    fixed = centers if isinstance(centers, FixedCenters) else FixedCenters(centers)
    assignment = Assignment.blank(table.n_rows)
    assigner = fixed.sparse_assigner if table.storage == SPARSE else None
    assignment.update(table, screen, fixed.described, workers, label, assigner)
    return assignment.labels


def nearest(block: Block, centers: Array, workers: Workers) -> tuple[Array, Array]:
    """Return each row's nearest centre, and its squared distance to it."""
    fixed = FixedCenters(centers)
    labels = nearest_labels(block.table, fixed, workers, block.screen)
    return labels, measure(block.table, fixed.described, labels, workers)


def distances_to_point(table: Table, point: Array, workers: Workers) -> Array:
    return measure(table, describe(point[None]), np.zeros(table.n_rows, np.int32), workers)


def nearest_in_groups(
    table: Table, groups: Array, points: Array, point_groups: Array, workers: Workers
) -> Array:
    """Return each row's nearest point among those of its own group, which must have one."""
    starts = np.append(0, np.bincount(point_groups).cumsum())
    members, described = point_groups.argsort(kind="stable"), describe(points)
    rows, result = groups.argsort(), np.empty(table.n_rows, np.int32)  # points stay in the cache
    workers.run(
        lambda start, stop: kernels.nearest_in_group(
            table, rows[start:stop], groups, described, starts, members, result
        ),
        table.n_rows,
        cost.pass_ns(table, len(points) // len(starts) + 1),
    )
    return result
