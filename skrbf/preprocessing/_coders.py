"""Turn the values of one column into features."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder

from ._cells import parse_text

# Values beyond this many median deviations (4 sigma if normal) do not set the range.
_FENCE = 6


class Scale:
    """Map a column of numbers, or of ordered `levels`, onto [0, 1]."""

    def __init__(self, values: NDArray, levels: NDArray | None = None) -> None:
        if levels is None:
            self.ranker, distinct = None, np.unique(values[values == values])
        else:
            levels = levels.astype(object)
            ranker = OrdinalEncoder(
                categories=[levels],
                handle_unknown="use_encoded_value",
                unknown_value=np.nan,
            )
            self.ranker = _plain(ranker).fit(levels[:, None])
            distinct = np.arange(len(levels), dtype=float)

        # Take the median and its deviation over distinct values, so that neither a
        # frequent sentinel nor a column of mostly zeros sets the scale.
        middle = (len(distinct) - 1) // 2
        self.origin = distinct.item(middle)
        with np.errstate(over="ignore"):
            offsets = (distinct - self.origin).astype(float)
            deviations = np.sort(np.abs(offsets)).clip(max=np.finfo(float).max)
            self.unit = deviations[max(middle, 1)] if len(distinct) > 1 else 1.0
            inliers = offsets[np.abs(offsets) / _FENCE <= self.unit] / self.unit
        self.scaler = _plain(MinMaxScaler()).fit(inliers[:, None])

        scaled = self._scale(values)
        self.imputer = _plain(SimpleImputer(strategy="median")).fit(scaled)
        self.suffixes = ["", "__missing"] if np.isnan(scaled).any() else [""]

    def _scale(self, values: NDArray) -> NDArray[np.float64]:
        column = values[:, None]
        if self.ranker is not None:
            column = self.ranker.transform(column.astype(object))
        with np.errstate(over="ignore"):
            column = (column - self.origin).astype(float) / self.unit
        column = self.scaler.transform(column.clip(-1e300, 1e300))
        # Squeeze what lies outside the range: clipping would lose its order.
        inside = column.clip(0, 1)
        excess = column - inside
        return inside + excess / (1 + np.abs(excess))

    def transform(self, values: NDArray) -> NDArray[np.float64]:
        scaled = self._scale(values)
        # A missing cell differs from the median by half the range.
        out = np.hstack([self.imputer.transform(scaled), np.isnan(scaled) / 2])
        return out[:, : len(self.suffixes)]


class OneHot:
    """Map a column's frequent categories to points at distance 1 from one another."""

    def __init__(self, values: NDArray, max_categories: int) -> None:
        # OneHotEncoder's own limit would still store every value of an ID column.
        present = values == values
        counts = Counter(values[present].tolist())
        kept = sorted(counts)
        if len(kept) > max_categories:
            repeated = (category for category in kept if counts[category] > 1)
            kept = sorted(sorted(repeated, key=lambda c: -counts[c])[:max_categories])
        self.suffixes = [f"={category}" for category in kept]
        texts = [c for c in kept or sorted(counts)[:max_categories] if isinstance(c, str)]
        numbers = parse_text(np.array(texts, object), "number as text").tolist()
        self.by_number = {n: text for n, text in zip(numbers, texts, strict=True) if n == n}
        # The indicator also stands in when nothing is kept: no column vanishes.
        if not (present.all() and kept):
            kept.append(np.nan)
            self.suffixes.append("__missing")

        categories = np.array(kept, dtype=object)
        self.encoder = _plain(
            OneHotEncoder(categories=[categories], handle_unknown="ignore", sparse_output=False)
        ).fit(categories[:, None])

    def transform(self, values: NDArray) -> NDArray[np.float64]:
        return self.encoder.transform(values.astype(object)[:, None]) * np.sqrt(0.5)


def _plain(transformer: Any) -> Any:
    """Make an inner transformer return arrays, whatever the global configuration."""
    return transformer.set_output(transform="default")
