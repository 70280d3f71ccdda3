"""Pictures of fitted models, in the style of scikit-learn's displays. Needs matplotlib.

Every display also takes a fitted pipeline or search that ends in its kind of model.
"""

from ._clusters import ClusterDisplay
from ._curves import KScoreDisplay, LossCurveDisplay
from ._dendrogram import DendrogramDisplay
from ._importances import FeatureImportanceDisplay
from ._profile import ClusterProfileDisplay
from ._units import UnitsDisplay

__all__ = [
    "ClusterDisplay",
    "ClusterProfileDisplay",
    "DendrogramDisplay",
    "FeatureImportanceDisplay",
    "KScoreDisplay",
    "LossCurveDisplay",
    "UnitsDisplay",
]
