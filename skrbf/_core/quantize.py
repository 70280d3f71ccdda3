"""Choose a quantizer for dense rows, and apply it."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels import quantize as kernels
from .._kernels.quantize import RADIUS, Quantized, Quantizer
from .._kernels.table import Table
from .._kernels.tiles import TILE_ROWS
from .block import Array, find_middle, round_up
from .cost import pass_ns
from .threads import Workers

NO_FACTORS = np.empty(0)

_WIDE_BOX = 2.0**40  # only keeps squares finite
_SPARE_SLACK = 0.01  # covers all floating-point rounding


def euclidean_quantizer(origin: Array, scale: float) -> Quantizer:
    """Return a quantizer for Euclidean distances."""
    slack = math.sqrt(len(origin)) + _SPARE_SLACK
    return Quantizer(origin=origin, scale=scale, box=_WIDE_BOX, radius=RADIUS, slack=slack)


def choose_quantizer(table: Table) -> Quantizer:
    """Return a quantizer that holds nearly all rows, and still tells typical ones apart."""
    origin, typical, far = find_middle(table)
    # Up to this many typical distances, rounding stays within about 3% of one. Sentinels would
    # otherwise stretch the ball until no bound prunes anything.
    most = max(1024 / math.sqrt(table.n_features), 4.0)
    # `far` is only the 95th percentile. The heavier the tail, the further it goes on past that,
    # and a clipped row needs exact distances.
    radius = typical * min(1.1 * min(far / typical, most) ** 3, most)
    return euclidean_quantizer(origin, RADIUS / radius)


def for_manhattan(quantizer: Quantizer) -> Quantizer:
    """Return the quantizer without its ball, in a box where differences fit 16 bits."""
    width = len(quantizer.origin)
    box = float(min(RADIUS // 2, 2**29 // width))
    scale = quantizer.scale * box / RADIUS
    return quantizer._replace(scale=scale, box=box, radius=math.inf, slack=width + _SPARE_SLACK)


def _blank(n_rows: int, width: int) -> Quantized:
    pairs = np.zeros((round_up(n_rows, TILE_ROWS), (width + 1) // 2), np.int32)
    return Quantized(pairs=pairs, half_norms=np.empty(n_rows, np.int32))


def quantize(
    table: Table,
    rows: Array,
    quantizer: Quantizer,
    sign: float = 1.0,
    factors: Array = NO_FACTORS,
    out: Quantized | None = None,
) -> Quantized:
    """Return some rows quantized. One side of a product needs the negative `sign`."""
    out = out or _blank(len(rows), table.n_features)
    shorts = out.pairs.view(np.int16)
    kernels.quantize_rows(table, rows, factors, quantizer, sign, shorts, out.half_norms)
    return out


class Screen(NamedTuple):
    """A table's quantizer, and all its rows under it."""

    quantizer: Quantizer
    quantized: Quantized

    @classmethod
    def kept(cls, table: Table, workers: Workers) -> Screen:
        quantizer, quantized = choose_quantizer(table), _blank(table.n_rows, table.n_features)

        def fill(start: int, stop: int) -> None:
            part = Quantized(
                pairs=quantized.pairs[start:stop], half_norms=quantized.half_norms[start:stop]
            )
            quantize(table, np.arange(start, stop), quantizer, out=part)

        workers.run(fill, table.n_rows, pass_ns(table, 2))
        return cls(quantizer=quantizer, quantized=quantized)
