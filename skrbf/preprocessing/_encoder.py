"""The MixedEncoder transformer."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array

from .._core.chunks import CACHE_ITEMS
from .._core.estimator import Estimator, FittedAttribute
from .._core.inputs import Columns
from .._core.parameters import AUTO, SHARED_RULES, Rule, integer
from .._core.record import State
from .._core.threads import Workers
from .._tables import Schema, as_table, column_names, row_blocks
from ._coders import from_format_1
from ._encoding import Encoding
from ._fit import fit_encoding

_NOTABLE_SHARE = 0.1  # of a column's rows: merging the levels of more deserves a warning


class MixedEncoder(TransformerMixin, Estimator[Encoding]):
    """Encode a table of mixed columns for Euclidean distance.

    As in Gower's distance, each column puts two rows at most about 1 apart.

    - Numbers, booleans, dates and durations are scaled to [0, 1]. Outliers do not
      set the range, and are squeezed into [-1, 2].
    - Ordered categories are spaced evenly over [0, 1].
    - Text is read as the numbers or dates that it plainly spells, such as "$1,200" or
      "25/04/2022". If it reads two ways, a ValueError says so.
    - Other text and unordered categories are one-hot encoded, at distance 1 from one
      another. Very rare and unseen ones are all zeros.
    - A missing cell is a category of its own, or else takes the column's median.
      A column with missing cells during fit gains an indicator.

    Parameters
    ----------
    max_categories : int or "auto", default="auto"
        The most categories to one-hot encode in a column. A column with more keeps
        its most frequent ones, and none that occurs only once.

        "auto" keeps all of up to 64 categories, and of more, each that occurs twice and
        in one row of 10,000. Past the 256 most frequent, each category sets two of a
        few shared features, so that a column never has more than about 450.

    categorical_features : array-like of {bool, int, str}, "from_dtype" or None, \
