"""Write encoders as release 0.1.0 saved them: run this file with that release installed.

The files are named after the scikit-learn that wrote them, as 0.1.0 nested its estimators.
Never rewrite them.
"""

import datetime as dt
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
import skops.io
from sklearn.pipeline import make_pipeline

from skrbf import KNNClassifier, MixedEncoder

N_ROWS = 90


def training_table():
    def cycle(*cells):
        return [cells[row % len(cells)] for row in range(N_ROWS)]

    rows = np.arange(N_ROWS)
    days = pd.date_range("2024-01-01", periods=N_ROWS)
    return pd.DataFrame(
        {
            "number": np.where(rows % 7, np.sqrt(rows), np.nan),
            "sentinel": np.where(rows % 9, rows, -9999),
            "huge": rows + 2**62,
            "constant": 5.0,
            "flag": cycle(True, False),
            "date": days,
            "duration": days - days[0],
            "time": cycle(dt.time(1), dt.time(2, 30), None),
            "rank": pd.Categorical(cycle("low", "high", None), ["low", "mid", "high"], True),
            "number rank": pd.Categorical(cycle(30, 10), [30, 20, 10], True),
            "date rank": pd.Categorical(cycle(*days[:3]), days[:3], True),
            "text": cycle("Oslo", "Lima", None, "", "007"),
            "few numbers": cycle("1", "2", "?"),
            "codes": pd.Categorical(cycle(10, 2, 3)),
            "date codes": pd.Categorical(cycle(*days[:2])),
            "mixed": cycle(1, "?", 2.5, True, None),
            "many": [f"level {row % 70}" for row in rows],
            "id": [f"id{row}" for row in rows],
            "number as text": ["refused", "1,000", *map(str, rows[2:] / 4)],
            "date as text": ["?", "25/04/2022", *days[2:].strftime("%Y-%m-%d")],
            "empty": None,
        }
    )


def queries():
    """Return the first training rows, then cells that are unseen, out of range or missing."""
    table = training_table().head(12)
    changes = {
        "number": 1e6,
        "huge": 2**62 - 40,
        "constant": 5.5,
        "date": pd.Timestamp("2030-01-01"),
        "rank": "new",
        "text": "Kyiv",
        "codes": 7,
        "many": "level 69",
        "number as text": "abc",
        "empty": "late",
    }
    changed = table.head(1).astype(object).assign(**changes)
    missing = pd.DataFrame([[None] * table.shape[1]], columns=table.columns)
    return pd.concat([table.astype(object), changed, missing], ignore_index=True)


def outputs(encoder, pipeline):
    return {
        "features": encoder.transform(queries()).tolist(),
        "names": encoder.get_feature_names_out().tolist(),
        "kinds": list(encoder.kinds_),
        "probabilities": pipeline.predict_proba(queries()).tolist(),
    }


if __name__ == "__main__":
    X, y = training_table(), np.arange(N_ROWS) % 3
    encoder = MixedEncoder().fit(X)
    pipeline = make_pipeline(MixedEncoder(max_categories=3), KNNClassifier(weights="distance"))
    pipeline.fit(X.head(30), y[:30])
    stem = Path(__file__).with_name(
        "encoders-sklearn" + "".join(sklearn.__version__.split(".")[:2])
    )
    saved = encoder, pipeline, MixedEncoder(max_categories=9), outputs(encoder, pipeline)
    stem.with_suffix(".pkl").write_bytes(pickle.dumps(saved))
    stem.with_suffix(".skops").write_bytes(skops.io.dumps(encoder, compression=8))
