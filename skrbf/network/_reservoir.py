"""The bounded set of weighted rows from which `partial_fit` trains."""

import numpy as np

from .._core.block import Array, Block
from .._core.draws import waiting_times


def with_class_codes(block: Block, class_factors: Array) -> Block:
    """Turn merged rows back into one for each class, and take the class weights off."""
    rows, codes = block.targets.nonzero()
    weights = block.weights[rows] * block.targets[rows, codes] / class_factors[codes]
    X = block.X if len(rows) == len(block.weights) else block.X[rows]  # spares a large copy
    return Block.of(X, weights, codes=codes.astype(np.int32))


def thin(block: Block, size: int) -> Block:
    """Keep `size` rows whose weights stand for all, by priority sampling (Duffield et al.).

    Rows of small classes get higher priority, so that a late class is not lost.
    """
    n_rows = block.table.n_rows
    if n_rows <= size:
        return block
    boosts = np.ones(n_rows)
    if block.codes is not None:
        boosts = np.bincount(block.codes, block.weights)[block.codes].clip(1e-300) ** -0.5
    # The seed moves with the stream. With a fixed one, some places would always survive.
    seed = int(np.frexp(block.weights.sum())[0] * 2**30) + n_rows
    priorities = block.weights * boosts / -np.expm1(-waiting_times(n_rows, seed))
    order = np.argsort(-priorities, kind="stable")
    kept, threshold = np.sort(order[:size]), priorities[order[size]]
    thinned = block.take(kept)
    return thinned._replace(weights=np.maximum(thinned.weights, threshold / boosts[kept]))
