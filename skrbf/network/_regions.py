"""Cut the space into overlapping regions, each with a network of its own.

Exact output weights take time in the cube of the rows. In regions of bounded size the time is
about linear. The rows are clustered into small cells, and each cell grows into a region by taking
in the rows with the least *margin*: how much farther they are from it than from their own cell.
A region's share in the output fades with the margin, so nothing jumps.

Rows are located by their squared distances to a few *landmarks*, which exist for any kind of
coordinate.
"""

import functools
import itertools

import numpy as np

from .._core.block import Array, as_table
from .._core.chunks import CACHE_ITEMS, row_chunks, slices
from .._core.linalg import map_with_blas
from .._core.pairwise import Pairwise
from .._core.record import Record, floats, integers
from .._core.threads import Workers
from .._kernels.pairwise import PRODUCT
from ._units import embed

N_LANDMARKS = 64
_CELL_SHARE = 0.6  # of a region, at most
_BLEND_SHARE = 0.5  # of the largest margin in a region; farther out, its rows lie all on one side
_CLUSTERED_ROWS = 256  # for each cell
_EXTRA_ROUNDS = 6
_CELLS_PER_PASS = 8  # over all the rows, whose reading would otherwise take most of the time


class Regions(Record):
    """A row's squared distance to each cell is linear in those to the landmarks, but for a term
    that all cells share."""

    directions: Array = floats("n_regions", "n_landmarks")  # the landmarks are the first centres
    offsets: Array = floats("n_regions")
    reaches: Array = floats("n_regions")  # the margin at which its share ends
    members: Array = integers("n_members")  # the centre of each unit, region after region
    starts: Array = integers("n_bounds")  # where each region's units begin, and their end

    @functools.cached_property
    def _project(self) -> Pairwise:
        return Pairwise(self.directions, PRODUCT)

    def shares(self, to_landmarks: Array) -> Array:
        """Return (n_rows, n_regions) each region's share in a row's output. Most are 0."""
        margins = self._project(as_table(to_landmarks)) + self.offsets
        margins -= margins.min(axis=1, keepdims=True)
        shares = np.maximum(self.reaches - margins, 0) / self.reaches
        return shares / shares.sum(axis=1, keepdims=True)

    def units_of(self, region: int) -> slice:
        return slice(self.starts[region], self.starts[region + 1])

    def check(self) -> None:
        if len(self.starts) != len(self.reaches) + 1 or not self.reaches.min() > 0:
            raise ValueError("a region has no units or no reach")


def _scores(points: Array, centers: Array) -> Array:
    """Return (n_centers, n_points) the squared distances, less each point's squared norm."""
    scores = (-2 * centers) @ points.T
    scores += (centers * centers).sum(axis=1, keepdims=True)
    return scores


def _nearest_cells(points: Array, centers: Array, workers: Workers) -> tuple[Array, Array]:
    """Return each point's cell, and its score there."""

    def search(rows: slice) -> tuple[Array, Array]:
        scores = _scores(points[rows], centers)
        return scores.argmin(axis=0), scores.min(axis=0)

    chunks = row_chunks(len(points), len(centers) + points.shape[1], CACHE_ITEMS // 2)
    labels, scores = zip(*map_with_blas(workers, search, chunks), strict=True)
    return np.concatenate(labels), np.concatenate(scores)


def _halves(points: Array) -> list[Array]:
    centred = points - points.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-300  # an outlier is one row
    axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    return np.array_split(points[np.argsort(points @ axis)], 2)


def _cell_centers(points: Array, limit: int, workers: Workers) -> Array:
    """Alternate Lloyd steps with halving each cell of over `limit` points.

    Plain k-means would spend its centres on the outskirts, and leave a dense core in one cell.
    """
    step = max(limit // _CLUSTERED_ROWS, 1)
    points, limit = points[::step].copy(), limit // step
    centers = points[:1]
    for _ in range((len(points) // limit).bit_length() + _EXTRA_ROUNDS):
        labels = _nearest_cells(points, centers, workers)[0]
        cells = np.split(points[labels.argsort(kind="stable")], np.bincount(labels).cumsum()[:-1])
        # The rows of a tiny cell do as well in the regions around it, and those cost no more.
        cells = [cell for cell in cells if 8 * len(cell) > limit]
        parts = [part for c in cells for part in (_halves(c) if len(c) > limit else [c])]
        centers = np.array([part.mean(axis=0) for part in parts])
    return centers


def cut_regions(to_landmarks: Array, size: int, n_shared: int, workers: Workers) -> Regions:
    """Return regions of `size` rows, beside the first `n_shared` rows, which belong to all.

    `to_landmarks` is (n_rows, n_landmarks). A region lists its rows in their given order.
    """
    n_landmarks = to_landmarks.shape[1]
    axes = embed(to_landmarks[:n_landmarks])
    projection = np.linalg.pinv(axes, 1e-4).T / -2  # de Silva and Tenenbaum (2004)
    points = to_landmarks[n_shared:] @ projection
    centers = _cell_centers(points, int(_CELL_SHARE * size), workers)
    least = _nearest_cells(points, centers, workers)[1]

    def grow(cells: slice) -> list[tuple[Array, float]]:
        grown = []
        for scores in _scores(points, centers[cells]):
            margins = scores - least
            nearest = np.argpartition(margins, size - 1)[:size]
            rows = np.append(np.arange(n_shared), n_shared + np.sort(nearest))
            grown.append((rows, _BLEND_SHARE * margins[nearest[-1]]))
        return grown

    parts = map_with_blas(workers, grow, slices(len(centers), _CELLS_PER_PASS))
    members, reaches = zip(*itertools.chain(*parts), strict=True)
    return Regions(
        directions=-2 * centers @ projection.T,
        offsets=(centers * centers).sum(axis=1),
        reaches=np.maximum(reaches, 1e-9 * (axes**2).mean() + 1e-300),
        members=np.concatenate(members),
        starts=np.cumsum([0, *map(len, members)]),
    )
