"""Exact nearest-neighbour search, and the estimators built on it."""

from ._classifier import KNNClassifier
from ._regressor import KNNRegressor
from ._unsupervised import KNNTransformer, NearestNeighbors

__all__ = ["KNNClassifier", "KNNRegressor", "KNNTransformer", "NearestNeighbors"]
