"""Choose a frame for dense rows, and make their 16-bit copies."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels import screen as kernels
from .._kernels.screen import RADIUS, Frame
from .._kernels.table import Table
from .._kernels.tiles import TILE_ROWS
from .block import Array, find_middle, round_up
from .threads import Workers

NO_FACTORS = np.empty(0)

_WIDE_BOX = 2.0**40  # only keeps squares finite
_SPARE_SLACK = 0.01  # covers all floating-point rounding


def frame_of(origin: Array, scale: float) -> Frame:
    """Return a frame for Euclidean distances."""
    return Frame(origin, scale, _WIDE_BOX, RADIUS, math.sqrt(len(origin)) + _SPARE_SLACK)


def choose_frame(table: Table) -> Frame:
    """Return a frame that holds nearly all rows, and still tells typical ones apart."""
    origin, typical, far = find_middle(table)
    most = max(1024 / math.sqrt(table.n_features), 4.0)
    radius = typical * min(1.1 * min(far / typical, most) ** 3, most)  # heavy tails reach on
    return frame_of(origin, RADIUS / radius)


def for_manhattan(frame: Frame) -> Frame:
    """Return the frame without its ball, in a box where differences fit 16 bits."""
    width = len(frame.origin)
    box = float(min(RADIUS // 2, 2**29 // width))
    return Frame(frame.origin, frame.scale * box / RADIUS, box, math.inf, width + _SPARE_SLACK)


class Copies(NamedTuple):
    """Rows as pairs of 16-bit integers, padded to whole tiles."""

    pairs: Array
    halves: Array  # of their squared norms

    @classmethod
    def blank(cls, n_rows: int, width: int) -> "Copies":
        pairs = np.zeros((round_up(n_rows, TILE_ROWS), (width + 1) // 2), np.int32)
        return cls(pairs, np.empty(n_rows, np.int32))


def shrink(
    table: Table,
    rows: Array,
    frame: Frame,
    sign: float = 1.0,
    factors: Array = NO_FACTORS,
    out: Copies | None = None,
) -> Copies:
    """Return the copies of some rows. One side of a product needs the negative `sign`."""
    out = out or Copies.blank(len(rows), table.n_features)
    scratch, shorts = np.empty(table.n_features), out.pairs.view(np.int16)
    kernels.shrink_rows(table, rows, factors, frame, sign, scratch, shorts, out.halves)
    return out


class Screen(NamedTuple):
    """A table's frame, and the copies of all its rows."""

    frame: Frame
    copies: Copies

    @classmethod
    def kept(cls, table: Table, workers: Workers) -> "Screen":
        frame, copies = choose_frame(table), Copies.blank(table.n_rows, table.n_features)

        def fill(start: int, stop: int) -> None:
            part = Copies(copies.pairs[start:stop], copies.halves[start:stop])
            shrink(table, np.arange(start, stop), frame, out=part)

        workers.run(fill, table.n_rows, 5 + 0.7 * table.n_features)
        return cls(frame, copies)
