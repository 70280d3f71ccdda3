"""K-means seeded by hierarchical clustering."""

from ._estimator import HierKMeans

__all__ = ["HierKMeans"]
