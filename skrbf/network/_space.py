"""The space in which units live: columns centred, scaled, and perhaps mixed."""

from typing import Any

import numpy as np
from scipy import sparse

from .._core.block import Array, Block, Matrix, as_matrix, as_table, dense
from .._core.pairwise import Pairwise
from .._core.sample import Sample
from .._kernels.pairwise import PRODUCT

_STATISTICS_ITEMS = 2**23
_WIDE = 256  # this many columns are usually pixels, words or embeddings
_ROBUST_LIMIT = 1e6  # sentinels end up here: far from all rows, yet harmless in sums


class Space:
    """Maps a row to ``clip((x - offset) * scale, limit) @ metric``, in any batch alike.

    `metric` is a symmetric matrix, or a vector that stands for a diagonal one.
    """

    def __init__(self, offset: Array, scale: Array, limit: float, metric: Array) -> None:
        self.offset, self.scale, self.limit, self.metric = offset, scale, limit, metric
        self._mix = Pairwise(metric, PRODUCT) if metric.ndim == 2 else None

    def __reduce__(self) -> Any:  # packed panels are not worth sending to a worker
        return Space, (self.offset, self.scale, self.limit, self.metric)

    def with_metric(self, metric: Array) -> "Space":
        return Space(self.offset, self.scale, self.limit, metric)

    def _place(self, values: Array, columns: Any) -> Array:
        values = values * self.scale[columns]
        np.minimum(np.maximum(values, -self.limit, out=values), self.limit, out=values)
        if self._mix is None:
            values *= self.metric[columns]
        return values

    def transform(self, X: Matrix) -> Matrix:
        # Narrow sparse rows go the dense way, which gives them the very same result.
        if isinstance(X, np.ndarray) or self._mix or X.shape[1] < _WIDE:
            X = X if isinstance(X, np.ndarray) else X.toarray()
            rows = self._place(X - self.offset, slice(None))
            return self._mix(as_table(rows)) if self._mix else rows
        # The offsets are medians, so they are zero wherever a column is mostly zero.
        X = X - sparse.csr_array(self.offset[None])[np.zeros(X.shape[0], int)]
        X.data = self._place(X.data, X.indices)
        return as_matrix(X)

    def transform_block(self, block: Block) -> Block:
        return Block.of(self.transform(block.X), block.weights, targets=block.targets)

    def inverse(self, points: Array) -> Array:
        unmixed = np.linalg.solve(self.metric, points.T).T if self._mix else points / self.metric
        return unmixed / self.scale + self.offset


def _robust_spreads(ordered: Array, span: Array) -> list[Array]:
    """Return a winsorised deviation and a trimmed range of sorted columns."""

    def bounds(tail: float) -> tuple[Array, Array]:
        n_cut = max(int(tail * len(ordered)), 1) if len(ordered) > 10 else 0
        return ordered[n_cut], ordered[-1 - n_cut]

    low, high = bounds(0.01)
    deviation = np.where(high > low, (ordered.clip(low, high) - low).std(axis=0), span / 2)
    low, high = bounds(0.001)
    extent = np.where(high > low, high - low, span)
    # Both come out the size of a deviation, so a given width means about the same in either.
    ratios = deviation[extent > 0] / extent[extent > 0]
    return [deviation, extent * (np.median(ratios) if len(ratios) else 1)]


def _deviation(block: Block, offset: Array, span: Array) -> Array:
    rows = Space(offset, 1 / span, np.inf, np.ones(len(span))).transform(block.X)
    shares = block.weights / block.weights.sum()
    return span * np.sqrt((shares @ (rows * rows) - (shares @ rows) ** 2).clip(0))


def candidate_spaces(sample: Sample, head: Block, scaling: str | None, unit: float) -> list[Space]:
    """Return the spaces that `scaling` allows. `unit` is what the rows were multiplied by."""
    width = head.table.n_features
    ordered = np.sort(dense(head.X[: _STATISTICS_ITEMS // width + 1]), axis=0)
    offset, span = (ordered[len(ordered) // 2].copy(), sample.ranges[1] - sample.ranges[0])
    filler = span.max() or 1.0  # for constant columns; it scales with the data

    spreads, limit = [span], np.inf
    if scaling == "robust":
        spreads, limit = _robust_spreads(ordered, span), _ROBUST_LIMIT
        if width >= _WIDE and span.any():
            spreads.append(np.full(width, np.median(spreads[1][span > 0])))
    elif scaling == "standard":
        spreads = [_deviation(sample.block, offset, np.where(span > 0, span, filler))]
    elif scaling is None:
        spreads = [np.full(width, unit)]
    return [
        Space(offset, 1 / np.where(spread > 1e-300, spread, filler), limit, np.ones(width))
        for spread in spreads
    ]
