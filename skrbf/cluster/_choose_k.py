"""Choose the number of clusters at the sharpest elbow of the distortion curve.

On log-log axes, the distortion of rows without clusters falls along a smooth line, whatever
their skew or number. At a true number of clusters it stops falling fast, and the curve bends.
Real classes bend it only gently, no more than chance does in a single blob. So a gentle elbow
counts only if the rows cluster better than a blob with the same columns would.
"""

from typing import NamedTuple

import numpy as np

from .._core.block import Array, Block, dense
from .._core.threads import Workers
from ._distortion import log_distortions, squared_errors
from ._records import Groups
from ._single_blob import evidence_of_clusters, narrow

_REACHES = (1.5, 2.0)  # an elbow at k compares the slopes over these factors of k to each side
_PARSIMONY = 0.15  # scores are divided by k to this power: there are many large k to be lucky
_LEAST_CURVE = 64  # clusters; a curve must be long to show that a bend lasts
_ROWS_PER_CLUSTER = 3  # with fewer, rows show no spread to compare the gaps with
_CLEAR_ELBOW = 0.08  # twice the sharpest that was seen in a single blob
_LEAST_EVIDENCE = 1.5  # single blobs were seen to score up to 1, and real classes from 1.8 up
_PILOT_ROWS = 2048  # for the grain and the single blob, whose time then does not grow with the rows


class Choice(NamedTuple):
    n_clusters: int
    scores: Array  # (n_tried,) of 1, 2, ... clusters


def _grain(X: Array) -> float:
    """Return the variance that discrete columns would gain if each value filled its own step.

    Without it, every combination of some flags is a perfect cluster (after Sheppard, 1898).
    """
    steps = np.sort(np.diff(np.sort(X, axis=0), axis=0), axis=0)
    n_ties = np.count_nonzero(steps == 0, axis=0)
    middle = np.minimum((n_ties + len(steps)) // 2, len(steps) - 1)
    typical = np.take_along_axis(steps, middle[None], 0)[0]
    return float(np.minimum(n_ties / len(steps) * typical**2 / 12, X.var(axis=0)).sum())


def _sharpness(before: Array, after: Array) -> Array:
    """Return how much flatter a falling curve gets, from -1 to 1, given its two slopes."""
    after = after.clip(0)
    return (before - after) / (before.clip(0) + after + 1)


def _elbows(curve: Array) -> Array:
    """Return the score of each number of clusters. That of 1 is 0."""
    sizes = np.arange(2, len(curve))

    def slope(to: Array) -> Array:
        return (curve[to - 1] - curve[sizes - 1]) / np.log(sizes / to)

    bends = [
        _sharpness(
            slope(np.rint(sizes / reach).astype(int).clip(1, sizes - 1)),
            slope(np.rint(sizes * reach).astype(int).clip(sizes + 1, len(curve))),
        )
        for reach in _REACHES
    ]
    return np.append(0.0, np.mean(bends, axis=0) / sizes**_PARSIMONY)


def _is_clear(curve: Array, size: int) -> bool:
    """Tell whether the curve bends sharply at `size`, as seen from every other number."""
    others = np.delete(np.arange(1, len(curve) + 1), size - 1)
    slopes = (curve[others - 1] - curve[size - 1]) / np.log(size / others)
    return bool(_sharpness(slopes[: size - 1].min(), slopes[size - 1 :].max()) > _CLEAR_ELBOW)


def choose_k(
    block: Block,
    leaves: Groups,
    inertias: Array,
    merges: Array,
    limits: tuple[int, int],
    workers: Workers,
) -> Choice:
    """Choose within `limits`, for distinct rows in a random order and a hierarchy over them.

    inertias : (n_leaves,) of each leaf's rows around it
    """
    (least, most), n_rows = limits, block.table.n_rows
    reach = min(_REACHES)
    n_most = min(max(int(reach * most) + 1, _LEAST_CURVE), n_rows // 2, len(leaves.weights))
    if n_rows < 2 * _ROWS_PER_CLUSTER or n_most < 3:
        return Choice(n_clusters=least, scores=np.zeros(1))
    pilot = block.take(slice(_PILOT_ROWS))
    errors = squared_errors(leaves, inertias, merges, n_most, workers)
    errors /= 1 - np.arange(1, n_most + 1)[:, None] / n_rows  # each centre fits one row for free
    X = narrow(pilot.X)
    grain = _grain(dense(pilot.X) if isinstance(pilot.X, np.ndarray) else X)
    curve = log_distortions(errors + grain, leaves.weights)
    scores = _elbows(curve)[: round(n_most / reach)]

    best = int(scores.argmax()) + 1
    if best > most and _is_clear(curve, best):
        return Choice(n_clusters=most, scores=scores[:most])
    scores = scores[:most]
    best = least + int(scores[least - 1 :].argmax()) if least <= len(scores) else least
    is_doubtful = least == 1 < best and not _is_clear(curve, best)
    if is_doubtful and evidence_of_clusters(X, pilot.weights, workers) < _LEAST_EVIDENCE:
        best, scores[0] = 1, 1.0
    return Choice(n_clusters=best, scores=scores)
