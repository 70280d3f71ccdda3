"""Decide whether wide rows can be screened in a few principal directions."""

from collections.abc import Callable

import numpy as np

from .._core.block import Array
from .._core.threads import SERIAL

_MIN_FEATURES = 192
_MIN_ROWS = 8192
_N_FITTED = 768
_N_TRIED = 1024
_N_PROBES = 64
_MAX_SURVIVORS = 0.015  # an exact distance costs about 25 times a screened one


def _squared_distances(a: Array, b: Array) -> Array:
    return (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T


def find_basis(shrink: Callable[[Array], Array], ids: Array, width: int) -> Array | None:
    """Return orthonormal float32 directions as rows, or None if they would prune poorly.

    `shrink` gives the float32 copies of some rows. Any orthonormal directions give a valid
    lower bound, so rough ones from a small sample will do.
    """
    if width < _MIN_FEATURES or len(ids) < _MIN_ROWS:
        return None
    n_picked = _N_FITTED + _N_TRIED + _N_PROBES
    picked = np.random.default_rng(0).choice(ids, n_picked, replace=False)
    fitted, tried, probes = np.split(shrink(picked), [_N_FITTED, _N_FITTED + _N_TRIED])
    depth = 64 if width < 512 else 128
    fitted = fitted - fitted.mean(axis=0)
    # At unit length a far row takes one direction at most, and float32 cannot overflow.
    fitted /= np.linalg.norm(fitted, axis=1, keepdims=True) + np.float32(1e-30)
    with SERIAL.blas():  # BLAS threads would keep spinning on the cores of our own
        span = fitted.T @ (fitted @ fitted[:depth].T)
        basis = np.linalg.qr(span.astype(np.float64))[0].astype(np.float32)
        nearest = _squared_distances(probes, tried).min(axis=1, keepdims=True)
        survivors = _squared_distances(probes @ basis, tried @ basis) <= nearest
    return np.ascontiguousarray(basis.T) if survivors.mean() < _MAX_SURVIVORS else None
