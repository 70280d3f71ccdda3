"""Groups of rows that lie too far apart for one screen, each with an engine of its own."""

import numpy as np

from ..._core.block import Array, Matrix, dense
from ..._core.chunks import row_chunks
from ..._kernels.measure import Points, Request, box_distances
from .base import Engine, narrowed, screen_factors

_N_SAMPLED = 256
_TAIL = 0.05  # a cut ignores this share of outliers at each end


def _screened(X: Matrix, train: Points, ids: Array) -> Array:
    return dense(X[ids]) * screen_factors(train, ids)[:, None]


def split(X: Matrix, train: Points, ids: Array) -> list[Array]:
    """Cut rows in the middle of their widest column. Return the sides that hold any."""
    sample = np.sort(_screened(X, train, ids[:: len(ids) // _N_SAMPLED + 1]), axis=0)
    n_ignored = int(_TAIL * len(sample))
    lowest, highest = sample[n_ignored], sample[-1 - n_ignored]
    axis = (highest - lowest).argmax()
    is_low = X[ids, axis] * screen_factors(train, ids) < (lowest[axis] + highest[axis]) / 2
    return [side for side in (ids[is_low], ids[~is_low]) if len(side)]


class CellEngine:
    """Searches each query's nearest cell, and then the others that lie within its bound."""

    def __init__(self, X: Matrix, train: Points, cells: list[tuple[Array, Engine]]) -> None:
        self.engines = [engine for _, engine in cells]
        self.query_ns = max(engine.query_ns for engine in self.engines)
        # (n_cells, 2, n_features) the lowest and the highest values, as the screens see them
        self.boxes = np.tile([[np.inf], [-np.inf]], (len(cells), 1, X.shape[1]))
        for (lowest, highest), (ids, _) in zip(self.boxes, cells, strict=True):
            for chunk in row_chunks(len(ids), X.shape[1]):
                rows = _screened(X, train, ids[chunk])
                np.minimum(lowest, rows.min(axis=0), out=lowest)
                np.maximum(highest, rows.max(axis=0), out=highest)

    def search(self, request: Request) -> None:
        gaps = np.empty((len(self.engines), len(request.rows)))
        box_distances(request, self.boxes.reshape(len(gaps), -1), gaps)
        is_nearest = gaps.argmin(axis=0) == np.arange(len(gaps))[:, None]
        for is_due in (is_nearest, ~is_nearest):
            for cell in (
                (is_due & (gaps <= request.found.bounds[request.lists])).any(1).nonzero()[0]
            ):
                chosen = is_due[cell] & (gaps[cell] <= request.found.bounds[request.lists])
                if chosen.any():
                    self.engines[cell].search(narrowed(request, chosen))
