"""One small model of each estimator, as in format1.pkl. `paths.py` writes newer files."""

from sklearn.datasets import load_iris

from skrbf import HierKMeans, KNNClassifier, MixedEncoder, RBFNetClassifier, RBFNetRegressor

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
