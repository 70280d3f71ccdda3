"""K-means seeded by hierarchical clustering."""

from ._estimator import HierKMeans
from ._fit import find_centers
from ._linkage import LINKAGES

# `find_centers` and `LINKAGES` are for the networks, which place their units with them.
__all__ = ["LINKAGES", "HierKMeans", "find_centers"]
