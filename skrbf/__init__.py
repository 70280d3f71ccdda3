"""Fast, exact KNN, hierarchical-seeded k-means and RBF networks for scikit-learn."""

from .cluster import HierKMeans
from .neighbors import KNNClassifier, KNNRegressor, KNNTransformer, NearestNeighbors
from .network import RBFNetClassifier, RBFNetRegressor
from .preprocessing import MixedEncoder

__version__ = "0.1.0"

__all__ = [
    "HierKMeans",
    "KNNClassifier",
    "KNNRegressor",
    "KNNTransformer",
    "MixedEncoder",
    "NearestNeighbors",
    "RBFNetClassifier",
    "RBFNetRegressor",
]
