"""Each row's few most promising clusters, and the best of those, judged on quantized rows.

A row of weight w that joins a cluster of mass m, at squared distance D from its centre, adds
``w D m / (m + w)`` to the inertia, since the centre follows it. Leaving saves
``w D m / (m - w)``. These kernels only rank such costs. `transfer.py` checks them exactly.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import (
    DoubleBuffer,
    Doubles,
    IntBuffer,
    IntBuffer2D,
    Ints,
    LongBuffer,
    Longs,
    helper,
    kernel,
)
from .quantize import UNREACHED, Quantized, Quantizer, pack_panel
from .simd import (
    PAIR_LANES,
    emit_splat,
    full_like,
    load_half_line,
    load_line,
    maximum,
    minimum,
    store,
)
from .table import Table
from .tiles import TILE_ROWS, as_tile, emit_product, product_tile, store_tile
from .transfer import Clusters, distance_to_center

LIST_LENGTH = 8  # half as many cost 0.4% of inertia on embeddings, and twice as many gain 0.3%
STRIDE = PAIR_LANES // 2  # the pairs that one step of a single product reads
LARGEST_SCORE = 1e100  # an outlier's, so that sums of weighted scores stay finite

_BLUR = 4.0  # distances of fewer slacks than this are mostly rounding
_REPELLENT = 1e20  # a factor that keeps a centre off every list


class Shortlists(NamedTuple):
    """Only the entries of the rows in hand mean anything."""

    clusters: IntBuffer2D  # (n_rows, LIST_LENGTH) cheapest first; padded with the first
    scores: DoubleBuffer  # (n_rows,) half the quantized squared distance to the row's cluster
    unresolved: IntBuffer  # (n_rows,) 1 where quantization fails, so that exact distances must rank


class Candidates(NamedTuple):
    """The clusters that some rows choose from."""

    numbers: LongBuffer  # (n_candidates,)
    negated: Quantized  # their centres
    factors: DoubleBuffer  # (n_candidates,) m / (m + w), for a typical row


@intrinsic
def _sort_keys(typing: Any, scores: Any, factor: Any, mask: Any, index: Any) -> Any:
    """Return the bits of ``scores * factor`` as float32, with `index` in those of `mask`.

    Positive floats sort as their bits do, so one integer carries both a cost and its owner.
    """

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        line = values[0]
        factors, masks, indices = (emit_splat(builder, v, scores.width) for v in values[1:])
        bits = builder.bitcast(builder.fmul(builder.sitofp(line, factors.type), factors), line.type)
        return builder.or_(builder.and_(bits, builder.not_(masks)), indices)

    return scores(scores, types.float32, types.int32, types.int32), codegen


@intrinsic
def _add_products(typing: Any, a: Any, b: Any, sums: Any) -> Any:
    """Multiply two lines of pairs, and add each pair's two products to its lane."""
    return sums(a, b, sums), lambda context, builder, _, values: emit_product(builder, *values)


@intrinsic
def _add_lanes(typing: Any, line: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [values[0].type])
        name = f"llvm.vector.reduce.add.v{line.width}i32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return types.int32(line), codegen


