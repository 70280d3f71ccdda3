"""The hidden layer: radial units, and the distances that they are made from."""

import functools

import numpy as np
from scipy import sparse

from .._core.block import Array, Block, Matrix, as_table, round_up
from .._core.chunks import slices
from .._core.cost import tile_ns
from .._core.linalg import BLOCK
from .._core.pairwise import Pairwise, pack_panels
from .._core.record import Record, floats
from .._core.threads import SERIAL, Workers
from .._kernels.pairwise import SQUARED_DISTANCE
from .._kernels.simd import DOUBLE_LANES
from .._kernels.tiles import TILE_ROWS
from .._kernels.units import LOWEST_EXPONENT, PackedUnits, activate

BASES = "gaussian", "exponential", "mixed"

_CANCELLED = 1e-13  # of two squared norms: what is left of equal rows is rounding
_BAND_ROWS = 128  # rows that reuse a panel while it is in the cache


def softmax(values: Array) -> Array:
    """Normalise the exponentials of each row. SciPy's takes too long for one row."""
    values = np.maximum(values, -1e300)  # a row of overflowed distances stays finite
    values -= values.max(axis=1, keepdims=True)
    np.exp(values, out=values)
    values /= values.sum(axis=1, keepdims=True)
    return values


class Radial:
    """Computes ``a * r^2 + b * r``, or its exponential, at each row's distance r to each centre.

    By default that is the squared distance. The last ``len(caps)`` coordinates are capped.
    """

    def __init__(
        self,
        centers: Matrix,
        caps: Array,
        square_rates: Array | float = 1.0,
        root_rates: Array | float = 0.0,
        *,
        exponentiate: bool = False,
    ) -> None:
        self.centers, self.n_smooth = centers, centers.shape[1] - len(caps)
        n_centers = centers.shape[0]
        self.rates = np.zeros((2, round_up(n_centers, DOUBLE_LANES)))
        self.rates[0, :n_centers], self.rates[1, :n_centers] = square_rates, root_rates
        self.caps, self.exponentiate = np.array(caps), exponentiate

    @functools.cached_property
    def _packed(self) -> PackedUnits:
        return PackedUnits(
            smooth=pack_panels(self.centers[:, : self.n_smooth]),
            capped=pack_panels(self.centers[:, self.n_smooth :]),
            caps=self.caps,
            square_rates=self.rates[0],
            root_rates=self.rates[1],
            exponentiate=self.exponentiate,
        )

    @functools.cached_property
    def _to_sparse_rows(self) -> Pairwise:
        return Pairwise(self.centers, SQUARED_DISTANCE)

    @functools.cached_property
    def _sparse_centers(self) -> tuple[Matrix, Array]:
        return self.centers.T.tocsr(), (self.centers * self.centers).sum(axis=1)

    def _sparse_squares(self, rows: Matrix, workers: Workers) -> Array:
        if not sparse.issparse(self.centers):
            return self._to_sparse_rows(as_table(rows), workers)
        (by_column, norms), rows = self._sparse_centers, sparse.csr_array(rows)
        sizes = (rows * rows).sum(axis=1)[:, None] + norms
        squares = sizes - 2 * (rows @ by_column).toarray()
        return np.where(squares > _CANCELLED * sizes, squares, 0.0)

    def _fill(self, rows: Array, n_centers: int, out: Array) -> None:
        height = min(round_up(len(rows), TILE_ROWS), _BAND_ROWS)
        bands = np.zeros((height, self.n_smooth)), np.zeros((height, len(self.caps)))
        activate(rows, self._packed, n_centers, *bands, np.empty(TILE_ROWS * DOUBLE_LANES), out)

    def __call__(self, rows: Matrix, workers: Workers = SERIAL) -> Array:
        """Return (n_rows, n_centers)."""
        n_centers, width = self.centers.shape
        if rows.shape[1] != width:
            raise ValueError(f"The units have {width} coordinates, but the rows {rows.shape[1]}.")
        if sparse.issparse(rows) or sparse.issparse(self.centers):
            squares = self._sparse_squares(rows, workers)
            values = (
                squares * self.rates[0, :n_centers] + np.sqrt(squares) * self.rates[1, :n_centers]
            )
            return np.exp(values) * (values > LOWEST_EXPONENT) if self.exponentiate else values
        rows, out = np.ascontiguousarray(rows), np.empty((len(rows), n_centers))
        if len(rows):
            workers.run(
                lambda start, stop: self._fill(rows[start:stop], n_centers, out[start:stop]),
                len(rows),
                tile_ns(n_centers, width),
            )
        return out

    def among_centers(self, workers: Workers = SERIAL) -> Array:
        """Return the lower triangle of the values at the centres themselves."""
        if sparse.issparse(self.centers):
            return self(self.centers)
        centers, out = np.ascontiguousarray(self.centers), np.zeros((len(self.centers),) * 2)
        bands = slices(len(centers), BLOCK // 2)[::-1]
        workers.map(lambda band: self._fill(centers[band], band.stop, out[band]), bands)
        return out


class Units(Record):
    """At distance r from a centre of width s, the activation is the exponential of

    - ``-r^2 / (2 s^2)`` for the "gaussian" basis,
    - ``-r / s`` for the "exponential" one,
    - ``-r^2 / (2 s^2) - cusp * r / s`` for the "mixed" one.
    """

    centers: Matrix  # (n_centers, n_coordinates), sparse if they are wide sparse rows
    widths: Array = floats("n_centers")
    caps: Array = floats("n_capped")
    basis: str
    cusp: float
    normalize: bool  # then the activations are divided by their sum

    @property
    def is_kernel(self) -> bool:
        """Whether the units' activations at each other's centres form a kernel matrix."""
        return not self.normalize and bool((self.widths == self.widths[0]).all())

    @property
    def rates(self) -> tuple[Array, Array]:
        """What multiplies r^2 and r in each unit's exponent."""
        square, root = {"gaussian": (0.5, 0), "exponential": (0, 1), "mixed": (0.5, self.cusp)}[
            self.basis
        ]
        return -square / self.widths**2, -root / self.widths

    @functools.cached_property
    def radial(self) -> Radial:
        return Radial(self.centers, self.caps, *self.rates, exponentiate=not self.normalize)

    def __call__(self, rows: Matrix, workers: Workers = SERIAL) -> Array:
        """Return the activations, (n_rows, n_centers)."""
        values = self.radial(rows, workers)
        return softmax(values) if self.normalize else values

    def take(self, units: Array | slice) -> Units:
        return self.replace(centers=self.centers[units], widths=self.widths[units])

    def check(self) -> None:
        if self.basis not in BASES or not self.widths.min() > 0:
            raise ValueError("the basis is unknown, or a width is not positive")
        values = self.centers.data if sparse.issparse(self.centers) else self.centers
        if self.centers.shape[0] != len(self.widths) or not np.isfinite(values).all():
            raise ValueError("the centres are not finite, or not one for each width")


def typical_distance(rows: Block, caps: Array) -> float:
    """Return the median distance between a few different rows."""
    distances = Radial(rows.X[:64], caps, 0.0, 1.0)(rows.X[:200])
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def embed(squares: Array) -> Array:
    """Return coordinates for n points with the squared distances `squares` (n, n) among them."""
    squares = squares - squares.mean(axis=0)
    values, vectors = np.linalg.eigh((squares.mean(axis=1)[:, None] - squares) / 2)
    return vectors * np.sqrt(values.clip(0))
