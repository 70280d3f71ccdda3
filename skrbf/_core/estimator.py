"""What all our estimators do alike: fit atomically, predict in blocks, and save."""

import copy
import functools
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .parameters import Rule
from .source import block_slices, is_mapped
from .threads import Workers
from .validation import is_dask

FORMAT_VERSION = 1

Method = TypeVar("Method", bound=Callable[..., Any])


def fitting(method: Method) -> Method:
    """Check the parameters first, and undo every change if the fit does not finish.

    The method must rebind fitted attributes, and never change them in place.
    """

    @functools.wraps(method)
    def fit(self: "Estimator", *args: Any, **kwargs: Any) -> Any:
        before = vars(self).copy()
        for name, rule in self._rules.items():
            rule.check(name, before[name])
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, fit)


def row_wise(method: Method) -> Method:
    """Make a prediction method lazy on Dask arrays, and blockwise on mapped files."""

    @functools.wraps(method)
    def predict(self: "Estimator", X: Any) -> Any:
        self._require_fitted()
        if is_dask(X):
            from .dask import map_rows

            # A copy, so that a later fit does not change a result that is still lazy.
            return map_rows(_Call(copy.copy(self), method.__name__), X)
        if is_mapped(X) and X.ndim == 2 and X.size:
            parts = [method(self, X[rows]) for rows in block_slices(X, converted=True)]
            if isinstance(parts[0], list):  # one array for each output
                return [np.concatenate(output) for output in zip(*parts, strict=True)]
            return np.concatenate(parts)
        return method(self, X)

    return cast(Method, predict)


class _Call:
    """A method of a fitted model that pickles, and that Dask does not look into."""

    def __init__(self, model: "Estimator", name: str) -> None:
        self.model, self.name = model, name

    def __call__(self, X: Any) -> Any:
        result = getattr(self.model, self.name)(X)
        if isinstance(result, list):
            raise ValueError(f"{self.name} on a Dask array needs a single output.")
        return np.asarray(result)


def require_array(name: str, value: Any, kind: str, *shape: int | None) -> None:
    """Refuse saved state that is not a finite array of this dtype kind and shape."""
    if not (
        isinstance(value, np.ndarray)
        and value.dtype.kind == kind
        and value.ndim == len(shape)
        and all(want in (None, have) for want, have in zip(shape, value.shape, strict=True))
        and np.isfinite(value).all()
    ):
        raise ValueError(f"{name} is not a finite array of shape {shape}")


class Estimator(BaseEstimator):
    """Base of our estimators. Saved state is plain arrays and a format version."""

    _rules: ClassVar[dict[str, Rule]]
    _derived: ClassVar[tuple[str, ...]] = ()  # attributes that `_restore` rebuilds

    n_jobs: int | None
    verbose: bool
    n_features_in_: int
    _unit: float  # the power of two by which all rows are multiplied

    @property
    def _workers(self) -> Workers:
        return Workers(self.n_jobs, bool(self.verbose))

    def __sklearn_is_fitted__(self) -> bool:
        return "_unit" in vars(self)

    def _require_fitted(self) -> None:
        if "_unit" not in vars(self):  # `check_is_fitted` alone takes several microseconds
            check_is_fitted(self)

    def _forget(self) -> None:
        """Drop the last fit's public attributes, as the next may not set them all."""
        for name in [n for n in vars(self) if n.endswith("_") and not n.startswith("_")]:
            delattr(self, name)

    def _restore(self) -> None:
        """Check loaded state, raising ValueError, and rebuild what derives from it."""
        raise NotImplementedError

    def __copy__(self) -> Any:
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = {k: v for k, v in super().__getstate__().items() if k not in self._derived}
        return state | {"_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        name, state = type(self).__name__, dict(state)
        version = state.pop("_format_version", None)
        if version != FORMAT_VERSION:
            raise ValueError(
                f"This {name} was saved in format {version}, but this release of skrbf "
                f"reads format {FORMAT_VERSION}. Upgrade skrbf to open it."
            )
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            try:
                self._restore()
            except (AttributeError, TypeError, ValueError) as error:
                raise ValueError(f"This saved {name} is inconsistent: {error}.") from error

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
