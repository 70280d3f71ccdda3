"""Exact distances between queries and training rows, which every engine ends in."""

from typing import NamedTuple

import numpy as np

from .found import Found, offer
from .jit import DoubleBuffer, DoubleBuffer2D, Doubles2D, LongBuffer, helper, kernel
from .table import PRODUCTS, SPARSE, SQUARES, Table, dense_sum, item, mixed_sum, power_below, term


class Points(NamedTuple):
    """Rows under a metric."""

    kind: int  # SQUARES, ABSOLUTES, or PRODUCTS for the cosine distance
    table: Table
    squared_norms: DoubleBuffer  # (n_rows,) for the cosine distance, and otherwise empty


class Request(NamedTuple):
    """Some queries, and where an engine should put their neighbours."""

    queries: Points
    rows: LongBuffer  # (n_queries,) each query's row of `queries`
    lists: LongBuffer  # (n_queries,) and its list in `found`
    first_id: int  # the id of the engine's row 0
    found: Found


@kernel
def square_norms(table: Table, start: int, stop: int, out: DoubleBuffer) -> None:
    for row in range(start, stop):
        if table.storage == SPARSE:
            out[row] = mixed_sum(np.int64(PRODUCTS), table, row, table, row)
        else:
            out[row] = dense_sum(np.int64(PRODUCTS), table, row, table, row)


@helper
def screen_factor(points: Points, row: int) -> float:
    """Return what the screens multiply a row by: for the cosine, to unit length."""
    if points.kind == PRODUCTS and points.squared_norms[row] > 0:
        return 1 / np.sqrt(points.squared_norms[row])
    return 1.0


@helper
def screen_bound(request: Request, query: int) -> float:
    """Return a query's bound as the screens see it: for the cosine, between unit rows."""
    bound = request.found.bounds[request.lists[query]]
    if request.queries.kind == PRODUCTS:  # |u - v|^2 = 2 (1 - cos), up to rounding of the norms
        return 2 * bound + (request.queries.table.n_features + 16) * 2.0**-49
    return bound


@helper
def as_distance(exact: float, a: Points, row: int, b: Points, other: int) -> float:
    """Turn the exact sum over two rows into their distance."""
    if a.kind != PRODUCTS:
        return exact
    a_size, b_size = a.squared_norms[row], b.squared_norms[other]
    if min(a_size, b_size) < 2.0**-1022:
        return 1.0
    # One rounded division of exact products: on integer data, equal angles tie exactly.
    # The powers of two only keep those products in range.
    a_scale, b_scale = 1 / power_below(a_size), 1 / power_below(b_size)
    square = (exact * a_scale) * (exact * b_scale) / ((a_size * a_scale) * (b_size * b_scale))
    cosine = np.sqrt(min(square, 1.0))
    return 1 - cosine if exact > 0 else 1 + cosine


@helper
def measure(request: Request, query: int, train: Points, other: int) -> bool:
    """Offer dense training row `other` to a query. Tell whether it was too far."""
    queries, row, list_ = request.queries, request.rows[query], request.lists[query]
    exact = dense_sum(train.kind, queries.table, row, train.table, other)
    distance = as_distance(exact, queries, row, train, other)
    if distance > request.found.bounds[list_]:
        return True
    offer(request.found, list_, distance, request.first_id + other)
    return False


@kernel
def box_distances(request: Request, boxes: Doubles2D, out: DoubleBuffer2D) -> None:
    """Write lower bounds (n_boxes, n_queries) on the distances to the dense rows in some boxes.

    A row of `boxes` holds the lowest values and then the highest, as the screens see them.
    """
    queries, width = request.queries, request.queries.table.n_features
    rounding = (width + 16) * 2.0**-49
    kind = SQUARES if queries.kind == PRODUCTS else queries.kind
    for query in range(len(request.rows)):
        row = request.rows[query]
        factor = screen_factor(queries, row)
        for box in range(len(boxes)):
            gap = 0.0
            for column in range(width):
                value = item(queries.table, row * width + column) * factor
                gap += term(
                    kind, value, min(max(value, boxes[box, column]), boxes[box, width + column])
                )
            out[box, query] = (
                (gap - rounding) / 2 if queries.kind == PRODUCTS else gap * (1 - rounding)
            )
