"""A quantizer must hold nearly all rows and still tell them apart, or screening prunes nothing."""

import numpy as np

from skrbf._core.block import as_table
from skrbf._core.quantize import choose_quantizer

RNG = np.random.default_rng(0)


def test_heavy_tails_are_not_clipped():
    X = RNG.lognormal(size=(20_000, 4))
    quantizer = choose_quantizer(as_table(X))
    reach = np.linalg.norm(X - quantizer.origin, axis=1) * quantizer.scale
    assert np.mean(reach > quantizer.radius) < 0.002


def test_many_sentinels_leave_the_other_rows_their_resolution():
    X = RNG.normal(size=(20_000, 4))
    X[RNG.random(len(X)) < 0.2, 0] = -1e9
    quantizer = choose_quantizer(as_table(X))
    assert quantizer.scale > 5 * quantizer.slack
