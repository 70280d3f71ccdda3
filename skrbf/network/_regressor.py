"""The RBFNetRegressor estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array

from .._core.block import Array
from .._core.estimator import row_wise
from .._core.labels import require_length
from .._core.source import Source
from .._core.validation import is_dask
from ._base import SHARED_ATTRIBUTES, SHARED_PARAMETERS, RBFNet
from ._examples import Targets
from ._model import NetworkModel


class RBFNetRegressor(RegressorMixin, MultiOutputMixin, RBFNet):
    __doc__ = f"""Approximate a function with a radial basis function network.

    The same network as :class:`RBFNetClassifier`, fitted to one or more real targets. Far
    from the data it predicts their mean.

    Parameters
    ----------
    {SHARED_PARAMETERS}

    Attributes
    ----------
    {SHARED_ATTRIBUTES}

    Examples
    --------
    >>> import numpy as np
    >>> from skrbf import RBFNetRegressor
    >>> X = np.linspace(0, 6, 50)[:, None]
    >>> RBFNetRegressor().fit(X, np.sin(X[:, 0])).predict([[np.pi / 2]]).round(3)
    array([1.])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the network.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Training rows, at any scale.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self : RBFNetRegressor
            The fitted network.
        """
        return self._fit(None, X, y, sample_weight, is_stream=False)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train afresh on a batch and on a bounded sample of all earlier rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            More training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self : RBFNetRegressor
            The updated network.
        """
        return self._fit(self._model, X, y, sample_weight, is_stream=True)

    def _fit(self, old: NetworkModel | None, X: Any, y: Any, weights: Any, is_stream: bool) -> Self:
        inputs, source = self._source(old, X, y, weights)
        if is_dask(y) and not source.is_local:
            from .._core.dask import by_rows

            y = by_rows(y).astype(np.float64)
            if not np.isfinite(y).all():
                raise ValueError("Input y contains NaN or infinity.")
        else:
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        columns = y[:, None] if y.ndim == 1 else y
        if old and columns.shape[1] != len(old.coef):
            raise ValueError(f"y has {columns.shape[1]} outputs, but it had {len(old.coef)}.")
        require_length(columns, source.n_rows)
        past, is_flat = (old.kept(), old.is_flat) if old else (None, y.ndim == 1)
        return self._learn(inputs, source.replace(targets=columns), past, is_stream, None, is_flat)

    def _weigh(self, source: Source, classes: Any, by_class: bool) -> tuple[Source, Targets, Any]:
        return source, Targets(), lambda block: block

    @row_wise
    def predict(self, X: Any) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to predict for.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The network's outputs.
        """
        model = self._fitted()
        outputs = self._forward(model, X, model.head)
        return outputs[:, 0] if model.is_flat else outputs