default="from_dtype"
        Columns to take as unordered categories whatever they hold, such as integer
        codes: a boolean mask, their positions, or their names. Columns of a categorical
        dtype are categories too, unless this is None. So is text that spells no numbers
        or dates.

    n_jobs : int, default=None
        Number of threads. None means all the cores that the process may use.

    Attributes
    ----------
    kinds_ : list of str
        What the cells of each column hold: "number", "date", "duration", "time",
        "text" or "empty". The first four are followed by " as text" if they were spelled.

    is_categorical_ : ndarray of bool of shape (`n_features_in_`,)
        Which columns are encoded as unordered categories.

    ignored_features_ : list of str
        The columns that carry nothing: they are empty, constant, or an ID, which is text with no
        frequent category or a running number. A warning names them during fit.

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
    >>> X = [["$20", "red"], ["$30", "blue"], ["$60", "red"]]
    >>> encoder = MixedEncoder()
    >>> encoder.fit_transform(X).round(2)
    array([[0.  , 0.  , 0.71],
           [0.25, 0.71, 0.  ],
           [1.  , 0.  , 0.71]])
    >>> encoder.inverse_transform([[0.5, 0.2, 0.5]])
    array([[40.0, 'red']], dtype=object)
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "max_categories": AUTO | integer(1),
        "n_jobs": SHARED_RULES["n_jobs"],
    }
    _model_type = Encoding
    verbose = False  # no step is long enough for a progress bar

    kinds_ = FittedAttribute(lambda model: list(model.kinds))
    is_categorical_ = FittedAttribute("is_categorical")
    ignored_features_ = FittedAttribute(lambda model: list(model.ignored))
    n_features_in_ = FittedAttribute("columns.n_features")
    feature_names_in_ = FittedAttribute("columns.names")

    def __init__(
        self,
        *,
        max_categories: int | str = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        self.max_categories = max_categories
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the kind, and the range or categories, of each column.

        Parameters
        ----------
        X : {dataframe, array-like} of shape (n_samples, n_features)
            A pandas, polars or Arrow table, a list of rows, or an array of any dtype.

        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted encoder.
        """
        self._fit(X)
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> NDArray[np.float64]:
        """Fit to a table and encode it, reading it once.

        Parameters
        ----------
        X : {dataframe, array-like} of shape (n_samples, n_features)
            A pandas, polars or Arrow table, a list of rows, or an array of any dtype.

        y : None
            Ignored.

        Returns
        -------
        X_out : ndarray of shape (n_samples, n_features_out)
            Dense, finite float64 features.
        """
        model, cells = self._fit(X)
        if model.width == cells.shape[1] and cells.size > 2 * CACHE_ITEMS:
            del cells  # they would double the memory, so read the table again in blocks
            return _encode_blocks(model, as_table(X), self._workers)
        features = np.zeros((len(cells), model.width))
        model.encode(cells, features, self._workers)
        return features

    def _fit(self, X: ArrayLike) -> tuple[Encoding, NDArray[np.float64]]:
        self._check_parameters()
        table = as_table(X)
        columns = Columns.of(table, type(self).__name__)
        schema, cells = Schema.infer(table, self.categorical_features, order="F")
        model, merged_shares = fit_encoding(
            columns, schema, cells, self.max_categories, self._workers
        )
        if model.ignored:
            warnings.warn(
                f"The columns {list(model.ignored)} carry nothing: each is empty, constant, or "
                "an ID (text with no frequent category, or a running number). Drop them to silence "
                "this warning. To keep a running number, divide it by its largest value.",
                stacklevel=3,
            )
        for name, share in merged_shares.items():
            if share > _NOTABLE_SHARE and self.max_categories == "auto":
                warnings.warn(
                    f"In column {name!r}, {share:.0%} of the rows have categories too rare to "
                    "keep, and are encoded alike. Set `max_categories` to choose the limit.",
                    stacklevel=3,
                )
        self._model = model
        return model, cells

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """Encode a table.

        Parameters
        ----------
        X : {dataframe, array-like} of shape (n_samples, n_features)
            The columns seen during fit, in the same order. Their dtypes may differ.

        Returns
        -------
        X_out : ndarray of shape (n_samples, n_features_out)
            Dense, finite float64 features.
        """
        model, table = self._fitted(), as_table(X)
        _refuse_moved_columns(column_names(table), model.schema.names)
        model.columns.verify(table)
        return _encode_blocks(model, table, self._workers)

    def inverse_transform(self, X: ArrayLike) -> NDArray:
        """Turn features, such as cluster centres, back into the table's units and names.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features_out)
            Encoded rows, or means of them.

        Returns
        -------
        X_original : ndarray of shape (n_samples, n_features)
            Of objects, unless every column holds numbers. A mean of rows gets their most
            common category and their nearest ordered one. Dates are naive, in UTC. A
            missing number is NaN; any other missing cell, or rare category, is None.
        """
        model, features = self._fitted(), check_array(X, dtype=np.float64, input_name="X")
        if features.shape[1] != model.width:
            raise ValueError(
                f"X has {features.shape[1]} features, but this encoder makes {model.width}."
            )
        return model.schema.restore(model.decode(features))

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
        suffixes = self._fitted().suffixes
        names = [f"{name}{end}" for column, name in enumerate(names) for end in suffixes(column)]
        return np.array(names, dtype=object)

    def _from_format_1(self, state: State) -> State:
        return from_format_1(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = False
        tags.input_tags.string = True
        return tags


def _encode_blocks(model: Encoding, table: Any, workers: Workers) -> NDArray[np.float64]:
    features = np.zeros((len(table), model.width))
    for rows, block in row_blocks(table):
        model.encode(model.schema.read(block, order="F"), features[rows], workers)
    return features


def _refuse_moved_columns(names: list[str], expected: list[str]) -> None:
    """scikit-learn's own check names no column, and skips integer labels."""
    if names != expected and sorted(names) == sorted(expected):
        moved = [name for name, other in zip(names, expected, strict=True) if name != other]
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            "Feature names must be in the same order as they were in fit.\n"
            f"These columns have moved: {moved}."
        )
