"""The MixedEncoder transformer."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ._cells import PARSERS, parse_text, read_column, split_columns
from ._coders import OneHot, Scale

_PARSED_SHARE = 0.9  # of a text column's distinct values, to count as numbers or dates


class MixedEncoder(TransformerMixin, BaseEstimator):
    """Encode a table of mixed columns for Euclidean distance.

    As in Gower's distance, each column puts two rows at most about 1 apart.

    - Numbers, booleans, dates and durations are scaled to [0, 1]. Outliers do not
      set the range, and are squeezed into [-1, 2].
    - Ordered categories are spaced evenly over [0, 1].
    - Text and unordered categories are one-hot encoded, at distance 1 from one
      another. Rare and unseen ones are all zeros.
    - Text with more than `max_categories` values, nearly all numbers or ISO dates, is
      read as such. Its other cells, such as "?", count as missing.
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
        "text", "number as text", "date as text", "mixed" or "empty".

    n_features_in_ : int
        Number of features seen during fit.

    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Names of features seen during fit. Defined only when `X` has feature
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
        names, columns = split_columns(X)
        kinds, encoders = [], []
        for name, column in zip(names, columns, strict=True):
            kind, encoder = self._fit_column(column, name)
            kinds.append(kind)
            encoders.append(encoder)

        # Set the state last, so that a failed fit changes nothing.
        validate_data(self, X, skip_check_array=True)
        self.kinds_: list[str] = kinds
        self._names: list[str] = names
        self._encoders: list[Scale | OneHot] = encoders
        return self

    def _fit_column(self, column: Any, name: str) -> tuple[str, "Scale | OneHot"]:
        """Return the kind of one column, and a fitted encoder that suits it."""
        kind, values = read_column(column, name)
        dtype = column.dtype
        if kind == "empty":
            return kind, Scale(np.zeros(1))
        if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":
            # The declared levels decide the kind, as some may not occur in the rows.
            kind, levels = read_column(dtype.categories, name)
            _, values = read_column(column, name, as_text=kind == "mixed")
            return kind, Scale(values, levels)
        if kind in ("text", "mixed") and not hasattr(dtype, "categories"):
            # One "?" makes a CSV reader return a whole column as text, and dates come so.
            distinct = np.array(list(dict.fromkeys(values[values == values])), object)
            for parsed_kind in PARSERS if len(distinct) > self.max_categories else ():
                if np.isfinite(parse_text(distinct, parsed_kind)).mean() >= _PARSED_SHARE:
                    return parsed_kind, Scale(parse_text(values, parsed_kind))
        if kind in ("text", "mixed") or hasattr(dtype, "categories"):
            return kind, OneHot(values, self.max_categories)
        return kind, Scale(values)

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
        names, columns = split_columns(X)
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
            kind, values = read_column(column, name, as_text=expected == "mixed")
            if expected in PARSERS and kind in ("text", "mixed", expected.split()[0]):
                values = parse_text(values, expected)
            elif kind == "number" and isinstance(encoder, OneHot) and encoder.by_number:
                # A reader turns "10001" into a number when no other cell has a letter.
                known = (encoder.by_number.get(number, number) for number in values.tolist())
                values = np.array([str(v) if v == v else np.nan for v in known], object)
            elif kind not in (expected, "empty"):
                raise ValueError(
                    f"Column {name!r} holds {kind} values, but it held {expected} "
                    "values during fit. Give it the dtype that it had then."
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
