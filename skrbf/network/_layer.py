"""The pass from coordinates through the hidden layer to outputs."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .._core.block import Array, Matrix, as_table
from .._core.chunks import CACHE_ITEMS, row_chunks
from .._core.pairwise import Pairwise
from .._core.record import Record
from .._kernels.pairwise import PRODUCT
from ._regions import Regions
from ._units import Radial, Units


class HiddenLayer(Record):
    """One unit for each centre; or with regions, one for each centre in each of its regions.

    There, a unit's activation is multiplied by its region's share.
    """

    units: Units
    regions: Regions | None

    @property
    def unit_centers(self) -> Array | slice:
        """Each unit's position among the centres."""
        return self.regions.members if self.regions else slice(None)

    @property
    def n_units(self) -> int:
        return len(self.regions.members if self.regions else self.units.widths)

    @functools.cached_property
    def spans(self) -> list[slice]:
        """Where each region's units lie among all. Without regions, there is one."""
        if self.regions is None:
            return [slice(0, self.n_units)]
        return [self.regions.units_of(at) for at in range(len(self.regions.starts) - 1)]

    @functools.cached_property
    def _to_landmarks(self) -> Radial:
        assert self.regions is not None
        return Radial(self.units.centers[: self.regions.directions.shape[1]], self.units.caps)

    @functools.cached_property
    def _by_region(self) -> dict[int, Units]:
        """Filled as queries reach each region."""
        return {} if self.regions else {0: self.units}

    def _units_in(self, region: int) -> Units:
        if region not in self._by_region:
            assert self.regions is not None
            self._by_region[region] = self.units.take(self.regions.members[self.spans[region]])
        return self._by_region[region]

    def pieces(self, points: Matrix) -> Iterator[tuple[int, Any, Array | float, Array]]:
        """Yield a region, some rows in it, its share (n, 1) in them, and its units' activations."""
        if self.regions is None:
            for rows in row_chunks(points.shape[0], self.n_units, CACHE_ITEMS // 4):
                yield 0, rows, 1.0, self.units(points[rows])
            return
        shares = self.regions.shares(self._to_landmarks(points))
        for region in np.flatnonzero(shares.any(axis=0)).tolist():
            inside, units = shares[:, region].nonzero()[0], self._units_in(region)
            for part in row_chunks(len(inside), len(units.widths), CACHE_ITEMS // 4):
                yield (
                    region,
                    inside[part],
                    shares[inside[part], region, None],
                    units(points[inside[part]]),
                )

    def activations(self, points: Matrix) -> Matrix:
        """Return (n_rows, n_units), as a sparse matrix if there are regions."""
        if self.regions is None:
            return self.units(points)
        values, rows, units = [], [], []
        for region, inside, shares, activations in self.pieces(points):
            span = self.spans[region]
            values.append((shares * activations).ravel())
            rows.append(np.repeat(inside, activations.shape[1]))
            units.append(np.tile(np.arange(span.start, span.stop), len(activations)))
        entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(units))
        return sparse.csr_array(entries, (points.shape[0], self.n_units))

    def check(self) -> None:
        if self.regions is not None:
            members, starts = self.regions.members, self.regions.starts
            if not 0 <= members.min() <= members.max() < len(self.units.widths):
                raise ValueError("a region names a centre that does not exist")
            if starts[0] != 0 or starts[-1] != len(members) or (np.diff(starts) < 1).any():
                raise ValueError("the regions' units overlap")


class Head:
    """A linear layer over the activations, with `coef` of shape (n_outputs, n_units)."""

    def __init__(self, layer: HiddenLayer, coef: Array, intercept: Array) -> None:
        self.layer, self.coef, self.intercept = layer, coef, intercept
        self._products: dict[int, Pairwise] = {}

    def __call__(self, points: Matrix) -> Array:
        """Return (n_rows, n_outputs). A row's sum runs over its regions in order, in any batch."""
        outputs = np.zeros((points.shape[0], len(self.coef)))
        for region, rows, shares, activations in self.layer.pieces(points):
            if region not in self._products:
                self._products[region] = Pairwise(self.coef[:, self.layer.spans[region]], PRODUCT)
            outputs[rows] += shares * self._products[region](as_table(activations))
        return outputs + self.intercept
