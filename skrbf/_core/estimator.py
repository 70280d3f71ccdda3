"""What all our estimators do alike: hold one model, predict in blocks, and save.

All fitted state is one immutable record, the *model*. A fit builds it aside and publishes it
in one assignment, and a call reads it once. So a failed fit changes nothing, and a thread that
predicts during a fit gets the old model's answer or the new one's.
"""

import copy
import functools
from collections.abc import Callable
from operator import attrgetter
from typing import Any, ClassVar, NoReturn, cast

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .block import stack
from .parameters import Rule
from .record import Record, State
from .source import block_slices, is_mapped
from .threads import Workers
from .validation import is_dask

FORMAT_VERSION = 2


def _read_only(value: Any) -> Any:
    if isinstance(value, list):
        return [_read_only(item) for item in value]
    if isinstance(value, np.ndarray):
        value = value.view()
        value.setflags(write=False)
    return dict(value) if isinstance(value, dict) else value


class FittedAttribute:
    """A public attribute: a read-only view of the model, absent where that has None.

    `read` is a function of the model, or the dotted path of one of its attributes.
    """

    def __init__(self, read: str | Callable[[Any], Any]) -> None:
        self.read = attrgetter(read) if isinstance(read, str) else read

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is None:
            return self
        model = estimator._model
        value = None if model is None else self.read(model)
        if value is None:
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self.name!r}")
        return _read_only(value)

    def __set__(self, estimator: Any, value: Any) -> None:
        self.__delete__(estimator)

    def __delete__(self, estimator: Any) -> NoReturn:
        raise AttributeError(f"{self.name} is read-only: only a fit changes it.")


def row_wise[Method: Callable[..., Any]](method: Method) -> Method:
    """Make a prediction method lazy on Dask arrays, and blockwise on mapped files."""

    @functools.wraps(method)
    def predict(self: Estimator[Any], X: Any, *args: Any, **kwargs: Any) -> Any:
        if not (is_dask(X) or (is_mapped(X) and X.ndim == 2 and X.size)):
            return method(self, X, *args, **kwargs)
        self = copy.copy(self)  # every block must meet the same model, whatever is fitted later
        self._fitted()
        if is_dask(X):
            from .dask import map_rows

            return map_rows(_MethodCall(self, method.__name__, args, kwargs), X)
        parts = [method(self, X[rows], *args, **kwargs) for rows in block_slices(X, converted=True)]
        if isinstance(parts[0], list | tuple):  # several results for each row
            return type(parts[0])(map(np.concatenate, zip(*parts, strict=True)))
        return stack(parts)

    return cast(Method, predict)


class _MethodCall:
    """A method of a fitted estimator that pickles, and that Dask does not look into."""

    def __init__(self, estimator: Any, name: str, args: Any, kwargs: Any) -> None:
        self.estimator, self.name, self.args, self.kwargs = estimator, name, args, kwargs

    def __call__(self, X: Any) -> Any:
        result = getattr(self.estimator, self.name)(X, *self.args, **self.kwargs)
        if isinstance(result, list | tuple) or sparse.issparse(result):
            raise ValueError(f"{self.name} on a Dask array needs a single, dense output.")
        return np.asarray(result)


class Estimator[Model: Record](BaseEstimator):
    """Base of our estimators. Saved state is the parameters, the model and a format version."""

    _rules: ClassVar[dict[str, Rule]]
    _model_type: ClassVar[type[Record]]
    _model: Model | None = None

    n_jobs: int | None
    verbose: bool

    @property
    def _workers(self) -> Workers:
        return Workers(self.n_jobs, bool(self.verbose))

    def _check_parameters(self) -> None:
        for name, rule in self._rules.items():
            rule.check(name, getattr(self, name))

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def _fitted(self) -> Model:
        """Return the model. Call this once in a method, as a fit may replace it any time."""
        if self._model is None:  # `check_is_fitted` alone takes several microseconds
            check_is_fitted(self)
        return cast(Model, self._model)

    def __copy__(self) -> Any:
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin

    def __getstate__(self) -> State:
        state = super().__getstate__() | {"_format_version": FORMAT_VERSION}
        if "_model" in state:
            state["_model"] = state["_model"].state()
        return state

    def _from_format_1(self, state: State) -> State:
        """Return format 1's state as format 2 has it: with a "_model", if it was fitted."""
        raise NotImplementedError

    def __setstate__(self, state: State) -> None:
        name, state = type(self).__name__, dict(state)
        version = state.pop("_format_version", 1)  # format 1's encoders have no mark
        if version not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"This {name} was saved in format {version}, but this release of skrbf "
                f"reads formats up to {FORMAT_VERSION}. Upgrade skrbf to open it."
            )
        try:
            if version == 1:
                # Parameters that did not exist then take their defaults.
                state = self._from_format_1(vars(type(self)()) | state)
            if "_model" in state:
                state["_model"] = self._model_type.from_state(state["_model"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"This saved {name} is inconsistent: {error}.") from error
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
