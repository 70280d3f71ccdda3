"""Fast, exact KNN, hierarchical-seeded k-means and RBF networks for scikit-learn."""

from .cluster import HierKMeans
from .neighbors import KNNClassifier
from .network import RBFNetClassifier, RBFNetRegressor
from .preprocessing import MixedEncoder

__version__ = "0.1.0"

__all__ = ["HierKMeans", "KNNClassifier", "MixedEncoder", "RBFNetClassifier", "RBFNetRegressor"]
