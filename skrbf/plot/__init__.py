"""Pictures of fitted models, in the style of scikit-learn's displays. Needs matplotlib."""

from ._clusters import ClusterDisplay, DendrogramDisplay
from ._curves import KScoreDisplay, LossCurveDisplay
from ._units import UnitsDisplay

__all__ = [
    "ClusterDisplay",
    "DendrogramDisplay",
    "KScoreDisplay",
    "LossCurveDisplay",
    "UnitsDisplay",
]
