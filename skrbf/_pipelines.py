"""Find the model inside fitted pipelines and searches, and the steps that lead to it."""

from typing import Any, NamedTuple, Self

from sklearn.pipeline import Pipeline


class Chain(NamedTuple):
    """A fitted model, and the transformers that its rows pass through.

    They are applied one by one, since a slice of a pipeline that ends in a stateless step
    looks unfitted.
    """

    steps: list[Any]
    model: Any

    @classmethod
    def of(cls, estimator: Any) -> Self:
        *steps, model = _flatten(estimator)
        # "passthrough" and imbalanced-learn's samplers do nothing to new rows.
        return cls([step for step in steps if hasattr(step, "transform")], model)

    def prepare(self, X: Any) -> Any:
        """Return the rows as the model receives them."""
        for step in self.steps:
            X = step.transform(X)
        return X

    def restore(self, rows: Any) -> Any:
        """Undo `prepare`, if every step can."""
        for step in reversed(self.steps):
            rows = step.inverse_transform(rows)
        return rows

    def feature_names(self) -> list[str] | None:
        """Return the names of the model's columns, if it or the steps know them."""
        names = None
        for step in self.steps:
            has_names = hasattr(step, "get_feature_names_out")
            given = getattr(step, "feature_names_in_", names)
            names = step.get_feature_names_out(given) if has_names else None
        names = getattr(self.model, "feature_names_in_", names)
        return None if names is None else list(map(str, names))


def _flatten(estimator: Any) -> list[Any]:
    if hasattr(estimator, "best_estimator_"):
        return _flatten(estimator.best_estimator_)
    if isinstance(estimator, Pipeline):
        return [leaf for _, step in estimator.steps for leaf in _flatten(step)]
    return [estimator]
