"""Fast, exact KNN, hierarchical-seeded k-means and RBF networks."""

__version__ = "0.1.0"
