"""An inverted index, for sparse rows."""

import numpy as np
from scipy import sparse

from ..._core.block import Array, Matrix, as_table, round_up
from ..._core.cost import ITEM_NS, NEIGHBOR_NS
from ..._kernels.measure import Points, Request
from ..._kernels.postings import Postings, Spread, scan_postings
from ..._kernels.simd import DOUBLE_LANES
from ..._kernels.table import ABSOLUTES
from .base import screen_factors


class PostingsEngine:
    """Adds up what each row shares with a query, column by column."""

    def __init__(self, X: Matrix, train: Points, ids: Array) -> None:
        self.train = train
        by_column = sparse.csc_array(X[ids])
        slots = by_column.indices.astype(np.int32, copy=False)
        values = by_column.data * screen_factors(train, ids)[slots]
        margin = (X.shape[1] + 16) * 2.0**-49
        sizes = np.full(round_up(len(ids), DOUBLE_LANES), np.inf)
        terms = np.abs(values) if train.kind == ABSOLUTES else values**2
        sizes[: len(ids)] = (1 - margin) * np.bincount(slots, terms, len(ids))
        self.postings = Postings(
            ids=ids,
            starts=by_column.indptr.astype(np.int64),
            slots=slots,
            values=values,
            sizes=sizes,
            margin=margin,
            is_positive=bool((values > 0).all()),
        )
        # A query like the rows visits each column's items as often as a row has that column.
        n_visits = (np.diff(by_column.indptr) ** 2.0).sum() / len(ids)
        self.query_ns = 10 * NEIGHBOR_NS + 2 * ITEM_NS * (len(ids) + n_visits)

    def search(self, request: Request) -> None:
        shared = np.zeros(len(self.postings.sizes))
        rows = np.zeros((2, self.train.table.n_features))
        scan_postings(self.train, self.postings, request, shared, Spread(rows, as_table(rows)))
