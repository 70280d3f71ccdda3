import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skrbf import MixedEncoder
from tests.saved import encoders

SAVED = Path(encoders.__file__).parent

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning", "ignore:.*(carry nothing|too rare)"
)


@pytest.fixture
def encoder():
    table = encoders.training_table()
    table.loc[0, "number as text"] = "?"
    return MixedEncoder().fit(table)


def test_round_trips(encoder, tmp_path):
    X = encoders.queries().head(12).assign(**{"number as text": "1,000"})
    joblib.dump(encoder, tmp_path / "encoder")
    assert b"sklearn." not in pickle.dumps(encoder)
    for loaded in (
        pickle.loads(pickle.dumps(encoder)),
        joblib.load(tmp_path / "encoder", mmap_mode="r"),
        skops.io.loads(skops.io.dumps(encoder), ["skrbf.preprocessing._encoder.MixedEncoder"]),
    ):
        assert_array_equal(loaded.transform(X), encoder.transform(X))
        assert_array_equal(loaded.get_feature_names_out(), encoder.get_feature_names_out())


@pytest.mark.parametrize(
    "change",
    [
        {"scales": np.zeros((2, 5))},
        {"n_paired": np.full(21, 99)},
        {"has_indicator": np.full(21, -1)},
        {"schema": {"columns": ()}},
    ],
)
def test_inconsistent_state_is_refused(encoder, change):
    state = encoder.__getstate__()
    state["_model"] |= change
    with pytest.raises(ValueError, match="inconsistent"):
        MixedEncoder().__setstate__(state)


@pytest.mark.parametrize("writer", ["sklearn16", "sklearn19"])
def test_format_1_gives_the_same_outputs(writer):
    path = SAVED / f"encoders-{writer}.pkl"
    encoder, pipeline, unfitted, expected = pickle.loads(path.read_bytes())
    trusted = skops.io.get_untrusted_types(file=path.with_suffix(".skops"))
    from_skops = skops.io.load(path.with_suffix(".skops"), trusted)
    for loaded in (encoder, from_skops, pickle.loads(pickle.dumps(encoder))):
        outputs = encoders.outputs(loaded, pipeline)
        assert_allclose(outputs.pop("probabilities"), expected["probabilities"], atol=1e-12)
        for name, values in outputs.items():
            assert_array_equal(values, expected[name])
    assert encoder.ignored_features_ == ["id", "empty"]
    assert encoder.inverse_transform(expected["features"])[1, :3].tolist() == [1, 1, 2**62 + 1]
    assert clone(unfitted).get_params() == {
        "max_categories": 9,
        "categorical_features": "from_dtype",
        "n_jobs": None,
    }
