"""From sorted neighbour lists to class probabilities, or to plain rows.

A list entry stands for a row and all its later duplicates with the same label. A *level* is
a run of entries at one distance.
"""

from typing import NamedTuple

import numpy as np

from .heap import Found
from .jit import (
    DoubleBuffer,
    DoubleBuffer2D,
    Doubles2D,
    IntBuffer,
    LongBuffer2D,
    Longs,
    helper,
    kernel,
)

UNIFORM, INVERSE, INVERSE_ROOT = range(3)

_TIE = 1 - 2.0**-40  # votes this close differ by rounding alone
_STEP = 1 + 2.0**-50


class Voters(NamedTuple):
    """What each training row, and the entry that it heads, brings to a vote."""

    labels: IntBuffer
    row_weights: DoubleBuffer
    first: IntBuffer  # the entry that holds each row
    counts: DoubleBuffer  # by entry
    weights: DoubleBuffer  # by entry
    all_ones: bool  # then neither is read, which saves two cache misses a neighbour
    class_weights: DoubleBuffer
    priors: DoubleBuffer  # each class's total vote


@helper
def _tally_level(
    found: Found,
    query: int,
    start: int,
    voters: Voters,
    own: int,
    given: Doubles2D,
    tally: DoubleBuffer,
) -> tuple[int, float]:
    """Add a level's weights to `tally`, less row `own`. Return its end and its rows."""
    distances, ids = found.distances[query], found.ids[query]
    stop, n_rows = start, 0.0
    while stop < found.counts[query] and (stop == start or distances[stop] == distances[start]):
        entry = np.uintp(ids[stop])
        count = 1.0 if voters.all_ones else voters.counts[entry]
        weight = 1.0 if voters.all_ones else voters.weights[entry]
        if own >= 0 and voters.first[own] == ids[stop]:
            count, weight = count - 1, weight - voters.row_weights[own]
        if len(given):
            weight *= given[query, stop]
        label = voters.labels[entry]
        tally[label] += weight * voters.class_weights[label]
        n_rows += count
        stop += 1
    return stop, n_rows


@helper
def _narrow(contest: DoubleBuffer, scores: DoubleBuffer) -> int:
    """Keep in the contest only its best scorers, and count them."""
    best, n_left = 0.0, 0
    for label in range(len(contest)):
        best = max(best, contest[label] * scores[label])
    for label in range(len(contest)):
        contest[label] *= scores[label] >= best * _TIE
        n_left += contest[label] > 0
    return n_left


@kernel
def vote(
    found: Found,
    k: int,
    voters: Voters,
    own_rows: Longs,
    weighting: int,
    given: Doubles2D,
    scratch: DoubleBuffer2D,
    out: DoubleBuffer2D,
) -> None:
    """Write each query's class probabilities. `scratch` (2 rows) and `out` start at 0."""
    tally, contest = scratch[0], scratch[1]
    for query in range(len(out)):
        distances, ids, votes = found.distances[query], found.ids[query], out[query]
        own = own_rows[query] if len(own_rows) else -1
        places, end, nearest = np.float64(k), np.int64(0), -1.0
        while places > 0 and end < found.counts[query]:
            start = end
            if weighting != UNIFORM and np.isnan(distances[start]):
                break
            end, n_rows = _tally_level(found, query, start, voters, own, given, tally)
            share = min(places / n_rows, 1.0) if n_rows else 0.0
            places -= n_rows
            if n_rows and weighting != UNIFORM:
                distance = distances[start]
                nearest = distance if nearest < 0 else nearest
                # Relative to the nearest row, which at distance 0 silences the others.
                closeness = 1.0 if distance == nearest else nearest / distance
                share *= np.sqrt(closeness) if weighting == INVERSE_ROOT else closeness
            for at in range(start, end):
                label = voters.labels[ids[at]]
                votes[label] += share * tally[label]
                tally[label] = 0.0

        cast, top = 0.0, 0.0
        for label in range(len(votes)):
            cast += votes[label]
        for label in range(len(votes)):
            votes[label] = votes[label] / cast if cast > 0 else voters.priors[label]
            top = max(top, votes[label])
        n_tied = 0
        for label in range(len(votes)):
            contest[label] = votes[label] >= top * _TIE
            n_tied += votes[label] >= top * _TIE
        if n_tied == 1:
            continue

        # The class with more weight on the nearest level wins, then the larger class.
        n_left, start = n_tied, np.int64(0)
        while n_left > 1 and start < end:
            start = _tally_level(found, query, start, voters, own, given, tally)[0]
            n_left = _narrow(contest, tally)
            for label in range(len(votes)):
                tally[label] = 0.0
        n_left = _narrow(contest, voters.priors)
        for label in range(len(votes)):
            if votes[label] >= top * _TIE:
                votes[label] = top * _STEP if contest[label] and n_left < n_tied else top


@kernel
def list_rows(
    found: Found,
    following: IntBuffer,
    own_rows: Longs,
    distances_out: DoubleBuffer2D,
    rows_out: LongBuffer2D,
) -> None:
    """Unfold entries into the nearest rows, by (distance, row). This uses up `found`."""
    for query in range(len(rows_out)):
        distances, ids = found.distances[query], found.ids[query]
        own = own_rows[query] if len(own_rows) else -1
        at = n_listed = 0
        while n_listed < rows_out.shape[1] and at < found.counts[query]:
            row = ids[at]
            if row != own:
                distances_out[query, n_listed] = distances[at]
                rows_out[query, n_listed] = row
                n_listed += 1
            if following[row] < 0:
                at += 1
                continue
            place = at  # the next duplicate takes the row's place, in order within its level
            while (
                place + 1 < found.counts[query]
                and distances[place + 1] == distances[at]
                and ids[place + 1] < following[row]
            ):
                ids[place] = ids[place + 1]
                place += 1
            ids[place] = following[row]
