"""Moves that lift k-means out of poor local minima.

Each round splits the costliest clusters, lets the larger set settle, merges the cheapest
pairs by Ward's rule, and keeps the result only if the inertia fell. Splitting before
merging is the idea of breathing k-means (Fritzke, 2020).
"""

import math

import numpy as np

from .._core.block import Array, Block, dense
from .._core.draws import waiting_times
from .._core.pairwise import Pairwise
from .._core.threads import Workers
from .._kernels.pairwise import SQUARED_DISTANCE
from ._linkage import build_hierarchy, cut_hierarchy
from ._lloyd import Lloyd
from ._records import Groups

_TRIAL_STEPS = 4  # after the splits, and after the merges; more changed few verdicts
_MAX_ROUNDS = 6  # one round splits only a few of dozens of clusters
_MAX_FAILURES = 3  # stopping at the first can leave the result worse than no refinement
_NARROWING = 0.6  # after a round that fails, fewer clusters are split
_NUDGE = 0.05  # a twin starts this far towards its row, so that it takes about half the cluster
_NOTABLE_GAIN = 1e-4  # of the inertia; a round that gains less has failed
_SURE_GAIN = 1e-9  # more than rounding
_SMALL_CLUSTER = 32  # in larger ones, a single row hardly moves the mean
_TRANSFER_ROUNDS = 2  # these gain 0.5% on small tables; four more take a third longer, for 0.1%
_MAX_TRANSFER_WORK = 2**16  # rows times clusters times columns, in each round


def _split(block: Block, run: Lloyd, labels: Array, costs: Array, chosen: Array) -> Array:
    """Return a twin for each chosen centre, nudged towards a row drawn by its cost."""
    keys = costs / waiting_times(len(costs), seed=len(chosen))
    best = np.zeros(len(run.centers))
    np.maximum.at(best, labels, keys)
    rows = np.zeros(len(best), np.intp)
    winners = (keys == best[labels]).nonzero()[0]
    rows[labels[winners]] = winners
    centers = run.centers[chosen]
    return centers + _NUDGE * (dense(block.X[rows[chosen]]) - centers)


def _ward(groups: Groups, workers: Workers) -> Array:
    return build_hierarchy(groups.means, groups.weights, "ward", workers)


def refine(block: Block, run: Lloyd, max_iter: int, workers: Workers) -> Lloyd:
    """Return the best run found from `run`, on the distinct rows of `block`."""
    n_clusters = len(run.centers)
    if n_clusters == 1 or run.n_empty:
        return run
    # Later rounds gain little with few rows, which had their exact hierarchy, or few clusters.
    n_rounds = max(
        min(int(math.log2(block.table.n_rows / 128)), n_clusters // 4 - 2, _MAX_ROUNDS), 1
    )
    breadth, n_failures = min(2 * math.sqrt(n_clusters), n_clusters), 0
    labels, costs = run.row_costs()
    for _ in workers.progress(range(n_rounds), "Refining"):
        cluster_costs = np.bincount(labels, costs, n_clusters)
        if not n_failures and 2 * cluster_costs.max() <= _ward(run.groups(), workers)[0, 2] ** 2:
            break  # no split can save what the cheapest merge would cost
        chosen = (-cluster_costs).argsort(kind="stable")[: math.ceil(breadth)]
        twins = _split(block, run, labels, costs, chosen[cluster_costs[chosen] > 0])
        grown = run.restart(np.concatenate([run.centers, twins])).run(_TRIAL_STEPS, 0.0)
        groups = grown.used_groups()
        centers = cut_hierarchy(_ward(groups, workers), groups, n_clusters)[0].means
        trial = run.restart(centers).run(min(_TRIAL_STEPS, max_iter), 0.0)
        trial_labels, trial_costs = trial.row_costs()
        before, after = cluster_costs.sum(), trial_costs.sum()
        if len(centers) == n_clusters and after < before * (1 - _SURE_GAIN):
            run, labels, costs = trial, trial_labels, trial_costs
        if after >= before * (1 - _NOTABLE_GAIN):
            breadth, n_failures = _NARROWING * breadth, n_failures + 1
            if n_failures == _MAX_FAILURES:
                break
    return run


def _separate_moves(
    changes: Array, labels: Array, least_gain: float
) -> tuple[list[int], list[int]]:
    """Return the best rows to move, and where to. No two share a cluster, so their gains add up.

    `changes` (n_rows, n_clusters) is what each move would add to the inertia.
    """
    best, bests = changes.argmin(axis=1), changes.min(axis=1)
    rows, targets, touched = [], [], set[int]()
    for row in bests.argsort(kind="stable")[: np.count_nonzero(bests < -least_gain)].tolist():
        pair = int(labels[row]), int(best[row])
        if touched.isdisjoint(pair):
            touched.update(pair)
            rows.append(row)
            targets.append(pair[1])
    return rows, targets


def transfer_rows(block: Block, run: Lloyd, max_iter: int, tol: float, workers: Workers) -> Lloyd:
    """Move single rows that gain once both means have followed them (Hartigan, 1975)."""
    n_rows, n_clusters, weights = block.table.n_rows, len(run.centers), block.weights[:, None]
    if n_rows > min(_SMALL_CLUSTER * n_clusters, _MAX_TRANSFER_WORK / run.centers.size):
        return run
    labels, inertia, *_ = run.run(max_iter, tol).finish()
    for _ in range(0 if run.n_empty else _TRANSFER_ROUNDS):
        own, totals = (np.arange(n_rows), labels), run.cluster_weights
        after = totals + weights  # what each cluster would weigh
        rest = totals[labels] - block.weights
        after[own] = np.where(rest > _SURE_GAIN * totals[labels], rest, np.inf)
        changes = Pairwise(run.centers, SQUARED_DISTANCE)(block.table) * weights * (totals / after)
        changes -= changes[own][:, None]
        rows, targets = _separate_moves(changes, labels, _NOTABLE_GAIN * inertia)
        if not rows:
            break
        centers, points = run.centers.copy(), dense(block.X[rows])
        for sign, clusters in ((-1, labels[rows]), (1, targets)):
            shares = sign * weights[rows] / after[rows, clusters, None]
            centers[clusters] += shares * (points - centers[clusters])
        trial = run.restart(centers).run(max_iter, tol)
        trial_labels, trial_inertia, *_ = trial.finish()
        if trial_inertia >= inertia or trial.n_empty:
            break
        run, labels, inertia = trial, trial_labels, trial_inertia
    return run
