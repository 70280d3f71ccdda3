"""A full scan over 16-bit rows: screen by a lower bound, then measure exactly."""

from typing import Any, NamedTuple

import numpy as np

from .jit import IntBuffer, IntBuffer2D, Ints2D, LongBuffer, helper, kernel
from .measure import Points, Request, measure, screen_bound
from .quantize import UNREACHED, Quantized, Quantizer
from .simd import PAIR_LANES, bits, full_like, load_line, lowest_bit, only_lane, smallest, where
from .table import ABSOLUTES
from .tiles import TILE_ROWS, absolute_tile, any_within, as_tile, product_tile, store_tile


class Panels(NamedTuple):
    """Quantized training rows, packed for tiles."""

    ids: LongBuffer  # (n_rows,) the row in each slot
    pairs: IntBuffer  # (n_slots * n_pairs,)
    biases: IntBuffer  # (n_slots,) half the squared norms, or 0 for ABSOLUTES


class ScanRows(NamedTuple):
    """Training rows and a request's queries under one quantizer."""

    quantizer: Quantizer
    panels: Panels
    queries: Quantized  # negated, except for ABSOLUTES


@kernel
def project_rows(pairs: Ints2D, basis: IntBuffer, out: IntBuffer2D) -> None:
    """Multiply quantized rows by a basis packed in panels, into `out` (n_rows, n_directions)."""
    depth = out.shape[1]
    zeros = full_like(load_line(basis, 0), 0)
    for panel in range(depth // PAIR_LANES):
        for row in range(0, len(pairs), TILE_ROWS):
            tile = product_tile(as_tile(zeros), pairs, row, basis, panel)
            store_tile(tile, out, row * depth + panel * PAIR_LANES, depth)


@helper
def note_hits(tile: Any, top: int, limits: Any, scores: Any, hits: IntBuffer, n_hits: int) -> int:
    """If a tile has scores within their limits, keep it and list those queries in `hits`.

    Return the new length of `hits`. Measuring them after the panel's last tile, one after the
    other, lets the CPU overlap their waits.
    """
    if any_within(tile, limits, top):
        store_tile(tile, scores, top * PAIR_LANES, PAIR_LANES)
        for line in range(TILE_ROWS):
            query = hits[np.uintp(n_hits)] = top + line
            n_hits += bits(load_line(scores, query * PAIR_LANES) <= limits[np.uintp(query)]) != 0
    return n_hits


@helper
def score_limit(kind: int, screen: ScanRows, query: int, bound: float) -> int:
    """Return the highest score that a row within `bound` of a query can have."""
    quantizer = screen.quantizer
    if kind == ABSOLUTES:
        limit = bound * quantizer.scale + quantizer.slack
    else:
        reach = np.sqrt(bound) * quantizer.scale + quantizer.slack
        limit = reach * reach / 2 - screen.queries.half_norms[query]
    return int(min(limit + 1, UNREACHED - 1))


@helper
def score_tile(kind: int, screen: ScanRows, biases: Any, top: int, panel: int) -> Any:
    """Score one panel for the queries from `top` on, one for each line of its `biases`."""
    if kind == ABSOLUTES:
        return absolute_tile(biases, screen.queries.pairs, top, screen.panels.pairs, panel)
    return product_tile(biases, screen.queries.pairs, top, screen.panels.pairs, panel)


@kernel
def scan_panels(
    train: Points,
    screen: ScanRows,
    request: Request,
    limits: IntBuffer,
    scores: IntBuffer,
    hits: IntBuffer,
) -> int:
    """Offer each query the rows that the screen cannot rule out. Return how many were too far.

    The last three are scratch space for n queries, padded to whole tiles: `limits` (n,), which is
    below all scores in the padding, `scores` (n * PAIR_LANES,) and `hits` (n,).
    """
    panels, n_queries, n_wasted = screen.panels, len(request.rows), 0
    for query in range(n_queries):
        limits[query] = score_limit(train.kind, screen, query, screen_bound(request, query))
    for panel in range(len(panels.biases) // PAIR_LANES):
        initial, n_hits = as_tile(load_line(panels.biases, panel * PAIR_LANES)), np.int64(0)
        for top in range(0, n_queries, TILE_ROWS):
            tile = score_tile(train.kind, screen, initial, top, panel)
            n_hits = note_hits(tile, top, limits, scores, hits, n_hits)
        for query in hits[:n_hits]:
            line = load_line(scores, query * PAIR_LANES)
            while bits(line <= limits[query]):  # the most promising row first
                lane = lowest_bit(bits(line <= smallest(line)))
                line = where(only_lane(line, lane), UNREACHED, line)
                slot = panel * PAIR_LANES + lane
                if slot < len(panels.ids):
                    n_wasted += measure(request, query, train, panels.ids[slot])
                    limits[query] = score_limit(
                        train.kind, screen, query, screen_bound(request, query)
                    )
    return n_wasted
