"""MixedEncoder beside a ColumnTransformer, with output width and peak memory in brackets.

The peer imputes and standardises the numbers and one-hot encodes the text. "sklearn" makes a
dense array, as the encoder does; "sklearn sparse" returns a sparse matrix, which is less work.
"""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from . import data
from .case import case, no_quality

N_ROWS = 300_000
PEERS = ["sklearn", "sklearn sparse"]


def encoder(contender, X):
    if contender == "skrbf":
        from skrbf import MixedEncoder

        return MixedEncoder()
    numbers = list(X.select_dtypes(["number", "bool"]))
    is_sparse = contender == "sklearn sparse"
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=is_sparse)
    scaler = make_pipeline(SimpleImputer(), StandardScaler(copy=False))
    return ColumnTransformer(
        [("numbers", scaler, numbers), ("text", one_hot, [c for c in X if c not in numbers])],
        sparse_threshold=float(is_sparse),
    )


def business_table(path):
    return pd.read_csv(path, low_memory=False).drop(columns="target")


def synthetic(n_numbers, n_texts, dtype="str"):
    """Return skewed numbers with 2% missing, and text columns of 5, 10, 15, ... levels."""
    rng = np.random.default_rng(0)
    columns = {}
    for index in range(n_numbers):
        columns[f"n{index}"] = np.where(
            rng.random(N_ROWS) < 0.02, np.nan, rng.lognormal(size=N_ROWS)
        )
    for index in range(n_texts):
        levels = np.array([f"level {code}" for code in range(5 * (index + 1))], object)
        columns[f"t{index}"] = pd.Series(rng.choice(levels, N_ROWS), dtype=dtype)
    return pd.DataFrame(columns)


def fit_transform(load, contender):
    X = load()
    model = encoder(contender, X)

    def width_and_memory(out):
        if contender == "sklearn sparse":
            return str(out.shape[1])
        tracemalloc.start()
        model.fit_transform(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"{out.shape[1]}; {peak / out.nbytes:.2f}x"

    return lambda: model.fit_transform(X), width_and_memory


def one_row(load, contender):
    X = load()
    model, row = encoder(contender, X).fit(X), X.iloc[[5]]
    return lambda: model.transform(row), no_quality


def cases():
    paths = sorted(data.folder().glob("tables/*/*.csv*"))
    tables = {path.name.split(".")[0]: partial(business_table, path) for path in paths}
    large = {
        "15 numbers": partial(synthetic, 15, 0),
        "10 numbers, 5 texts": partial(synthetic, 10, 5),
        "5 texts": partial(synthetic, 0, 5),
        "5 texts of dtype object": partial(synthetic, 0, 5, object),
        "5 categoricals": partial(synthetic, 0, 5, "category"),
    }
    for name, load in tables.items():
        yield case("fit_transform, business tables", name, PEERS, fit_transform, load)
    for name, load in large.items():
        yield case(f"fit_transform, {N_ROWS:,} rows", name, PEERS, fit_transform, load)
    for name, load in tables.items():
        yield case("transform, one row of a DataFrame", name, PEERS[:1], one_row, load)
