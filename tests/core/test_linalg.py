import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skrbf._core import linalg
from skrbf._core.limits import serial_blas
from skrbf._core.threads import SERIAL, Workers


@pytest.mark.parametrize("size", [1, 7, 256, 600])
@serial_blas()
def test_every_routine_equals_numpys_on_any_threads(size):
    rows = np.random.default_rng(0).normal(size=(size + 5, size))
    gram, full = np.zeros((size, size)), rows.T @ rows + np.eye(size)
    linalg.add_gram(gram, rows, Workers(3))
    assert_allclose(np.tril(gram), np.tril(rows.T @ rows), atol=1e-10)
    factor = linalg.cholesky(gram, 1.0, Workers(3))
    assert_allclose(np.tril(factor), np.linalg.cholesky(full), atol=1e-9)
    assert_array_equal(np.tril(factor), np.tril(linalg.cholesky(gram, 1.0, SERIAL)))
    inverse, n_last = np.linalg.inv(full), size // 2 + 1
    assert_allclose(linalg.solve(factor, rows.T), inverse @ rows.T, atol=1e-9)
    assert_allclose(linalg.inverse_diagonal(factor, n_last, SERIAL), inverse.diagonal()[-n_last:])
    assert_allclose(linalg.invert(full.copy()), inverse, atol=1e-10)
    whitened = linalg.multiply(rows.copy(), linalg.invert_factor(factor))
    assert_allclose(whitened @ np.tril(factor).T, rows, atol=1e-9)
    single = linalg.cholesky(gram.astype(np.float32), 1.0, Workers(3))
    assert single.dtype == np.float32
    assert_allclose(np.tril(single), np.tril(factor), atol=1e-3)
    linalg.subtract_outer(full, rows.T.copy())
    assert_allclose(np.tril(full), np.eye(size), atol=1e-10)


def test_rounding_is_forgiven_but_not_an_indefinite_matrix():
    assert np.isfinite(
        np.tril(linalg.cholesky(np.ones((3, 3)) - 1e-9 * np.eye(3), 0, SERIAL))
    ).all()
    with pytest.raises(ValueError, match="Raise alpha"):
        linalg.cholesky(np.array([[1.0, 2], [2, 1]]), 0, SERIAL)
