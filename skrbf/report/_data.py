"""The data of the experiments: the bundled sets or a user's, and their splits."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array

from .._core.block import Array, Matrix
from .._core.labels import as_labels, encode, require_length
from .._indexing import take
from .._tables import Schema, as_table
from ..datasets import load_balance_scale, load_sonar
from ..preprocessing import MixedEncoder

_ONE_TEST_ROW_IN = 5  # as on Balance Scale


class Dataset(NamedTuple):
    name: str
    X: Any  # as it was given
    y: Array
    numbers: Matrix  # the rows for k-means
    scaler: Any  # unfitted, for the classifiers that need one
    strata: Array  # (n_rows,) each row's part of the data, which is split on its own
    n_held_out: Array  # (n_strata,) each part's test rows

    @property
    def n_classes(self) -> int:
        return len(np.unique(self.y))

    @property
    def n_test(self) -> int:
        return int(self.n_held_out.sum())

    def split(self, seed: int) -> tuple[Any, Array, Any, Array]:
        """Return training rows and labels, then test rows and labels."""
        order = np.random.default_rng(seed).permutation(len(self.y))
        is_test = np.zeros(len(order), bool)
        for stratum, count in enumerate(self.n_held_out):
            is_test[np.flatnonzero(self.strata[order] == stratum)[::-1][:count]] = True
        train, test = order[~is_test], order[is_test]
        X_train, X_test = take(self.X, train), take(self.X, test)
        return X_train, self.y[train], X_test, self.y[test]


def bundled_datasets() -> dict[str, Dataset]:
    """Return the published sets, which are split without regard to class. Iris is not split."""
    loaders = {
        "iris": (load_iris, 0),
        "balance_scale": (load_balance_scale, 125),
        "sonar": (load_sonar, 58),
    }
    datasets = {}
    for name, (load, n_test) in loaders.items():
        X, y = load(return_X_y=True)
        strata = np.zeros(len(y), int)
        datasets[name] = Dataset(name, X, y, X, StandardScaler(), strata, np.array([n_test]))
    return datasets


def user_dataset(name: Any, pair: Any, min_train_rows: int) -> Dataset:
    """Check one of a user's sets. It is split by class, so that training has every class."""
    if not (isinstance(name, str) and isinstance(pair, tuple | list) and len(pair) == 2):
        raise ValueError(f"datasets must map text names to pairs (X, y), unlike {name!r}.")
    try:
        X, numbers, scaler = _read(pair[0])
        y = as_labels(pair[1])
        require_length(y, X.shape[0])
        codes = encode(y)[1]
    except ValueError as error:
        raise ValueError(f"Data set {name!r} needs rows and their classes: {error}") from error
    data = Dataset(name, X, y, numbers, scaler, codes, np.bincount(codes) // _ONE_TEST_ROW_IN)
    if data.n_classes < 2 or not data.n_test or len(y) - data.n_test < min_train_rows:
        raise ValueError(
            f"Data set {name!r} needs two classes, one of them with {_ONE_TEST_ROW_IN} rows, and "
            f"{min_train_rows} rows to train on. It has {len(y)} rows in {data.n_classes} classes."
        )
    return data


def _read(X: Any) -> tuple[Any, Matrix, Any]:
    """Return rows that can be indexed, the same as numbers, and a scaler that takes them."""
    if sparse.issparse(X):
        X = check_array(X, accept_sparse="csr")
        return X, X, StandardScaler(with_mean=False)
    table = as_table(X)
    schema, cells = Schema.infer(table)
    is_spelled = any(column.is_spelled for column in schema.columns)
    if schema.is_plain and not is_spelled and not np.isnan(cells).any():
        return table, cells, StandardScaler()
    return table, MixedEncoder().fit_transform(table), MixedEncoder()
