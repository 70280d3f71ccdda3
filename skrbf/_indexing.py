"""Take rows or columns from any container, and keep its type."""

from typing import Any

from sklearn.utils import _safe_indexing


def take(X: Any, positions: Any, axis: int = 0) -> Any:
    if type(X).__module__.startswith("pyarrow"):  # scikit-learn would turn a batch into structs
        return X.select(positions) if axis else X.take(positions)
    return _safe_indexing(X, positions, axis=axis)
