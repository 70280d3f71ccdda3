import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skrbf.datasets import load_balance_scale, load_sonar


def test_balance_scale():
    data = load_balance_scale()
    assert np.unique(data.data, axis=0).shape == (625, 4)
    assert np.bincount(data.target).tolist() == [49, 288, 288]
    label = dict(zip(map(tuple, data.data), data.target_names[data.target], strict=True))
    assert [label[1, 4, 2, 2], label[2, 3, 5, 1], label[5, 1, 2, 3]] == ["B", "L", "R"]


def test_sonar():
    data = load_sonar()
    assert data.data.shape == (208, 60)
    assert data.target_names[data.target].tolist() == ["R"] * 97 + ["M"] * 111
    assert (data.data.min(), data.data.max()) == (0, 1)
    assert data.data[[0, -1], -1].tolist() == [0.0032, 0.0115]
    assert "Gorman" in data.DESCR


@pytest.mark.parametrize("load", [load_balance_scale, load_sonar])
def test_every_form_holds_the_same_data(load):
    data, framed = load(), load(as_frame=True)
    assert data.frame is None
    assert data.data.dtype == np.float64
    assert list(framed.frame) == [*data.feature_names, "target"]
    for as_frame in (False, True):
        X, y = load(return_X_y=True, as_frame=as_frame)
        assert hasattr(X, "iloc") == hasattr(y, "iloc") == as_frame
        assert_array_equal(X, data.data)
        assert_array_equal(y, data.target)


def test_only_frames_need_pandas(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert len(load_sonar().data) == 208
    with pytest.raises(ImportError, match="requires pandas"):
        load_sonar(as_frame=True)
