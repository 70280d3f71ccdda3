"""The estimator's parameters, checked against each other and resolved once."""

from typing import Any, NamedTuple

import numpy as np

from .._core.block import Array


class Plan(NamedTuple):
    """None leaves a choice to the data."""

    n_centers: int | None
    max_centers: int
    per_class: bool
    linkage: str
    clusterer: Any
    centers: Array | None  # (n_centers, n_features) as cells
    scaling: str | None
    metric: str
    basis: str
    width: Any  # None, the name of a rule, or an array of shape () or (n_centers,)
    normalize: bool
    alpha: Array | None  # of shape () or (n_outputs,)
    solver: str | None
    learning_rate: float
    max_iter: int
    error_goal: float
    early_stopping: bool
    use_priors: bool

    @property
    def clusters_itself(self) -> bool:
        return self.centers is None and self.clusterer is None

    @property
    def places_freely(self) -> bool:
        """Whether the number of units and their centres are ours to choose."""
        return self.n_centers is None and self.clusters_itself

    @property
    def is_plain_least_squares(self) -> bool:
        """Whether the report's solution is asked for: the pseudo-inverse, or its descent."""
        return self.solver == "gd" or (self.alpha is not None and not self.alpha.all())

    @property
    def learns(self) -> bool:
        """Whether anything about the units' shape or the ridge is left open."""
        return (
            self.metric != "euclidean"
            or self.width is None
            or self.alpha is None
            or self.basis == "mixed"
        )

    @property
    def allows_regions(self) -> bool:
        """Whether the units may be fitted region by region, which needs them to form a kernel."""
        has_one_width = self.width is None or (
            not isinstance(self.width, str) and not self.width.ndim
        )
        is_unrefined = self.solver in ("auto", None) and not self.is_plain_least_squares
        return self.places_freely and has_one_width and is_unrefined and not self.normalize

    @property
    def uses_ranks(self) -> bool:
        """Whether numbers also get a coordinate for their rank, which no centre can move along."""
        is_default = self.scaling == "robust" and self.metric == "auto" and self.basis == "mixed"
        return is_default and self.width is None and self.allows_regions


def _numbers(name: str, value: Any, *, may_be_zero: bool) -> Array:
    array = np.asarray(value, float)
    if (
        array.ndim > 1
        or not (np.isfinite(array) & ((array > 0) | (may_be_zero & (array == 0)))).all()
    ):
        kind = "non-negative" if may_be_zero else "positive"
        raise ValueError(f"{name} must hold {kind}, finite numbers: {value}.")
    return array


def make_plan(parameters: dict[str, Any], centers: Array | None) -> Plan:
    """Resolve parameters that are each valid. `centers` are the given ones, read as cells."""

    def given(name: str) -> Any:
        value = parameters.get(name, False)  # the regressor lacks the classifier's switches
        return None if isinstance(value, str) and value == "auto" else value

    if centers is not None and given("clusterer") is not None:
        raise ValueError("centers and clusterer both place the units. Give only one of them.")
    values = {name: given(name) for name in Plan._fields}
    values |= {"centers": centers, "metric": parameters["metric"], "solver": parameters["solver"]}
    values["basis"] = values["basis"] or "mixed"
    if values["per_class"] is None:
        values["per_class"] = values["clusterer"] is None
    if not isinstance(values["width"], str | None):
        values["width"] = _numbers("width", values["width"], may_be_zero=False)
    if values["alpha"] is not None:
        values["alpha"] = _numbers("alpha", values["alpha"], may_be_zero=True)
    return Plan(**values)
