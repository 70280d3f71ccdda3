"""Choose the basis, the width and the ridge by climbing a lattice of leave-one-out losses."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from ._metric import START_ALPHA

_ALPHA_STEP = 5.0
_MOVES = (0, -1), (0, 1), (-1, 0), (1, 0), (-1, 1), (1, -1)
_WORTH_A_MOVE = 0.998


class _Lattice(NamedTuple):
    start_width: float  # in typical distances
    width_step: float
    width_range: tuple[int, int]
    alpha_range: tuple[int, int]


# The exponential basis is far less sensitive to both, so it takes fewer and longer steps.
_LATTICES = {
    "exponential": _Lattice(2.0, 3.0, (-4, 1), (-2, 1)),
    "gaussian": _Lattice(math.sqrt(0.5), 2.0, (-4, 2), (-4, 1)),
}
_NOISE_FREE_ALPHAS = (-10, 2)  # smooth functions can be fitted to many digits


class Choice(NamedTuple):
    basis: str
    width: float  # in typical distances
    alpha: float


def search(
    loss: Callable[[Choice], float],
    bases: list[str],
    *,
    free_width: bool,
    alpha: float | None,
    is_regression: bool,
) -> Choice:
    """Return a choice that no neighbour on its lattice beats. A given `alpha` is kept."""

    def choice(basis: str, i: float, j: int) -> Choice:
        lattice = _LATTICES[basis]
        ridge = START_ALPHA * _ALPHA_STEP**j if alpha is None else alpha
        return Choice(basis, lattice.start_width * lattice.width_step**i, ridge)

    @functools.cache
    def score(basis: str, i: float, j: int) -> float:
        _, _, widths, alphas = _LATTICES[basis]
        alphas = _NOISE_FREE_ALPHAS if is_regression else alphas
        is_allowed = (widths[0] <= i <= widths[1] if free_width else i == 0) and (
            alphas[0] <= j <= alphas[1] if alpha is None else j == 0
        )
        return loss(choice(basis, i, j)) if is_allowed else math.inf

    def climb(basis: str, i: float, j: int) -> tuple[str, float, int]:
        for di, dj in _MOVES:
            if score(basis, i + di, j + dj) < _WORTH_A_MOVE * score(basis, i, j):
                return climb(basis, i + di, j + dj)
        return basis, i, j

    if len(bases) == 1 and not free_width and alpha is not None:
        return choice(bases[0], 0, 0)
    basis, i, j = min((climb(basis, 0, 0) for basis in bases), key=lambda at: score(*at))
    if basis == "gaussian":
        i = min((i, i - 0.5, i + 0.5), key=lambda half: score(basis, half, j))
    return choice(basis, i, j)
