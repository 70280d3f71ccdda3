"""What all neighbour estimators share: their search parameters, `kneighbors` and its graph."""

from typing import Any, ClassVar

import numpy as np
import sklearn
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.metrics import DistanceMetric

from .._core import parameters as rules
from .._core.block import Array, Matrix
from .._core.estimator import Estimator, FittedAttribute
from .._core.inputs import InputMap
from .._kernels.vote import Lists
from ._index import Index
from ._inputs import TREES, check_queries, own_rows, require_same_metric
from ._lookup import nearest_rows
from ._metrics import Metric
from ._model import SearchModel
from ._searches import as_lists

SEARCH_PARAMETERS = """\
algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default="auto"
        Asks for a tree (used up to 16 columns) or a full scan. It never changes a result.
    leaf_size : int, default=30
        Affects only the metrics that scikit-learn searches."""

P_PARAMETER = """\
p : float, default=2
        Power of the Minkowski metric."""

METRIC_PARAMETER = """\
metric : str, callable or DistanceMetric, default="minkowski"
        Any metric of :class:`sklearn.neighbors.NearestNeighbors`. Euclidean, squared
        Euclidean, Manhattan and cosine run on compiled kernels."""

METRIC_PARAMS_PARAMETER = """\
metric_params : dict, default=None
        Further arguments for the metric."""

WORKER_PARAMETERS = """\
n_jobs : int, default=None
        Number of threads. None means all the cores that the process may use.
    verbose : bool, default=False
        Show a progress bar during long searches."""

SEARCH_ATTRIBUTES = """\
effective_metric_ : str or callable
        The metric, under its plainest name.
    effective_metric_params_ : dict
        Its remaining arguments.
    n_samples_fit_ : int
        Number of training rows held.
    n_features_in_ : int
        Number of columns seen during fit.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names."""

GRAPH_MODE = rules.one_of("connectivity", "distance")

_DISTANCE_METRIC = rules.instance(DistanceMetric, "a DistanceMetric")


def as_graph(lists: Lists, n_columns: int, mode: str) -> Any:
    """Return lists of rows as a CSR matrix or array, as scikit-learn is set to."""
    values = lists.distances if mode == "distance" else np.ones(len(lists.ids))
    wants_array = sklearn.get_config()["sparse_interface"] == "sparray"
    container = sparse.csr_array if wants_array else sparse.csr_matrix
    return container((values, lists.ids, lists.starts), (len(lists.starts) - 1, n_columns))


class NeighborsEstimator[Model: SearchModel](MultiOutputMixin, Estimator[Model]):
    """Base of the estimators that hold an index of their training rows."""

    _rules: ClassVar = {
        "n_neighbors": rules.integer(1) | rules.NONE,
        "algorithm": rules.one_of("auto", "kd_tree", "ball_tree", "brute"),
        "leaf_size": rules.integer(1),
        "p": rules.ABOVE_ZERO | rules.NONE,
        "metric": rules.instance(str, "a string") | rules.CALLABLE | _DISTANCE_METRIC,
        "metric_params": rules.NONE | rules.instance(dict, "a dict"),
        "n_jobs": rules.SHARED_RULES["n_jobs"],
        "verbose": rules.SHARED_RULES["verbose"],
    }

    n_neighbors: Any
    algorithm: str
    leaf_size: int
    p: float | None
    metric: Any
    metric_params: dict[str, Any] | None

    effective_metric_ = FittedAttribute("index.metric.name")
    effective_metric_params_ = FittedAttribute("index.metric.params")
    n_samples_fit_ = FittedAttribute("index.n_rows")
    n_features_in_ = FittedAttribute("inputs.columns.n_features")
    feature_names_in_ = FittedAttribute("inputs.columns.names")

    def _read_rows(self, X: Any, old: SearchModel | None) -> tuple[InputMap, Index, Matrix]:
        """Check the parameters and the training rows, which may continue an `old` model.

        Return the input map, the index so far, and a copy of the rows to add to it.
        """
        self._check_parameters()
        if isinstance(X, NeighborsEstimator):
            other = X._fitted()
            X = other.inputs.to_user(other.index.rows())
        if old is None:
            metric = Metric.resolve(self.metric, self.p, self.metric_params)
            inputs, index = None, Index(metric, self.algorithm, self.leaf_size)
        else:
            inputs, index = old.inputs, old.index
        inputs, rows = own_rows(X, inputs, index.metric, type(self).__name__, self._workers)
        return inputs, index, rows

    def _publish(self, model: Model, X: Any) -> None:
        """Make a model the fitted one, once it is known to work. `X` is what `fit` got."""
        if model.index.surrogate.kind is None:
            _ = model.index.search  # a bad metric fails now, not in the first search
        if isinstance(X, TREES):
            require_same_metric(X, model, self._workers)
        self._model = model

    def _default_k(self, model: Model) -> Any:
        return self.n_neighbors

    def _check_k(self, model: Model, k: Any, leaves_one_out: bool) -> int:
        k, n_rows = self._default_k(model) if k is None else k, model.index.n_searched
        if not isinstance(k, int | np.integer):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value.")
        if k < 1:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}.")
        if k > n_rows - leaves_one_out:
            raise ValueError(
                f"Expected n_neighbors {'<' if leaves_one_out else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {n_rows}."
            )
        return int(k)

    def _nearest(self, model: Model, X: Any, n_neighbors: Any) -> tuple[Array, Array]:
        queries, k = (
            check_queries(model, X, self._workers),
            self._check_k(model, n_neighbors, X is None),
        )
        distances, rows = nearest_rows(model.index, queries, k, self._workers)
        return model.to_user(distances), rows

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows. Among equally near ones, earlier rows go first.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), default=None
            Query rows. None finds each training row's neighbours among the others.
        n_neighbors : int, default=None
            How many to find, if not the estimator's own number.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Distances in rising order. Only if `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
            Positions of those rows among the training rows held.
        """
        distances, rows = self._nearest(self._fitted(), X, n_neighbors)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return the result of `kneighbors` as a sparse matrix.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), default=None
            As in `kneighbors`.
        n_neighbors : int, default=None
            As in `kneighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the entries are ones or distances.

        Returns
        -------
        graph : CSR matrix of shape (n_queries, n_samples_fit)
            Row i has an entry for each neighbour of query i, the nearest first.
        """
        model = self._fitted()
        GRAPH_MODE.check("mode", mode)
        return as_graph(as_lists(*self._nearest(model, X, n_neighbors)), model.index.n_rows, mode)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.positive_only = tags.input_tags.pairwise
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags
