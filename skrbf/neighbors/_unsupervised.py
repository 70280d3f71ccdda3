"""The NearestNeighbors and KNNTransformer estimators."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._core import parameters as rules
from .._core.block import Array
from .._core.estimator import FittedAttribute
from .._kernels.vote import Lists
from ._base import (
    GRAPH_MODE,
    METRIC_PARAMETER,
    METRIC_PARAMS_PARAMETER,
    P_PARAMETER,
    SEARCH_ATTRIBUTES,
    SEARCH_PARAMETERS,
    WORKER_PARAMETERS,
    NeighborsEstimator,
    as_graph,
)
from ._inputs import check_queries
from ._lookup import rows_within
from ._model import SearchModel

_RADIUS = rules.NON_NEGATIVE | rules.Rule(lambda value: np.array_equal(value, np.inf), "infinity")


def _split(values: Array, starts: Array) -> Array:
    """Return an object array that holds each list's values."""
    bounds = starts.tolist()
    spans = map(slice, bounds[:-1], bounds[1:], strict=True)
    parts = map(values.__getitem__, spans)  # no Python step for each
    return np.fromiter(parts, object, len(starts) - 1)


class _UnsupervisedNeighbors(NeighborsEstimator[SearchModel]):
    _model_type = SearchModel

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store a copy of the training rows, and index it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, or their distances if ``metric="precomputed"``. A `KDTree`, a
            `BallTree` or a fitted `NearestNeighbors` stands for its rows.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        inputs, index, rows = self._read_rows(X, None)
        index = index.extended(rows, np.ones(rows.shape[0], bool), None, self._workers)
        self._publish(SearchModel(inputs=inputs, index=index), X)
        return self


class NearestNeighbors(_UnsupervisedNeighbors):
    __doc__ = f"""Find the exact nearest training rows, or all within a radius.

    A drop-in for :class:`sklearn.neighbors.NearestNeighbors`.

    Parameters
    ----------
    n_neighbors : int, default=5
        Number of neighbours that `kneighbors` finds by default.
    radius : float, default=1.0
        The radius that `radius_neighbors` uses by default.
    {SEARCH_PARAMETERS}
    {METRIC_PARAMETER}
    {P_PARAMETER}
    {METRIC_PARAMS_PARAMETER}
    {WORKER_PARAMETERS}

    Attributes
    ----------
    {SEARCH_ATTRIBUTES}

    Examples
    --------
    >>> from skrbf import NearestNeighbors
    >>> search = NearestNeighbors(n_neighbors=2).fit([[0], [3], [10]])
    >>> search.kneighbors([[4]])
    (array([[1., 4.]]), array([[1, 0]]))
    >>> search.radius_neighbors([[9]], radius=6, return_distance=False)[0]
    array([1, 2])
    """

    _rules: ClassVar = NeighborsEstimator._rules | {"radius": _RADIUS | rules.NONE}

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _within(self, model: SearchModel, X: Any, radius: Any, sort_results: bool) -> Lists:
        queries, radius = (
            check_queries(model, X, self._workers),
            self.radius if radius is None else radius,
        )
        n_queries = model.index.n_rows if queries is None else queries.shape[0]
        radii = np.asarray(radius, float)  # None becomes NaN
        if radii.shape not in ((), (n_queries,)) or not (radii >= 0).all():
            raise ValueError(
                "radius must be a non-negative number, or one for each query. "
                f"Got {radius!r} instead."
            )
        radii = model.to_internal(np.full(n_queries, radii))
        lists = rows_within(model.index, queries, radii, sort_results, self._workers)
        return lists._replace(distances=model.to_user(lists.distances))

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows at a distance of at most `radius`.

        A result that cannot fit in memory is a `MemoryError` that states its size.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), default=None
            Query rows. None finds each training row's neighbours among the others.
        radius : float or array-like of shape (n_queries,), default=None
            How far to look, if not the estimator's own radius.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            List the nearest rows first. Otherwise they come in training order.

        Returns
        -------
        distances : ndarray of shape (n_queries,) of arrays
            Each query's distances. Only if `return_distance`.
        indices : ndarray of shape (n_queries,) of arrays
            Positions of those rows among the training rows.
        """
        starts, distances, rows = self._within(self._fitted(), X, radius, sort_results)
        indices = _split(rows, starts)
        return (_split(distances, starts), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return the result of `radius_neighbors` as a sparse matrix.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), default=None
            As in `radius_neighbors`.
        radius : float or array-like of shape (n_queries,), default=None
            As in `radius_neighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the entries are ones or distances.
        sort_results : bool, default=False
            As in `radius_neighbors`.

        Returns
        -------
        graph : CSR matrix of shape (n_queries, n_samples_fit)
            Row i has an entry for each neighbour of query i.
        """
        model = self._fitted()
        GRAPH_MODE.check("mode", mode)
        return as_graph(self._within(model, X, radius, sort_results), model.index.n_rows, mode)


class KNNTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _UnsupervisedNeighbors):
    __doc__ = f"""Turn rows into a sparse graph of their exact nearest training rows.

    A drop-in for :class:`sklearn.neighbors.KNeighborsTransformer`. It goes before an
    estimator with ``metric="precomputed"``, such as `TSNE`, `Isomap` or `DBSCAN`.

    Parameters
    ----------
    mode : {{"distance", "connectivity"}}, default="distance"
        Whether the graph's entries are distances or ones.
    n_neighbors : int, default=5
        Number of neighbours. With distances there is one more, because a training row is
        its own nearest neighbour.
    {SEARCH_PARAMETERS}
    {METRIC_PARAMETER}
    {P_PARAMETER}
    {METRIC_PARAMS_PARAMETER}
    {WORKER_PARAMETERS}

    Attributes
    ----------
    {SEARCH_ATTRIBUTES}

    Examples
    --------
    >>> from skrbf import KNNTransformer
    >>> KNNTransformer(n_neighbors=1).fit_transform([[0], [3], [10]]).toarray()
    array([[0., 3., 0.],
           [3., 0., 0.],
           [0., 7., 0.]])
    """

    _rules: ClassVar = NeighborsEstimator._rules | {"mode": GRAPH_MODE}
    _n_features_out = FittedAttribute("index.n_rows")

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int | None = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def transform(self, X: Any) -> Any:
        """Return the graph of each row's nearest training rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features)
            Query rows.

        Returns
        -------
        graph : CSR matrix of shape (n_queries, n_samples_fit)
            Row i has an entry for each neighbour of query i, the nearest first.
        """
        k = self.n_neighbors and self.n_neighbors + (self.mode == "distance")
        return self.kneighbors_graph(X, k, self.mode)
