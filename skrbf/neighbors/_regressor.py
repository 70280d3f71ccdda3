"""The KNNRegressor estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_array

from .._core.block import Array
from .._core.estimator import row_wise
from .._core.labels import require_length, require_targets
from .._core.validation import is_dask
from ._choose_k import regressor_scores
from ._model import RegressorModel
from ._supervised import FIRST_PARAMETERS, LAST_PARAMETERS, SHARED_ATTRIBUTES, SupervisedNeighbors


class KNNRegressor(RegressorMixin, SupervisedNeighbors[RegressorModel]):
    __doc__ = f"""Predict the mean target of the exact nearest training rows.

    A drop-in for :class:`sklearn.neighbors.KNeighborsRegressor`. Rows tied at the k-th
    distance share the places left, so the order of the rows changes only the rounding.

    Parameters
    ----------
    {FIRST_PARAMETERS}
    {LAST_PARAMETERS}

    Attributes
    ----------
    {SHARED_ATTRIBUTES}

    Examples
    --------
    >>> from skrbf import KNNRegressor
    >>> knn = KNNRegressor(n_neighbors=1).fit([[-1], [1], [5]], [10, 20, 60])
    >>> knn.predict([[0], [4]])
    array([15., 60.])
    """

    _model_type = RegressorModel

    def __init__(
        self,
        n_neighbors: int | str | None = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        max_neighbors: int = 30,
        scoring: Any = None,
        window: int | None = None,
        forgetting_factor: float = 1.0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.max_neighbors = max_neighbors
        self.scoring = scoring
        self.window = window
        self.forgetting_factor = forgetting_factor
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, vote_weight: Any = None) -> Self:
        """Store a copy of the training rows, and index it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, or their distances if ``metric="precomputed"``. A `KDTree`, a
            `BallTree` or a fitted `NearestNeighbors` stands for its rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Target values.
        vote_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's vote. Unlike a repeat, a heavy row still takes only one
            of the k places. Rows of weight 0 are never neighbours.

        Returns
        -------
        self : KNNRegressor
            The fitted regressor.
        """
        return self._learn(None, X, y, vote_weight)

    def partial_fit(self, X: Any, y: Any, vote_weight: Any = None) -> Self:
        """Add rows. The result equals `fit` on all the rows so far.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            More training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their target values.
        vote_weight : array-like of shape (n_samples,), default=None
            As in `fit`.

        Returns
        -------
        self : KNNRegressor
            The updated regressor.
        """
        return self._learn(self._stream_so_far(), X, y, vote_weight)

    def _learn(self, old: RegressorModel | None, X: Any, y: Any, vote_weight: Any) -> Self:
        require_targets(self, y)
        inputs, index, rows = self._read_rows(X, old)
        y = y.compute() if is_dask(y) else y
        y = check_array(y, ensure_2d=False, dtype=np.float64, order="C", copy=True, input_name="y")
        require_length(y, rows.shape[0])
        earlier, columns = old.targets if old else None, y.reshape(len(y), -1)
        index, targets = self._add_rows(index, earlier, rows, columns, vote_weight)
        model = RegressorModel(
            inputs=inputs,
            index=index,
            targets=targets,
            outputs_2d=old.outputs_2d if old else y.ndim == 2,
            n_neighbors=None,
            loo_scores=None,
        )
        self._publish(self._with_k(model), X)
        return self

    def _score_each_k(self, model: RegressorModel, max_k: int) -> Array:
        return regressor_scores(model, self.weights, self.scoring, max_k, self._workers)

    @row_wise
    def predict(self, X: Any) -> Array:
        """Predict the weighted mean of the neighbours' targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), or None
            Query rows. None predicts each training row from all the others.

        Returns
        -------
        y : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            Target values.
        """
        model = self._fitted()
        (means,) = self._poll(model, X, [model.averager.means])
        return means if model.outputs_2d else means[:, 0]
