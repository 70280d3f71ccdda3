"""A full scan over 8-bit rows, for Euclidean and cosine distances.

Rows are shifted and scaled to about unit length. Each is then rounded to integers on a step of
its own, ``x = s (X + e)``, where ``|X + e| <= N`` and ``|e| <= E`` for all training rows. With
a query ``q = t (Q + f)``,

    q . x  <=  s t (Q . X + |f| N + |Q| E)

and the last two terms are one `margin` for each query. So the *score*
``|x|^2 / 2 - s t (Q . X + margin)`` is at most ``(|q - x|^2 - |q|^2) / 2``, and rows that score
above a query's limit can be passed over.

The error is about 1% of ``|q| |x|``. That is too coarse for tight clusters, but it holds
however far out a query lies.
"""

from typing import Any, NamedTuple

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import (
    DoubleBuffer,
    DoubleBuffer2D,
    IntBuffer,
    IntBuffer2D,
    LongBuffer,
    Longs,
    SingleBuffer,
    SingleBuffer2D,
    helper,
    kernel,
)
from .measure import Points, Request, measure, screen_bound, screen_factor
from .scan import note_hits
from .simd import (
    PAIR_LANES,
    Vector,
    bits,
    emit_address,
    emit_call,
    load_line,
    load_octet,
    lowest_bit,
    maximum,
    smallest,
    store,
    total,
    zero_octet,
)
from .table import item, octet
from .target import TARGET
from .tiles import TILE_ROWS, column_adder, emit_column, emit_product, tile_function

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = llvmlite.binding.get_host_cpu_features().flatten()
# Only with VNNI do bytes multiply faster than 16-bit integers: twice as fast.
HAS_BYTE_PRODUCTS = TARGET == "avx512" and "+avx512vnni" in _FEATURES

_LARGEST = 2.0**40  # within this and its inverse, products of steps and norms fit float32


