"""Bring the training rows into the terms in which a network is trained."""

from typing import Any, NamedTuple

import numpy as np

from .._core.block import Array, Block
from .._core.sample import Sample, draw_sample
from .._core.source import Source
from .._core.threads import Workers
from ._losses import calibrated_log_loss, squared_loss
from ._metric import Loss, choose_space, typical_distance
from ._repeats import noise_of_means
from ._solve import Problem
from ._space import Space, candidate_spaces

_SAMPLE_ROWS = 40_000
_HEAD_ROWS = 5000  # within the uniform part of the sample
_SEARCH_ROWS = (700, 2000)  # an eighth of the rows, within these bounds
_SEARCH_ITEMS = 2**24  # search rows become dense centres, so very wide data gets fewer


class Targets(NamedTuple):
    """Turns `y` into one-hot rows for `codes`, or without those into standardised values."""

    codes: Array | None = None
    class_totals: Any = None  # in the order of `codes`
    mean: Any = 0.0
    spread: Any = 1.0

    def encode(self, block: Block) -> Array:
        if self.codes is None:
            return (block.targets - self.mean) / self.spread
        return (block.codes[:, None] == self.codes).astype(float)

    def fitted_to(self, rows: Block) -> tuple["Targets", Block]:
        """Return the targets to train on, and a sample's rows in their terms."""
        if self.codes is not None:
            # Classes go by first appearance, so that their names cannot affect the rounding.
            order = np.lexsort([self.class_totals, (rows.targets > 0).argmax(axis=0)])
            y = np.ascontiguousarray(rows.targets[:, order])
            return Targets(order, self.class_totals[order]), rows._replace(targets=y)
        mean = np.average(rows.targets, axis=0, weights=rows.weights)
        reach = np.abs(rows.targets - mean).max(axis=0).clip(1e-300)  # keeps the squares in range
        variance = np.average(((rows.targets - mean) / reach) ** 2, axis=0, weights=rows.weights)
        targets = Targets(mean=mean, spread=np.where(variance > 0, reach * np.sqrt(variance), 1))
        return targets, rows._replace(targets=targets.encode(rows))

    def restore(self, values: Array) -> Array:
        """Return values with an output in each column to the user's order or scale."""
        return values * self.spread if self.codes is None else values[..., self.codes.argsort()]


class _Prepare(NamedTuple):
    space: Space
    targets: Targets
    typical_weight: float

    def __call__(self, block: Block) -> Block:
        X, weights = self.space.transform(block.X), block.weights / self.typical_weight
        return Block.of(X, weights, targets=self.targets.encode(block))


class Examples(NamedTuple):
    """The training rows in the units' space, with a typical weight of 1."""

    problem: Problem  # all the rows
    rows: Block  # a sample of distinct rows, whose weights stand for all
    head: Block  # its first rows, with their own weights, on which choices are made
    is_complete: bool
    n_distinct: float
    search_size: int
    radius: float  # the typical distance between rows
    space: Space
    optimism: float  # by how much the space flatters leave-one-out losses
    targets: Targets
    loss: Loss
    noise: float | None  # of a row's mean target, if the data is a table of counts
    total_weight: float


def sample_rows(source: Source, targets: Targets, n_units: int, workers: Workers) -> Sample:
    size = max(_SAMPLE_ROWS, 2 * n_units)
    return draw_sample(source, size, workers, targets.encode, targets.class_totals)


def prepare_examples(
    source: Source,
    sample: Sample,
    targets: Targets,
    scaling: str | None,
    metric: str,
    unit: float,
    workers: Workers,
) -> Examples:
    """Choose the space, and map the sample into it. `unit` has multiplied the rows."""
    targets, rows = targets.fitted_to(sample.block)
    loss = squared_loss if targets.codes is None else calibrated_log_loss
    noise = noise_of_means(source, rows, targets.encode) if sample.is_complete else None
    head = rows.take(slice(_HEAD_ROWS))
    own_weights = head.weights / sample.inflations[:_HEAD_ROWS]
    # A few heavy rows must not silence the others, but a heavy class may.
    typical_weight = float(
        own_weights.clip(max=np.quantile(own_weights, 0.9, method="lower")).mean()
    )
    head = head._replace(weights=own_weights / typical_weight)

    size = min(max(int(sample.n_distinct) // 8, _SEARCH_ROWS[0]), _SEARCH_ROWS[1])
    size = min(size, len(head.targets), _SEARCH_ITEMS // source.n_features + 2)
    spaces = candidate_spaces(sample, head, scaling, unit)
    space, optimism = choose_space(spaces, metric, head, size, loss, workers)

    head = space.transform_block(head)
    rows = space.transform_block(rows._replace(weights=rows.weights / typical_weight))
    problem = Problem.on(rows)
    if not sample.is_complete:
        problem = Problem(source, _Prepare(space, targets, typical_weight), rows.targets.shape[1])
    return Examples(
        problem,
        rows,
        head,
        sample.is_complete,
        sample.n_distinct,
        size,
        typical_distance(head),
        space,
        optimism,
        targets,
        loss,
        noise,
        float(sample.block.weights.sum()),
    )
