"""Encoding of tables with columns of mixed kinds."""

import datetime as dt
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["MixedEncoder"]

# Values beyond this many median deviations (4 sigma if normal) do not set the range.
_FENCE = 6


class MixedEncoder(TransformerMixin, BaseEstimator):
    """Encode a table of mixed columns for Euclidean distance.

    As in Gower's distance, each column puts two rows at most about 1 apart.

    - Numbers, booleans, dates and durations are scaled to [0, 1]. Outliers do not
      set the range, and are squeezed into [-1, 2].
    - Ordered categories are spaced evenly over [0, 1].
    - Text and unordered categories are one-hot encoded, at distance 1 from one
      another. Rare and unseen ones are all zeros.
    - A missing cell is a category of its own, or else takes the column's median.
      A column with missing cells during fit gains an indicator.

    Parameters
    ----------
    max_categories : int, default=64
        The most categories to one-hot encode in a column. A column with more keeps
        its most frequent ones, and none that occurs only once.

    Attributes
    ----------
    kinds_ : list of str
        What the cells of each column hold: "number", "date", "duration", "time",
        "text", "mixed" or "empty".

    n_features_in_ : int
        Number of features seen during :term:`fit`.

    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Names of features seen during :term:`fit`. Defined only when `X` has feature
        names that are all strings.

    See Also
    --------
    sklearn.compose.ColumnTransformer : Choose an encoding for each column.

    Examples
    --------
    >>> from skrbf.preprocessing import MixedEncoder
    >>> X = [[20, "red"], [30, "blue"], [60, "red"]]
    >>> MixedEncoder().fit_transform(X).round(2)
    array([[0.  , 0.  , 0.71],
           [0.25, 0.71, 0.  ],
           [1.  , 0.  , 0.71]])
    """

    def __init__(self, *, max_categories: int = 64) -> None:
        self.max_categories = max_categories

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the kind, and the range or categories, of each column.

        Parameters
        ----------
        X : {dataframe, array-like} of shape (n_samples, n_features)
            A pandas or polars frame, or an array of any dtype.

        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted encoder.
        """
        if not isinstance(self.max_categories, Integral) or self.max_categories < 1:
            raise ValueError(f"max_categories must be a positive int, got {self.max_categories!r}.")
        names, columns = _split(X)
        kinds, encoders = [], []
        for name, column in zip(names, columns, strict=True):
            kind, encoder = self._fit_column(column, name)
            kinds.append(kind)
            encoders.append(encoder)

        # Set the state last, so that a failed fit changes nothing.
        validate_data(self, X, skip_check_array=True)
        self.kinds_: list[str] = kinds
        self._names: list[str] = names
        self._encoders: list[_Scale | _OneHot] = encoders
        return self

    def _fit_column(self, column: Any, name: str) -> tuple[str, "_Scale | _OneHot"]:
        """Return the kind of one column, and a fitted encoder that suits it."""
        kind, values = _read(column, name)
        dtype = column.dtype
        if kind == "empty":
            return kind, _Scale(np.zeros(1))
        if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":
            # The declared levels decide the kind, as some may not occur in the rows.
            kind, levels = _read(dtype.categories, name)
            _, values = _read(column, name, as_text=kind == "mixed")
            return kind, _Scale(values, levels)
        if kind in ("text", "mixed") or hasattr(dtype, "categories"):
            return kind, _OneHot(values, self.max_categories)
        return kind, _Scale(values)

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """Encode a table.

        Parameters
        ----------
        X : {dataframe, array-like} of shape (n_samples, n_features)
            The columns seen during fit, in the same order and of the same kinds.

        Returns
        -------
        X_out : ndarray of shape (n_samples, n_features_out)
            Dense, finite float64 features.
        """
        check_is_fitted(self)
        names, columns = _split(X)
        # scikit-learn's own check names no column, and skips integer labels.
        if names != self._names and sorted(names) == sorted(self._names):
            moved = [a for a, b in zip(names, self._names, strict=True) if a != b]
            raise ValueError(
                "The feature names should match those that were passed during fit.\n"
                "Feature names must be in the same order as they were in fit.\n"
                f"These columns have moved: {moved}."
            )
        validate_data(self, X, skip_check_array=True, reset=False)

        blocks = []
        for name, column, expected, encoder in zip(
            self._names, columns, self.kinds_, self._encoders, strict=True
        ):
            if expected == "empty":
                blocks.append(np.zeros((len(column), 1)))
                continue
            kind, values = _read(column, name, as_text=expected == "mixed")
            if kind not in (expected, "empty"):
                raise ValueError(
                    f"Column {name!r} holds {kind} values, but it held {expected} "
                    "values during fit."
                )
            blocks.append(encoder.transform(values))
        return np.hstack(blocks)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """Get output feature names for transformation.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Input feature names. They must match `feature_names_in_` if it is defined.

        Returns
        -------
        feature_names_out : ndarray of str objects
            Names such as "age", "age__missing" and "city=Oslo".
        """
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        pairs = zip(names, self._encoders, strict=True)
        return np.array(
            [f"{name}{suffix}" for name, enc in pairs for suffix in enc.suffixes],
            dtype=object,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


class _Scale:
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


class _OneHot:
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


def _split(X: Any) -> tuple[list[str], Sequence[Any]]:
    """Return the names and the columns of a table, each column in its own dtype."""
    is_pandas = hasattr(X, "iloc") and X.ndim == 2
    if is_pandas or hasattr(X, "get_columns"):
        if 0 in X.shape:
            raise ValueError(f"X needs a row and a column, got shape {X.shape}.")
        columns = [column for _, column in X.items()] if is_pandas else X.get_columns()
        return [str(name) for name in X.columns], columns
    # NumPy would turn the numbers of a mixed list into strings.
    dtype = object if isinstance(X, list | tuple) else None
    X = check_array(X, dtype=dtype, ensure_all_finite=False, input_name="X")
    return [f"x{j}" for j in range(X.shape[1])], list(X.T)


def _read(column: Any, name: str, *, as_text: bool = False) -> tuple[str, NDArray]:
    """Return a column's kind, and its cells as numbers or strings, NaN if missing.

    The kind depends on the cells and not on their dtype, so a column may change its
    container, width or time unit between fit and transform.
    """
    array = column if isinstance(column, np.ndarray) else column.to_numpy()
    if array.ndim != 1 or array.dtype.kind == "c":
        raise ValueError(f"Column {name!r} has the unsupported dtype {column.dtype}.")

    if array.dtype.kind in "mM":
        kind = "date" if array.dtype.kind == "M" else "duration"
        values = _seconds(array)
    elif array.dtype.kind in "biuf" and not (abs(array.astype(float)) >= 2**53).any():
        kind, values = "number", array.astype(float)
    else:
        # Python's integers stay exact where float64 would merge them.
        cells = column.tolist() if column is array else column.to_list()
        kinds, cells = zip(*map(_read_cell, cells), strict=True)
        kind, *others = set(kinds) - {"empty"} or {"empty"}
        kind, values = "mixed" if others else kind, np.array(cells, dtype=object)

    present = values == values
    if not present.any():
        return "empty", np.full(len(values), np.nan)
    if as_text or kind == "mixed":
        values = values.astype(object)
        values[present] = [
            cell if isinstance(cell, str) else str(cell).removesuffix(".0")
            for cell in values[present]
        ]
        return "mixed", values
    if kind == "number" and (abs(values[present]) == np.inf).any():
        raise ValueError(f"Column {name!r} contains infinity.")
    return kind, values


def _read_cell(cell: Any) -> tuple[str, float | str]:
    """Return the kind of one cell, and its value as a number or a string."""
    if isinstance(cell, str):
        return "text", str(cell)
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return "empty", np.nan
    value: float
    if isinstance(cell, dt.datetime):
        kind, value = "date", cell.replace(tzinfo=cell.tzinfo or dt.UTC).timestamp()
    elif isinstance(cell, dt.date | np.datetime64):
        kind, value = "date", float(_seconds(np.datetime64(cell)))
    elif isinstance(cell, dt.timedelta):
        kind, value = "duration", cell.total_seconds()
    elif isinstance(cell, np.timedelta64):
        kind, value = "duration", float(_seconds(cell))
    elif isinstance(cell, dt.time):
        minutes = 60 * cell.hour + cell.minute
        kind, value = "time", 60 * minutes + cell.second + cell.microsecond / 1e6
    elif isinstance(cell, Integral | np.bool_):
        kind, value = "number", int(cell)
    elif isinstance(cell, Real | Decimal):
        kind, value = "number", float(cell)
    else:
        return "text", str(cell)
    return (kind, value) if value == value else ("empty", np.nan)


def _seconds(times: Any) -> Any:
    """Convert NumPy durations, or dates counted from 1970, to seconds."""
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "s")
    return times / np.timedelta64(1, "s")