def _add_byte_products(builder: Any, signed: Any, unsigned: Any, running: Any) -> Any:
    """Add the four products of bytes in each 32-bit lane."""
    lanes = running.type.count

    def part(vector: Any, indices: Any) -> Any:
        mask = ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), list(indices))
        return builder.shuffle_vector(*vector, mask)

    if HAS_BYTE_PRODUCTS:
        half = ir.VectorType(ir.IntType(32), lanes // 2)
        kind = ir.FunctionType(half, [half] * 3)
        vpdpbusd = cgutils.get_or_insert_function(
            builder.module, kind, "llvm.x86.avx512.vpdpbusd.512"
        )
        halves = [
            builder.call(vpdpbusd, [part((v, v), indices) for v in (running, unsigned, signed)])
            for indices in (range(lanes // 2), range(lanes // 2, lanes))
        ]
        return part(halves, range(lanes))
    shorts = ir.VectorType(ir.IntType(16), 2 * lanes)
    eight = ir.Constant(shorts, [8] * shorts.count)
    a, b = builder.bitcast(signed, shorts), builder.bitcast(unsigned, shorts)
    for high_a, high_b in ((a, b), (builder.shl(a, eight), builder.shl(b, eight))):
        widened = builder.ashr(high_a, eight), builder.lshr(high_b, eight)
        left, right = (builder.bitcast(each, running.type) for each in widened)
        running = emit_product(builder, left, right, running)
    return running


_byte_tile = tile_function(column_adder(_add_byte_products))


@intrinsic
def _tile_of(typing: Any, values: Any, top: Any) -> Any:
    """Return a tile whose lines repeat the 32-bit `values` from `top` on."""
    tile = types.UniTuple(Vector(values.dtype, PAIR_LANES), TILE_ROWS)

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, at = arguments
        column = emit_column(context, builder, tile, values, array, at, at.type(1))
        return cgutils.pack_array(builder, column)

    return tile(values, types.int64), codegen


@intrinsic
def _scores(typing: Any, sums: Any, biases: Any, steps: Any, query_steps: Any) -> Any:
    """Return ``biases + sums * steps * query_steps`` in float32."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(*(cgutils.unpack_tuple(builder, values[i]) for i in (0, 3)), strict=True)
        lines = []
        for line, query_step in pairs:
            scaled = builder.fmul(builder.sitofp(line, values[1].type), values[2])
            lines.append(emit_call("fmuladd", builder, scaled, query_step, values[1]))
        return cgutils.pack_array(builder, lines)

    return query_steps(sums, biases, steps, query_steps), codegen


@intrinsic
def _store_rounded(typing: Any, quads: Any, at: Any, values: Any) -> Any:
    """Round an octet, store it as 8 bytes from 32-bit position `at`, and return it."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rounded = emit_call("rint", builder, arguments[2])
        integers = builder.fptosi(rounded, ir.VectorType(ir.IntType(32), 8))
        packed = builder.trunc(integers, ir.VectorType(ir.IntType(8), 8))
        address = emit_address(context, builder, quads, arguments[0], arguments[1], 2)
        builder.store(builder.bitcast(packed, ir.VectorType(ir.IntType(32), 2)), address, align=4)
        return rounded

    return values(quads, types.int64, values), codegen


class Grid(NamedTuple):
    """How rows are moved before they are rounded."""

    origin: DoubleBuffer  # (n_features,)
    scale: float
    max_norm: float  # N


SQUARED_NORM, STEP, ERROR, SUM = range(4)


@kernel
def round_rows(
    points: Points,
    rows: Longs,
    grid: Grid,
    scratch: DoubleBuffer,
    quads: IntBuffer2D,
    sizes: DoubleBuffer2D,
) -> None:
    """Round `rows` to signed bytes, four to an item of `quads`.

    `scratch` starts at zero, and it and a row of `quads` hold whole octets of columns. `sizes`
    (4, n_rows) gets each row's SQUARED_NORM and STEP, and in steps the length of its rounding
    ERROR and the SUM of its bytes. A row too far out for float32 gets step 0.
    """
    table, width = points.table, points.table.n_features
    whole = width & -8
    for slot in range(len(rows)):
        at, factor = rows[slot] * width, screen_factor(points, rows[slot])
        squares, peaks = zero_octet(), zero_octet()
        for column in range(whole, width):
            scratch[column] = (item(table, at + column) * factor - grid.origin[column]) * grid.scale
        for column in range(0, width, 8):
            if column < whole:
                values = octet(table, at + column) * factor - load_octet(grid.origin, column)
                values *= grid.scale
                store(scratch, column, values)
            else:
                values = load_octet(scratch, column)
            squares, peaks = squares + values * values, maximum(peaks, abs(values))
        squared_norm, peak = total(squares), -smallest(peaks * -1.0)
        if not squared_norm < _LARGEST**2:
            sizes[SQUARED_NORM, slot] = sizes[STEP, slot] = sizes[ERROR, slot] = sizes[
                SUM, slot
            ] = 0
            continue
        step = max(peak / 127, np.sqrt(squared_norm) / grid.max_norm, 1 / _LARGEST)
        errors, sums = zero_octet(), zero_octet()
        for column in range(0, width, 8):
            values = load_octet(scratch, column) * (1 / step)
            rounded = _store_rounded(quads, slot * quads.shape[1] + column // 4, values)
            errors, sums = errors + (values - rounded) * (values - rounded), sums + rounded
        sizes[SQUARED_NORM, slot], sizes[STEP, slot] = squared_norm, step
        sizes[ERROR, slot], sizes[SUM, slot] = np.sqrt(total(errors)), total(sums)


class BytePanels(NamedTuple):
    """Training rows as bytes plus 128, packed in panels."""

    ids: LongBuffer  # (n_rows,) the row in each slot
    quads: IntBuffer  # (n_slots * n_quads,)
    biases: SingleBuffer  # (n_slots,) |x|^2 / 2, rounded down
    steps: SingleBuffer  # (n_slots,) minus s


class ByteQueries(NamedTuple):
    """Queries as signed bytes. The 32-bit arrays are padded to whole tiles."""

    quads: IntBuffer2D  # (n_queries, n_quads)
    offsets: IntBuffer  # (n_queries,) the margin, less what the training rows' 128 adds to a sum
    steps: SingleBuffer  # (n_queries,) t
    squared_norms: DoubleBuffer  # (n_queries,)
    doubts: DoubleBuffer  # (n_queries,) t * margin: by s times this, scores are too low on average
    limits: SingleBuffer  # (n_queries,) scratch space, NaN in the padding


class Doubtful(NamedTuple):
    """Rows that are probably too far, and that wait for the bound to fall. All scratch space."""

    counts: IntBuffer  # (n_queries,) starting at 0
    slots: IntBuffer2D  # (capacity, n_queries)
    scores: SingleBuffer2D  # (capacity, n_queries)


@helper
def _limit(request: Request, grid: Grid, queries: ByteQueries, query: int) -> float:
    if queries.steps[query] == 0:
        return np.inf
    bound, size = (
        screen_bound(request, query) * grid.scale * grid.scale,
        queries.squared_norms[query],
    )
    return (bound - size) / 2 + (bound + size) * (len(grid.origin) + 16) * 2.0**-50 + _LARGEST**-3


@kernel
def scan_bytes(
    train: Points,
    grid: Grid,
    panels: BytePanels,
    request: Request,
    queries: ByteQueries,
    doubtful: Doubtful,
    scores: SingleBuffer,
    hits: IntBuffer,
) -> int:
    """Offer each query the rows that their bytes cannot rule out. Return how many were too far.

    `scores` and `hits` are as in `scan_panels`.
    """
    n_queries, limits, n_wasted = len(request.rows), queries.limits, 0
    for query in range(n_queries):
        limits[query] = _limit(request, grid, queries, query)
    for first in range(0, len(panels.ids), PAIR_LANES):
        in_panel = (1 << min(PAIR_LANES, len(panels.ids) - first)) - 1
        n_hits = np.int64(0)
        for top in range(0, n_queries, TILE_ROWS):
            offsets = _tile_of(queries.offsets, top)
            sums = _byte_tile(offsets, queries.quads, top, panels.quads, first // PAIR_LANES)
            biases, steps = load_line(panels.biases, first), load_line(panels.steps, first)
            tile = _scores(sums, biases, steps, _tile_of(queries.steps, top))
            n_hits = note_hits(tile, top, limits, scores, hits, n_hits)
        for query in hits[:n_hits]:
            at = query * PAIR_LANES
            lanes = bits(load_line(scores, at) <= limits[query]) & in_panel
            while lanes:
                slot, score = first + lowest_bit(lanes), scores[at + lowest_bit(lanes)]
                likely_score = score - panels.steps[slot] * queries.doubts[query]
                n_waiting = doubtful.counts[query]
                if likely_score > limits[query] and n_waiting < len(doubtful.slots):
                    doubtful.slots[n_waiting, query] = slot
                    doubtful.scores[n_waiting, query] = score
                    doubtful.counts[query] = n_waiting + 1
                else:
                    n_wasted += measure(request, query, train, panels.ids[slot])
                    limits[query] = _limit(request, grid, queries, query)
                lanes &= lanes - 1
                if lanes:
                    lanes &= bits(load_line(scores, at) <= limits[query])
    for query in range(n_queries):
        for at in range(doubtful.counts[query]):
            if doubtful.scores[at, query] <= limits[query]:
                n_wasted += measure(request, query, train, panels.ids[doubtful.slots[at, query]])
                limits[query] = _limit(request, grid, queries, query)
    return n_wasted
