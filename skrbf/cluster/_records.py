"""What the steps of a fit hand to each other."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._core.block import Array, Block, Matrix
from .._core.threads import Workers

_AUTO_TOL = 1e-4


class Settings(NamedTuple):
    """The estimator's parameters, resolved."""

    n_clusters: int  # with `min_clusters`, the most to consider
    linkage: str
    max_leaves: Any  # a number, "auto" or None
    refine: bool
    max_iter: int
    tol: float | None  # None for "auto"
    min_clusters: int | None = None  # only if the number of clusters is to be chosen
    on_sphere: bool = False  # rows and centres have length 1
    init: Any = "hierarchical"  # a name, centres, or a function from a sample to centres
    n_init: int = 1
    random_state: Any = None

    @property
    def lloyd_tol(self) -> float:
        return _AUTO_TOL if self.tol is None else self.tol


class Groups(NamedTuple):
    """Summaries of groups of rows: a hierarchy's leaves, or clusters."""

    means: Matrix  # (n_groups, n_features)
    weights: Array  # (n_groups,) the total of each group's rows


class Hierarchy(NamedTuple):
    merges: Array  # (n_leaves - 1, 4) in SciPy's format
    # Gives each row's leaf, for a block whose codes are its clusters.
    find_leaves: Callable[[Block, Workers], Array]
    scores: Array | None = None  # (n_tried,) of 1, 2, ... clusters, if their number was chosen


class Clustering(NamedTuple):
    centers: Array  # (n_clusters, n_features)
    seeds: Array  # (n_clusters, n_features) where the centres started
    summaries: Groups  # dense; what a stream goes on from
    gains: list[float]  # how much each Lloyd step lowered the inertia; empty if there was none
    n_empty: int
    hierarchy: Hierarchy | None = None
    # Labels the distinct rows that were clustered, if that takes no new search.
    known_labels: Callable[[], Labelling] | None = None


class Labelling(NamedTuple):
    """What some centres make of the rows."""

    labels: Array  # (n_rows,) int32
    inertia: float
    weight: float  # of all the rows
    leaves: Array | None = None  # (n_rows,) int32, if they were found on the way

    @property
    def mean_cost(self) -> float:
        return self.inertia / self.weight if self.weight else 0.0
