"""The RBFNetRegressor estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array

from .._core.estimator import row_wise
from .._core.labels import require_length
from .._core.source import Source
from .._core.validation import is_dask
from ._base import SHARED_ATTRIBUTES, SHARED_PARAMETERS, RBFNet, Undo
from ._model import NetworkModel
from ._tasks import Regression, Task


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
        X : {dataframe, array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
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
        X : {dataframe, array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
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
        inputs, source = self._read(old, X, y, weights)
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
        past, is_flat = (old.kept.block(), old.is_flat) if old else (None, y.ndim == 1)
        return self._learn(
            inputs, source.replace(targets=columns), is_stream=is_stream, past=past, is_flat=is_flat
        )

    def _task(
        self, source: Source, classes: Any, *, weigh_classes: bool
    ) -> tuple[Task, Source, Undo]:
        return Regression(), source, lambda block: block

    @row_wise
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the targets.

        Parameters
        ----------
        X : {dataframe, array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to predict for.
        return_std : bool, default=False
            Also return the spread of a new observation. Not for Dask arrays.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The network's outputs.
        std : ndarray of the same shape
            About 90% of new targets lie within ``1.645 * std`` of `y`. Only if `return_std`.
        """
        model = self._fitted()
        outputs = model.apply(
            model.outputs_and_spreads if return_std else model.outputs, X, self._workers
        )
        results = [
            part[:, 0] if model.is_flat else part
            for part in np.hsplit(outputs, 1 + bool(return_std))
        ]
        return tuple(results) if return_std else results[0]
