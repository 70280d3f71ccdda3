"""A search of sparse rows through an inverted index."""

from typing import NamedTuple

import numpy as np

from .found import offer
from .jit import DoubleBuffer, DoubleBuffer2D, IntBuffer, LongBuffer, helper, kernel
from .measure import Points, Request, as_distance, screen_bound, screen_factor
from .simd import DOUBLE_LANES, bits, full_like, load_line, lowest_bit, store
from .table import ABSOLUTES, PRODUCTS, Table, dense_sum, mixed_sum, span, sparse_product

_QUERY, _OTHER = range(2)  # the rows of a `Spread`

_COLUMNS_PER_ITEM = 64  # merging two sparse rows takes as long as this many dense columns an item


class Postings(NamedTuple):
    """Sparse training rows by column, at unit length for the cosine distance."""

    ids: LongBuffer  # (n_rows,) the row in each slot
    starts: LongBuffer  # (n_features + 1,) where each column's items start
    slots: IntBuffer  # (n_items,) each item's slot
    values: DoubleBuffer  # (n_items,)
    sizes: DoubleBuffer  # (n_slots,) each row's size less the margin; infinite in the padding
    margin: float  # the share of a size that covers all rounding
    is_positive: bool  # whether all values are


class Spread(NamedTuple):
    """Scratch in which a query and a training row are written out densely."""

    rows: DoubleBuffer2D  # (2, n_features) zeros
    table: Table  # a view of them


@helper
def _limit(request: Request, query: int, size: float) -> float:
    return min(screen_bound(request, query) - size, 1e308)  # below the padding


@helper
def _exact_sum(train: Points, other: int, table: Table, row: int, spread: Spread) -> float:
    """Return `mixed_sum` of a query, which is spread out already, and a training row."""
    rows = train.table
    start, stop = span(rows, other)
    if table.n_features > _COLUMNS_PER_ITEM * (stop - start):
        return mixed_sum(train.kind, table, row, rows, other)
    for at in range(start, stop):
        spread.rows[_OTHER, rows.columns[at]] = rows.doubles[at]
    result = dense_sum(train.kind, spread.table, np.int64(_QUERY), spread.table, np.int64(_OTHER))
    for at in range(start, stop):
        spread.rows[_OTHER, rows.columns[at]] = 0
    return result


@kernel
def scan_postings(
    train: Points, postings: Postings, request: Request, shared: DoubleBuffer, spread: Spread
) -> None:
    """Offer each query the rows that their shared columns cannot rule out.

    Every metric is ``size(q) + size(x) - 2 shared(q, x)``.

    shared : (n_slots,) zeros; scratch for those sums
    """
    queries, found = request.queries, request.found
    table = queries.table
    for query in range(len(request.rows)):
        row, list_ = request.rows[query], request.lists[query]
        factor, size = screen_factor(queries, row), 0.0
        start, stop = span(table, row)
        cannot_cancel = train.kind == PRODUCTS and postings.is_positive
        for at in range(start, stop):
            value, column = table.doubles[at] * factor, table.columns[at]
            cannot_cancel &= value > 0
            spread.rows[_QUERY, column] = table.doubles[at]
            size += abs(value) if train.kind == ABSOLUTES else value * value
            for entry in range(postings.starts[column], postings.starts[column + 1]):
                posted = postings.values[np.uintp(entry)]
                if train.kind == ABSOLUTES:
                    common = (abs(value) + abs(posted) - abs(value - posted)) / 2
                else:
                    common = value * posted
                shared[np.uintp(postings.slots[np.uintp(entry)])] += common
        size *= 1 - postings.margin
        limit = _limit(request, query, size)
        # Short rows that share no column tie by the thousand. Those that share one go first,
        # as they mostly bring the bound below that tie.
        for sweep in range(2):
            for slot in range(0, len(shared), DOUBLE_LANES):
                overlaps = load_line(shared, slot)
                scores = load_line(postings.sizes, slot) - overlaps * 2.0
                lanes = bits(overlaps <= 0.0) if sweep else ~bits(overlaps <= 0.0)
                if sweep:
                    store(shared, slot, full_like(overlaps, 0.0))
                while lanes & bits(scores <= limit):
                    lanes &= bits(scores <= limit)
                    other, distance = postings.ids[slot + lowest_bit(lanes)], 1.0
                    lanes &= lanes - 1
                    if not (sweep and cannot_cancel):  # else they are at right angles
                        if train.kind == PRODUCTS:
                            exact = sparse_product(train.table, other, spread.rows[_QUERY])
                        else:
                            exact = _exact_sum(train, other, table, row, spread)
                        distance = as_distance(exact, queries, row, train, other)
                    if distance <= found.bounds[list_]:
                        offer(found, list_, distance, request.first_id + other)
                        limit = _limit(request, query, size)
        for at in range(start, stop):
            spread.rows[_QUERY, table.columns[at]] = 0
