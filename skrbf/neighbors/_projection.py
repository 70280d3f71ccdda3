"""Screen wide rows in a few principal directions, where that prunes well."""

from collections.abc import Callable

import numpy as np

from .._core.block import Array, aligned_zeros, as_table
from .._core.screen import Copies, frame_of, shrink
from .._core.threads import SERIAL
from .._kernels.scan import project_rows
from .._kernels.screen import pack_rows

_MIN_FEATURES = 192
_MIN_ROWS = 8192
_N_FITTED = 768
_N_TRIED = 1024
_N_PROBES = 64
_MAX_SURVIVORS = 0.015  # an exact distance costs about 25 times a screened one


class Projection:
    """Maps copies to their coordinates along some directions, and the norm of the rest.

    That never lengthens a distance, as long as the rounded directions are divided by their
    largest singular value. Rounding the result adds the slack of a second frame.
    """

    def __init__(self, directions: Array) -> None:
        self.depth, width = len(directions) + 1, directions.shape[1]
        basis = np.zeros((self.depth, width + width % 2), np.int16)
        basis[:-1, :width] = np.rint(directions * 2**14)
        exact = basis.astype(float)
        self.unit = 1 / np.sqrt(np.linalg.eigvalsh(exact @ exact.T)[-1] * (1 + 1e-12))
        self.panels = aligned_zeros(basis.size // 2, np.int32)
        pack_rows(basis.view(np.int32), self.depth, self.panels, 0)
        # `halves` may miss 1 of a squared norm, and so the rest's norm may be 1 too long.
        frame = frame_of(np.zeros(self.depth), 1.0)
        self.frame = frame._replace(slack=frame.slack + 1)

    def __call__(self, copies: Copies, sign: float = 1.0) -> Copies:
        products = np.empty((len(copies.pairs), self.depth), np.int32)
        project_rows(copies.pairs, self.panels, products)
        rows = products[: len(copies.halves)] * self.unit
        rows[:, -1] = np.sqrt(2.0 * copies.halves + 1 - np.einsum("ij,ij->i", rows, rows))
        return shrink(as_table(rows), np.arange(len(rows)), self.frame, sign)


def _as_floats(copies: Copies) -> Array:
    return copies.pairs.view(np.int16)[: len(copies.halves)].astype(np.float32)


def _probe_distances(rows: Array) -> Array:
    probes, tried = rows[-_N_PROBES:], rows[_N_FITTED:-_N_PROBES]
    return (probes**2).sum(axis=1)[:, None] + (tried**2).sum(axis=1) - 2 * probes @ tried.T


def find_projection(
    copies_of: Callable[[Array], Copies], ids: Array, width: int
) -> Projection | None:
    """Return a projection for rows `ids`, or None if it would prune poorly.

    Any directions give a valid lower bound, so rough ones from a small sample will do.
    """
    if width < _MIN_FEATURES or len(ids) < _MIN_ROWS:
        return None
    n_picked = _N_FITTED + _N_TRIED + _N_PROBES
    copies = copies_of(np.random.default_rng(0).choice(ids, n_picked, replace=False))
    rows, n_directions = _as_floats(copies), 63 if width < 512 else 127
    fitted = rows[:_N_FITTED, :width] - rows[:_N_FITTED, :width].mean(axis=0)
    fitted /= np.linalg.norm(fitted, axis=1, keepdims=True) + 1  # a far row is just one more
    with SERIAL.blas():  # BLAS threads would keep spinning on the cores of our own
        span = fitted.T @ (fitted @ fitted[:n_directions].T)
        projection = Projection(np.linalg.qr(span)[0].T)
        nearest = _probe_distances(rows).min(axis=1, keepdims=True)
        survivors = _probe_distances(_as_floats(projection(copies))) <= nearest
    return projection if survivors.mean() < _MAX_SURVIVORS else None
