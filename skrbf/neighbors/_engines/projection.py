"""Screen wide rows in a few principal directions, where that prunes well."""

from collections.abc import Callable

import numpy as np

from ..._core.block import Array, aligned_zeros, as_table
from ..._core.limits import serial_blas
from ..._core.quantize import Quantized, euclidean_quantizer, quantize
from ..._kernels.quantize import pack_rows
from ..._kernels.scan import project_rows

_MIN_FEATURES = 192
_MIN_ROWS = 8192
_N_FITTED = 768
_N_TRIED = 1024
_N_PROBES = 64
_MAX_SURVIVORS = 0.015  # an exact distance costs about 25 times a screened one


class Projection:
    """Maps quantized rows to their coordinates along some directions, and the norm of the rest.

    That never lengthens a distance, as long as the rounded directions are divided by their
    largest singular value. Rounding the result adds the slack of a second quantizer.
    """

    def __init__(self, directions: Array) -> None:
        self.depth, width = len(directions) + 1, directions.shape[1]
        basis = np.zeros((self.depth, width + width % 2), np.int16)
        basis[:-1, :width] = np.rint(directions * 2**14)
        exact = basis.astype(float)
        self.shrinkage = 1 / np.sqrt(np.linalg.eigvalsh(exact @ exact.T)[-1] * (1 + 1e-12))
        self.panels = aligned_zeros(basis.size // 2, np.int32)
        pack_rows(basis.view(np.int32), self.depth, self.panels, 0)
        # `half_norms` may miss 1 of a squared norm, and so the rest's norm may be 1 too long.
        quantizer = euclidean_quantizer(np.zeros(self.depth), 1.0)
        self.quantizer = quantizer._replace(slack=quantizer.slack + 1)

    def __call__(self, quantized: Quantized, sign: float = 1.0) -> Quantized:
        products = np.empty((len(quantized.pairs), self.depth), np.int32)
        project_rows(quantized.pairs, self.panels, products)
        rows = products[: len(quantized.half_norms)] * self.shrinkage
        rows[:, -1] = np.sqrt(2.0 * quantized.half_norms + 1 - np.einsum("ij,ij->i", rows, rows))
        return quantize(as_table(rows), np.arange(len(rows)), self.quantizer, sign)


def _as_floats(quantized: Quantized) -> Array:
    return quantized.pairs.view(np.int16)[: len(quantized.half_norms)].astype(np.float32)


def _probe_distances(rows: Array) -> Array:
    probes, tried = rows[-_N_PROBES:], rows[_N_FITTED:-_N_PROBES]
    return (probes**2).sum(axis=1)[:, None] + (tried**2).sum(axis=1) - 2 * probes @ tried.T


def find_projection(
    quantize_ids: Callable[[Array], Quantized], ids: Array, width: int
) -> Projection | None:
    """Return a projection for rows `ids`, or None if it would prune poorly.

    Any directions give a valid lower bound, so rough ones from a small sample will do.
    """
    if width < _MIN_FEATURES or len(ids) < _MIN_ROWS:
        return None
    n_picked = _N_FITTED + _N_TRIED + _N_PROBES
    quantized = quantize_ids(np.random.default_rng(0).choice(ids, n_picked, replace=False))
    rows, n_directions = _as_floats(quantized), 63 if width < 512 else 127
    fitted = rows[:_N_FITTED, :width] - rows[:_N_FITTED, :width].mean(axis=0)
    fitted /= np.linalg.norm(fitted, axis=1, keepdims=True) + 1  # a far row is just one more
    with serial_blas():  # BLAS threads would keep spinning on the cores of our own
        span = fitted.T @ (fitted @ fitted[:n_directions].T)
        projection = Projection(np.linalg.qr(span)[0].T)
        nearest = _probe_distances(rows).min(axis=1, keepdims=True)
        survivors = _probe_distances(_as_floats(projection(quantized))) <= nearest
    return projection if survivors.mean() < _MAX_SURVIVORS else None