@kernel
def list_cheapest(
    quantizer: Quantizer,
    quantized: Quantized,
    rows: Longs,
    candidates: Candidates,
    panel: IntBuffer,
    lines: IntBuffer2D,
    out: Shortlists,
) -> None:
    """List the candidates that each of `rows` could join most cheaply.

    A row is *unresolved* if it was clipped, or if two centres lie within the blur around it.

    panel : (n_pairs * PAIR_LANES,) scratch for a group of rows, one in each lane
    lines : (LIST_LENGTH + TILE_ROWS, PAIR_LANES) scratch for sorted keys, and a tile's scores
    """
    n_candidates, centers = len(candidates.numbers), candidates.negated
    keys, scores = lines[:LIST_LENGTH], lines[LIST_LENGTH:]
    unclipped = (quantizer.radius - quantizer.slack) ** 2 / 2 - 1
    blurred = np.float32((_BLUR * quantizer.slack) ** 2 / 2).view(np.int32)
    mask = 1
    while mask < n_candidates - 1:
        mask += mask + 1
    for top in range(0, len(rows), PAIR_LANES):
        height = min(PAIR_LANES, len(rows) - top)
        pack_panel(quantized.pairs, rows, top, height, panel)
        for lane in range(height):
            # Rounding down leaves a score at -1 or above, and keys must be positive.
            scores[0, lane] = quantized.half_norms[np.uintp(rows[top + lane])] + 2
        initial = load_line(scores, 0)
        for place in range(LIST_LENGTH):
            store(keys, place * PAIR_LANES, full_like(initial, UNREACHED))
        for first in range(0, n_candidates, TILE_ROWS):
            tile = product_tile(as_tile(initial), centers.pairs, first, panel, np.int64(0))
            store_tile(tile, scores, 0, PAIR_LANES)
            for index in range(first, min(first + TILE_ROWS, n_candidates)):
                half_norm = centers.half_norms[index]
                factor = _REPELLENT if half_norm > unclipped else candidates.factors[index]
                line = load_line(scores, (index - first) * PAIR_LANES) + half_norm
                line = _sort_keys(line, np.float32(factor), np.int32(mask), np.int32(index))
                for place in range(LIST_LENGTH):  # an insertion, in every lane at once
                    held = load_line(keys, place * PAIR_LANES)
                    store(keys, place * PAIR_LANES, minimum(held, line))
                    line = maximum(held, line)
        for lane in range(height):
            row = np.uintp(rows[top + lane])
            for place in range(LIST_LENGTH):
                key = keys[place if place < n_candidates else 0, lane]
                out.clusters[row, place] = candidates.numbers[np.uintp(key & mask)]
            out.scores[row] = np.int32(keys[0, lane] & ~mask).view(np.float32)
            is_clipped = quantized.half_norms[row] > unclipped or out.scores[row] >= _REPELLENT
            out.unresolved[row] = is_clipped or keys[1, lane] < blurred


@helper
def _four_products(row: IntBuffer, centers: IntBuffer2D, listed: IntBuffer) -> Any:
    """Return a row's products with the first four listed centres."""
    depth = centers.shape[1]
    a = b = c = d = full_like(load_half_line(row, 0), 0)
    for at in range(0, depth, STRIDE):
        line = load_half_line(row, at)
        a = _add_products(line, load_half_line(centers, listed[0] * depth + at), a)
        b = _add_products(line, load_half_line(centers, listed[1] * depth + at), b)
        c = _add_products(line, load_half_line(centers, listed[2] * depth + at), c)
        d = _add_products(line, load_half_line(centers, listed[3] * depth + at), d)
    return _add_lanes(a), _add_lanes(b), _add_lanes(c), _add_lanes(d)


@kernel
def propose(
    table: Table,
    scale: float,
    quantized: Quantized,
    weights: Doubles,
    rows: Longs,
    labels: Ints,
    shortlists: Shortlists,
    negated: Quantized,
    clusters: Clusters,
    padded: IntBuffer,
    targets: IntBuffer,
) -> None:
    """Write each of `rows`' cheapest listed cluster to `targets`, and update its score.

    scale, quantized : the quantizer's scale, and all the table's rows under it
    weights, labels, targets : (n_rows,) of all the rows; a row's label is on its list
    negated : all the centres quantized, with the pairs padded to a multiple of STRIDE
    padded : scratch for one row's pairs, padded alike
    """
    masses = clusters.masses
    for signed_row in rows:
        row = np.uintp(signed_row)
        for pair in range(quantized.pairs.shape[1]):
            padded[pair] = quantized.pairs[row, pair]
        own, weight, lowest = labels[row], weights[row], np.inf
        target = own
        for first in range(0, LIST_LENGTH, 4):
            listed = shortlists.clusters[row, first:]
            products = _four_products(padded, negated.pairs, listed)
            for place in range(4):
                cluster = np.uintp(listed[place])
                score = float(
                    products[place] + quantized.half_norms[row] + negated.half_norms[cluster]
                )
                if shortlists.unresolved[row]:
                    distance = distance_to_center(table, signed_row, clusters, np.int64(cluster))
                    score = min(distance * scale * scale / 2, LARGEST_SCORE)
                after = masses[cluster] + weight
                if listed[place] == own:
                    shortlists.scores[row], after = min(score, UNREACHED), masses[cluster] - weight
                cost = score * masses[cluster] / after if after > 0 else -1.0  # alone, it stays
                if cost < lowest:
                    lowest, target = cost, listed[place]
        targets[row] = target
