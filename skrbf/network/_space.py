"""The space in which units live, and the map from cells into it."""

import functools

import numpy as np
from scipy import sparse

from .._core.block import Array, Matrix, as_matrix, as_table, dense
from .._core.chunks import KEPT_ITEMS
from .._core.pairwise import Pairwise
from .._core.record import Record, floats, integers
from .._kernels.pairwise import PRODUCT
from ._warps import Warp

WIDE = 2048  # more numeric columns than this are words or pixels: they stay sparse, and unwarped
UNCAPPED = 1e30
LEVEL_GAP = 2.0**60  # between the coordinates of two levels: above any cap

_MISSING_CODE = -2.0  # a level of its own. The reader gives unseen levels -1


class Space(Record):
    """Maps a row of cells to its coordinates, in any batch alike. They are, in order:

    - *smooth* ones, ``warp((x - offset) * scale) @ metric``, where a missing cell is the offset;
    - the ranks of some of those columns;
    - one for each category, and one for each numeric column that had missing cells.

    All but the first kind are *capped*: see `_kernels/units.py`.
    """

    offset: Array = floats("n_features")  # for a column that is left out, its usual value
    columns: Array = integers("n_numeric")  # the numeric columns that vary
    scale: Array = floats("n_numeric")
    limit: float  # on the scaled values' magnitude
    warp: Warp | None
    metric: Array  # (n_numeric, n_smooth), or (n_numeric,) for a diagonal one
    ranked: Array = integers("n_ranked")  # positions in `columns`
    categories: Array = integers("n_categories")  # columns
    flagged: Array = integers("n_flagged")  # columns
    level_factor: float  # from a cell's code to its coordinate
    caps: Array = floats("n_capped")

    @property
    def n_smooth(self) -> int:
        return self.metric.shape[-1]

    @property
    def square_metric(self) -> Array:
        """The weights, or the symmetric matrix, that give the same distances as `metric`."""
        if self.metric.ndim == 1:
            return self.metric
        axes, stretches, _ = np.linalg.svd(self.metric, full_matrices=False)
        return (axes * stretches) @ axes.T

    @functools.cached_property
    def _mix(self) -> Pairwise | None:
        return Pairwise(self.metric.T, PRODUCT) if self.metric.ndim == 2 else None

    @functools.cached_property
    def _used(self) -> Array | slice:
        return slice(None) if len(self.columns) == len(self.offset) else self.columns

    def _scaled(self, centred: Array, scale: Array) -> Array:
        with np.errstate(over="ignore"):
            values = centred * scale
        limit = min(self.limit, 1e150)  # squares stay finite
        np.minimum(np.maximum(values, -limit, out=values), limit, out=values)
        np.copyto(values, 0.0, where=np.isnan(values))
        return values

    def __call__(self, X: Matrix) -> Matrix:
        """Return the coordinates of some rows. Wide sparse rows stay sparse."""
        numbers, offset = X[:, self._used], self.offset[self._used]
        if sparse.issparse(X) and len(offset) > WIDE and self._mix is None:
            # The offsets are medians, so they are zero wherever a column is mostly zero.
            numbers = numbers - sparse.csr_array(offset[None])[np.zeros(X.shape[0], int)]
            numbers.data = self._scaled(numbers.data, self.scale[numbers.indices])
            numbers.data *= self.metric[numbers.indices]
            if not len(self.caps):
                return as_matrix(numbers)
            parts = [numbers.toarray()]
        else:
            smooth = self._scaled(dense(numbers) - offset, self.scale)
            smooth, ranks = self.warp(smooth) if self.warp else (smooth, smooth)
            smooth = self._mix(as_table(smooth)) if self._mix else smooth * self.metric
            if not len(self.caps):
                return smooth
            parts = [smooth, ranks[:, self.ranked]]
        codes = dense(X[:, self.categories]) * self.level_factor
        np.copyto(codes, _MISSING_CODE * LEVEL_GAP, where=np.isnan(codes))
        return np.concatenate([*parts, codes, np.isnan(dense(X[:, self.flagged])) * LEVEL_GAP], 1)

    def inverse(self, points: Matrix) -> Matrix:
        """Return the cells at some points. Many wide sparse points stay sparse."""
        n_points, n_features = points.shape[0], len(self.offset)
        if sparse.issparse(points) and n_points * n_features > KEPT_ITEMS:
            values = points.data / (self.metric * self.scale)[points.indices]
            fields = values, self.columns[points.indices], points.indptr
            offsets = sparse.csr_array(self.offset[None])[np.zeros(n_points, int)]
            return sparse.csr_array(fields, (n_points, n_features)) + offsets
        smooth, capped = np.split(dense(points), [self.n_smooth], axis=1)
        codes, flags = np.split(capped[:, len(self.ranked) :], [len(self.categories)], axis=1)
        smooth = smooth @ np.linalg.pinv(self.metric) if self._mix else smooth / self.metric
        scaled = self.warp.inverse(np.ascontiguousarray(smooth)) if self.warp else smooth
        cells = np.tile(self.offset, (n_points, 1))
        cells[:, self.columns] += scaled / self.scale
        is_missing = codes == _MISSING_CODE * LEVEL_GAP
        cells[:, self.categories] = np.where(is_missing, np.nan, codes / self.level_factor)
        cells[:, self.flagged] += np.where(flags > 0, np.nan, 0)
        return cells

    def by_column(self, values: Array, filler: float) -> Array:
        """Spread a vector or a matrix over all the input columns, from those in `columns`."""
        result = np.full(len(self.offset), filler)
        result = np.diag(result) if values.ndim == 2 else result
        result[np.ix_(*[self.columns] * values.ndim)] = values
        return result

    def check(self) -> None:
        n_numeric, n_capped = len(self.columns), len(self.caps)
        if self.metric.ndim not in (1, 2) or len(self.metric) != n_numeric:
            raise ValueError(f"the metric has shape {self.metric.shape}")
        if not np.isfinite(self.metric).all():
            raise ValueError("the metric is not finite")
        if n_capped != len(self.ranked) + len(self.categories) + len(self.flagged):
            raise ValueError(f"there are {n_capped} caps")
        if self.warp and len(self.warp.starts) != n_numeric + 1:
            raise ValueError("the warp has other columns")
