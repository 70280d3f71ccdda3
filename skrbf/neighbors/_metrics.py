"""Distance metrics: their plainest names, and which of them run on our kernels."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np

from .._core.record import Record
from .._kernels.table import ABSOLUTES, PRODUCTS, SQUARES


class Surrogate(NamedTuple):
    """What the search ranks rows by, and how that turns into the metric."""

    kind: int | None  # the kernels' code, or None if scikit-learn searches
    takes_root: bool  # the metric is its square root
    degree: int  # scaling the rows scales the metric by this power


_EUCLIDEAN = Surrogate(kind=SQUARES, takes_root=True, degree=1)
_MANHATTAN = Surrogate(kind=ABSOLUTES, takes_root=False, degree=1)
_FOREIGN = Surrogate(kind=None, takes_root=False, degree=0)  # its rows are never scaled
_SURROGATES = {
    "euclidean": _EUCLIDEAN,
    "l2": _EUCLIDEAN,
    "sqeuclidean": Surrogate(kind=SQUARES, takes_root=False, degree=2),
    "manhattan": _MANHATTAN,
    "cityblock": _MANHATTAN,
    "l1": _MANHATTAN,
    "cosine": Surrogate(kind=PRODUCTS, takes_root=False, degree=0),
}
_MINKOWSKI_NAMES = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


class Metric(Record):
    """A metric under its plainest name, with the parameters that it still needs."""

    name: Any  # a string, a callable or a DistanceMetric
    params: dict[str, Any]
    # Format 1 left callable weights to scikit-learn's search, which breaks ties its own way.
    may_use_kernels: bool = True

    @classmethod
    def resolve(cls, name: Any, p: float | None, params: dict[str, Any] | None) -> Self:
        params = dict(params or {})
        if "p" in params and p is not None:
            warnings.warn(
                "Parameter p is found in metric_params, so the estimator's own p is ignored. "
                "Set that to None.",
                SyntaxWarning,
                stacklevel=5,
            )
        if name not in ("minkowski", "p"):
            return cls(name=name, params=params)
        p, w = params.pop("p", p), params.pop("w", None)
        if w is None and p in _MINKOWSKI_NAMES:
            return cls(name=_MINKOWSKI_NAMES[p], params=params)
        return cls(name="minkowski", params=params | {"p": p, "w": w})

    @property
    def surrogate(self) -> Surrogate:
        is_plain = self.may_use_kernels and isinstance(self.name, str) and not self.params
        return _SURROGATES.get(self.name, _FOREIGN) if is_plain else _FOREIGN
