"""The fitted map from the cells of a table to features for distances, and back."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._core.chunks import row_chunks
from .._core.cost import ITEM_NS, SCATTERED_NS
from .._core.inputs import Columns
from .._core.record import Record, floats, integers
from .._core.threads import Workers
from .._kernels.encode import INDICATOR_HEIGHT, PAIR_HEIGHT, SINGLE_HEIGHT, encode
from .._tables import Schema

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

IGNORING_SCALE = np.array([0.0, 1.0, 0.0, 0.0, 0.0])  # turns every cell into 0


class Encoding(Record):
    """The model of a `MixedEncoder`. `_kernels.encode` explains the arrays.

    A category has one feature for each level. Its last `n_paired` levels instead fill a square
    grid, and set the features of their row and their column there: 200 features keep 10,000
    levels apart. Any other column has one feature. Either may end in an indicator.
    """

    columns: Columns
    schema: Schema  # with only the levels that are kept
    scales: Floats = floats("n_features", 5)
    n_paired: Ints = integers("n_features")
    has_indicator: Ints = integers("n_features")  # 0 or 1
    kinds: tuple[str, ...]  # as `MixedEncoder.kinds_` words them
    ignored: tuple[str, ...]  # the names of the columns that carry nothing

    @cached_property
    def is_categorical(self) -> NDArray[np.bool_]:
        return np.equal(self.schema.kinds, "category")

    @cached_property
    def _n_singles(self) -> Ints:
        return np.where(self.is_categorical, self.schema.n_levels - self.n_paired, -1)

    @cached_property
    def _grid_sides(self) -> Ints:
        return np.ceil(np.sqrt(self.n_paired)).astype(np.int64)

    @cached_property
    def _starts(self) -> Ints:
        widths = np.where(self.is_categorical, self._n_singles + 2 * self._grid_sides, 1)
        return np.append(0, np.cumsum(widths + self.has_indicator))

    @property
    def width(self) -> int:
        return int(self._starts[-1])

    def suffixes(self, column: int) -> list[str]:
        """Return what follows a column's name in the name of each of its features."""
        suffixes = [""]
        if self.is_categorical[column]:
            singles = self.schema.columns[column].levels[: self._n_singles[column]]
            suffixes = [f"={level}" for level in singles]
            suffixes += [f"__rare{index}" for index in range(2 * self._grid_sides[column])]
        return suffixes + ["__missing"] * self.has_indicator[column]

    def encode(self, cells: Floats, out: Floats, workers: Workers) -> None:
        """Write the features of some rows to `out`, which is C-ordered and all zeros."""
        layout = self._starts, self._n_singles, self._grid_sides, self.has_indicator

        def encode_rows(start: int, stop: int) -> None:
            encode(cells[start:stop], self.scales, *layout, out[start:stop])

        workers.run(encode_rows, len(cells), SCATTERED_NS * cells.shape[1] + ITEM_NS * out.shape[1])

    def decode(self, features: Floats) -> Floats:
        """Return the cells that some features stand for, or that most rows in a mean do."""
        cells = np.full((len(features), len(self.kinds)), np.nan)
        for column, block in enumerate(np.split(features, self._starts[1:-1], axis=1)):
            if self.is_categorical[column]:
                for rows in row_chunks(len(block), self.schema.n_levels[column]):
                    cells[rows, column] = self._decode_category(column, block[rows])
            elif self.schema.kinds[column] != "empty":
                cells[:, column] = self._decode_number(column, block)
        return cells

    def _decode_number(self, column: int, block: Floats) -> Floats:
        center, unit, gain, offset, _ = self.scales[column]
        inside, almost_one = block[:, 0].clip(0, 1), np.nextafter(1, 0)
        excess = (block[:, 0] - inside).clip(-almost_one, almost_one)
        scaled = inside + excess / (1 - np.abs(excess))
        is_missing = self.has_indicator[column] * block[:, -1] > INDICATOR_HEIGHT / 2
        return np.where(is_missing, np.nan, (scaled - offset) / (gain or np.inf) * unit + center)

    def _decode_category(self, column: int, block: Floats) -> Floats:
        n_single, side = self._n_singles[column], self._grid_sides[column]
        singles, grid_rows, grid_columns, _ = np.split(block, n_single + side * np.arange(3), 1)
        pairs = np.minimum(grid_rows[:, :, None], grid_columns[:, None, :]).reshape(len(block), -1)
        # Missing comes first, so that it also stands where no level has any share.
        missing = self.has_indicator[column] * block[:, -1:]
        shares = [missing / SINGLE_HEIGHT, singles / SINGLE_HEIGHT]
        shares.append(pairs[:, : self.n_paired[column]] / PAIR_HEIGHT)
        codes = np.hstack(shares).argmax(axis=1) - 1
        return np.where(codes < 0, np.nan, codes)

    def check(self) -> None:
        if not len(self.schema.columns) == len(self.kinds) == self.columns.n_features:
            raise ValueError(f"its parts do not all have {self.columns.n_features} columns")
        is_in_range = (self.n_paired >= 0) & (self.n_paired <= self.schema.n_levels)
        if not (is_in_range.all() and np.isin(self.has_indicator, (0, 1)).all()):
            raise ValueError("its features do not match its levels")
