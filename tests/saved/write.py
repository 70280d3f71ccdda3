"""Write one small model of each estimator: ``python -m tests.saved.write``.

Run it once for each new format version. Never change a released version's file.
"""

import pickle
from pathlib import Path

from sklearn.datasets import load_iris

from skrbf import HierKMeans, KNNClassifier, MixedEncoder, RBFNetClassifier, RBFNetRegressor
from skrbf._core.estimator import FORMAT_VERSION

X, y = load_iris(return_X_y=True)


def fitted_models():
    models = [
        KNNClassifier("auto", weights="distance"),
        HierKMeans(3),
        RBFNetClassifier(6, metric="full"),
        RBFNetRegressor(),
        MixedEncoder(),
    ]
    return [model.fit(X[::5], y[::5]) for model in models]


def outputs(model):
    names = ("predict", "predict_proba", "transform")
    return {name: getattr(model, name)(X[1::30]) for name in names if hasattr(model, name)}


if __name__ == "__main__":
    saved = [(model, outputs(model)) for model in fitted_models()]
    Path(__file__).with_name(f"format{FORMAT_VERSION}.pkl").write_bytes(pickle.dumps(saved))
