"""Cut the space into overlapping regions, each with a network of its own.

Exact output weights take time in the cube of the rows. In regions of bounded size the time is
about linear. A balanced tree halves the rows again and again. Rows near a cut go to both sides,
and across the middle of that band the two sides' outputs are blended, so nothing jumps.

Cuts are planes among a row's squared distances to a few *landmarks*, which exist for any kind
of coordinate.
"""

import functools
import math

import numpy as np

from .._core.block import Array, as_table
from .._core.pairwise import Pairwise
from .._core.record import Record, floats, integers
from .._kernels.pairwise import PRODUCT

N_LANDMARKS = 64
# A row lies in at most this many regions on average, which keeps the time linear. Few rows get
# less, or they could as well be solved whole.
_MAX_OVERLAP = 3
_ROWS_PER_OVERLAP = 3500
_AXIS_ROWS = 1024


class Regions(Record):
    """Node i has children 2 i + 1 and 2 i + 2. The leaves are the regions, from left to right."""

    directions: Array = floats("n_cuts", "n_landmarks")  # the landmarks are the first centres
    blend_starts: Array = floats("n_cuts")  # along the direction, the right side's share
    blend_stops: Array = floats("n_cuts")  # rises from 0 to 1 between these
    members: Array = integers("n_members")  # the centre of each unit, region after region
    starts: Array = integers("n_starts")  # where each region's units begin, and their end

    @functools.cached_property
    def _project(self) -> Pairwise:
        return Pairwise(self.directions, PRODUCT)

    def shares(self, to_landmarks: Array) -> Array:
        """Return (n_rows, n_regions) each region's share in a row's output. Most are 0."""
        places = self._project(as_table(to_landmarks)) - self.blend_starts
        spans = np.maximum(self.blend_stops - self.blend_starts, 1e-300)
        rightward = np.minimum(np.maximum(places, 0), spans) / spans
        shares = np.ones((len(places), 1))
        while (width := shares.shape[1]) <= len(self.directions):
            right = rightward[:, width - 1 : 2 * width - 1]
            shares = np.stack([shares * (1 - right), shares * right], 2).reshape(len(shares), -1)
        return shares

    def units_of(self, region: int) -> slice:
        return slice(self.starts[region], self.starts[region + 1])

    def check(self) -> None:
        n_regions = len(self.starts) - 1
        if n_regions != len(self.directions) + 1 or n_regions & (n_regions - 1):
            raise ValueError("the regions do not form a complete tree")


def _main_axis(points: Array) -> Array:
    """Return the direction in which squared distances to landmarks tell the points apart most."""
    points = points[:: len(points) // _AXIS_ROWS + 1]
    # A row that is far from all landmarks alike lies in no direction.
    centred = points - points.mean(axis=1, keepdims=True)
    centred -= centred.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-300  # an outlier is one row
    return np.linalg.eigh(centred.T @ centred)[1][:, -1]


def cut_regions(to_landmarks: Array, size: int, n_shared: int) -> Regions:
    """Return regions of at most about `size` rows. The first `n_shared` rows belong to all.

    `to_landmarks` is (n_rows, n_landmarks). A region lists its rows in their given order.
    """
    n_rows = len(to_landmarks)
    overlap = min(max(n_rows / _ROWS_PER_OVERLAP, 1.1), _MAX_OVERLAP)
    depth = max(math.ceil(math.log2(overlap * (n_rows - n_shared) / size)), 1)
    band_share = (overlap ** (1 / depth) - 1) / 2  # of a node's rows, for each side from the other
    nodes, cuts = [np.arange(n_shared, n_rows)], []
    for _ in range(depth):
        children: list[Array] = []
        for rows in nodes:
            points = to_landmarks[rows]
            direction = _main_axis(points)
            places = points @ direction
            order, half, band = places.argsort(), len(rows) // 2, int(band_share * len(rows))
            cuts.append((direction, *places[order[[half - band // 2, half + band // 2]]]))
            children += np.sort(rows[order[: half + band]]), np.sort(rows[order[half - band :]])
        nodes = children
    directions, blend_starts, blend_stops = map(np.array, zip(*cuts, strict=True))
    members = [np.append(np.arange(n_shared), rows) for rows in nodes]
    return Regions(
        directions=directions,
        blend_starts=blend_starts,
        blend_stops=blend_stops,
        members=np.concatenate(members),
        starts=np.cumsum([0, *map(len, members)]),
    )
