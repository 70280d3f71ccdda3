"""Radial basis function networks."""

from ._classifier import RBFNetClassifier
from ._regressor import RBFNetRegressor

__all__ = ["RBFNetClassifier", "RBFNetRegressor"]
