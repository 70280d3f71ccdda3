"""From sorted neighbour lists to plain rows, to neighbour weights, and on to predictions.

An *entry* of a list is a row that stands for all its later duplicates too. A *level* is a run
of entries at one distance.
"""

from typing import Any, NamedTuple

import numpy as np

from .jit import (
    DoubleBuffer,
    DoubleBuffer2D,
    Doubles2D,
    IntBuffer,
    LongBuffer,
    LongBuffer2D,
    Longs,
    helper,
    kernel,
)

UNIFORM, INVERSE, INVERSE_ROOT = range(3)

_TIE = 1 - 2.0**-40  # votes this close differ by rounding alone
_STEP = 1 + 2.0**-50


class Lists(NamedTuple):
    """Each query's entries, by distance and then by id. Infinite distances may pad a list."""

    starts: LongBuffer  # (n_queries + 1,) where each list starts
    distances: DoubleBuffer  # (n_places,)
    ids: LongBuffer  # (n_places,)


class Duplicates(NamedTuple):
    """Which training rows are equal. All three arrays are empty if no two are."""

    first: IntBuffer  # (n_rows,) the entry that holds each row, or -1 if it is not searched
    following: IntBuffer  # (n_rows,) the next row of that entry, or -1
    counts: LongBuffer  # (n_rows,) the number of rows in each entry


@kernel
def list_rows(
    lists: Lists,
    duplicates: Duplicates,
    queries: Longs,
    skips_own_row: bool,
    takes_root: bool,
    distances_out: DoubleBuffer2D,
    rows_out: LongBuffer2D,
) -> None:
    """Unfold entries into the nearest rows, by (distance, row). This uses up the lists.

    List i goes to row ``queries[i]`` of the outputs (n, k), which is also its own training row.
    """
    distances, ids, following = lists.distances, lists.ids, duplicates.following
    for list_ in range(len(queries)):
        query, at, stop, n_listed = queries[list_], lists.starts[list_], lists.starts[list_ + 1], 0
        while n_listed < rows_out.shape[1] and at < stop and distances[np.uintp(at)] != np.inf:
            row, distance = ids[np.uintp(at)], distances[np.uintp(at)]
            place = np.uintp(query), np.uintp(n_listed)
            distances_out[place], rows_out[place] = (
                np.sqrt(distance) if takes_root else distance,
                row,
            )
            n_listed += not (skips_own_row & (row == query))
            if not len(following) or following[row] < 0:
                at += 1
                continue
            to = at  # the next duplicate takes the row's place, in order within its level
            while to + 1 < stop and distances[to + 1] == distance and ids[to + 1] < following[row]:
                ids[to] = ids[to + 1]
                to += 1
            ids[to] = following[row]


class Ballots(NamedTuple):
    """How much each row of each listed entry counts, whatever the target."""

    lists: Lists
    stops: LongBuffer  # (n_queries,) where the entries that hold the k places end
    shares: DoubleBuffer  # (n_places,) the weight of each row in an entry
    own_rows: LongBuffer  # (n_queries,) the row to leave out of each vote; empty for none


@helper
def _own_entry(ballots: Ballots, duplicates: Duplicates, query: int) -> Any:
    if not len(ballots.own_rows):
        return -1
    row = ballots.own_rows[query]
    return np.int64(duplicates.first[row]) if len(duplicates.first) else row


@kernel
def share_places(ballots: Ballots, duplicates: Duplicates, k: int, weighting: int) -> None:
    """Fill in the stops and shares. Rows tied at the k-th distance share the places left."""
    starts, distances, ids = ballots.lists
    for query in range(len(ballots.stops)):
        own = _own_entry(ballots, duplicates, query)
        places, stop, nearest = np.float64(k), starts[query], -1.0
        while places > 0 and stop < starts[query + 1] and distances[stop] != np.inf:
            start, distance, n_rows = stop, distances[stop], 0
            if weighting != UNIFORM and np.isnan(distance):
                break
            while stop < starts[query + 1] and (stop == start or distances[stop] == distance):
                count = duplicates.counts[ids[stop]] if len(duplicates.counts) else 1
                n_rows += count - (ids[stop] == own)
                stop += 1
            share = min(places / n_rows, 1.0) if n_rows else 0.0
            places -= n_rows
            if n_rows and weighting != UNIFORM:
                nearest = distance if nearest < 0 else nearest
                # Relative to the nearest row, which at distance 0 silences the others.
                closeness = 1.0 if distance == nearest else nearest / distance
                share *= np.sqrt(closeness) if weighting == INVERSE_ROOT else closeness
            for at in range(start, stop):
                ballots.shares[at] = share
        ballots.stops[query] = stop


@kernel
def add_up(
    ballots: Ballots,
    duplicates: Duplicates,
    entry_values: Doubles2D,
    other_values: Doubles2D,
    out: DoubleBuffer2D,
) -> None:
    """Add to `out` (n_queries, n_columns) the values of each query's entries, times their shares.

    `entry_values` (n_rows, n_columns) are sums over the rows of each entry. `other_values` are
    for each row the sums over its duplicates, and are read only for own rows.
    """
    starts, _, ids = ballots.lists
    for query in range(len(out)):
        own = _own_entry(ballots, duplicates, query)
        for at in range(starts[query], ballots.stops[query]):
            for column in range(out.shape[1]):
                value = entry_values[ids[at], column]
                if ids[at] == own:
                    value = other_values[ballots.own_rows[query], column]
                out[query, column] += ballots.shares[at] * value


class Voters(NamedTuple):
    """The votes of each entry: one for each class among its rows."""

    starts: LongBuffer  # (n_rows + 1,) where each entry's votes start; empty if row i has vote i
    codes: IntBuffer  # (n_votes,) each vote's class
    weights: DoubleBuffer  # (n_votes,) empty if all are 1, which saves a cache miss for each
    row_codes: IntBuffer  # (n_rows,)
    row_weights: DoubleBuffer  # (n_rows,)
    class_weights: DoubleBuffer  # (n_classes,)
    priors: DoubleBuffer  # (n_classes,) each class's share of all weight


class Votes(NamedTuple):
    """Scratch space for a vote, each of shape (n_classes,). All start at zero."""

    level: DoubleBuffer  # each class's weight on one level
    votes: DoubleBuffer  # and over all levels so far
    is_listed: IntBuffer
    classes: IntBuffer  # the classes that are listed, so that a vote never visits all of them
    tied: IntBuffer


@helper
def _votes_of(voters: Voters, entry: int) -> tuple[int, int]:
    if len(voters.starts):
        return voters.starts[entry], voters.starts[entry + 1]
    return entry, entry + 1


@helper
def _tally_level(
    ballots: Ballots, query: int, start: int, voters: Voters, own: int, level: DoubleBuffer
) -> tuple[int, float]:
    """Add the weights on one level to `level`. Return the level's end and its total weight."""
    _, distances, ids = ballots.lists
    stop, total = start, 0.0
    while stop == start or (
        stop < ballots.stops[query]
        and distances[stop] == distances[start]
        and ballots.shares[stop] == ballots.shares[start]
    ):
        first, last = _votes_of(voters, ids[stop])
        for at in range(first, last):
            code, weight = voters.codes[at], voters.weights[at] if len(voters.weights) else 1.0
            if ids[stop] == own and code == voters.row_codes[ballots.own_rows[query]]:
                weight -= voters.row_weights[ballots.own_rows[query]]
            level[code] += weight
            total += weight * voters.class_weights[code]
        stop += 1
    return stop, total


@helper
def _keep_best(classes: IntBuffer, n_classes: int, scores: DoubleBuffer) -> int:
    """Move the best scorers among the first `n_classes` to the front, and count them."""
    best, n_best = -np.inf, 0
    for at in range(n_classes):
        best = max(best, scores[classes[at]])
    for at in range(n_classes):
        if scores[classes[at]] >= min(best * _TIE, best):
            classes[n_best], classes[at] = classes[at], classes[n_best]
            n_best += 1
    return n_best


@kernel
def vote(
    ballots: Ballots,
    duplicates: Duplicates,
    voters: Voters,
    tally: Votes,
    winners: LongBuffer,
    probabilities: DoubleBuffer2D,
) -> None:
    """Write each query's winning class, and its `probabilities` unless that array is empty.

    `probabilities` (n_queries, n_classes) starts at zero. Adding up level by level keeps whole
    numbers exact, so that the order of tied rows changes nothing.
    """
    level, votes, is_listed, classes, tied = tally
    starts, _, ids = ballots.lists
    for query in range(len(winners)):
        own = _own_entry(ballots, duplicates, query)
        start, n_listed, cast = starts[query], np.int64(0), 0.0
        while start < ballots.stops[query]:
            stop, total = _tally_level(ballots, query, start, voters, own, level)
            cast += ballots.shares[start] * total
            for place in range(start, stop):
                first, last = _votes_of(voters, ids[place])
                for at in range(first, last):
                    code = voters.codes[at]
                    votes[code] += ballots.shares[start] * (
                        level[code] * voters.class_weights[code]
                    )
                    level[code] = 0.0
                    if not is_listed[code]:
                        is_listed[code], classes[n_listed], n_listed = 1, code, n_listed + 1
            start = stop
        if cast == 0:  # no neighbour has a say
            n_listed, cast = np.int64(len(classes)), 1.0
            for code in range(n_listed):
                classes[code], votes[code] = code, voters.priors[code]
        for at in range(n_listed):
            votes[classes[at]] /= cast
            tied[at] = classes[at]

        # Of tied classes, that with more weight on the nearest level wins, then the larger one.
        n_tied = n_left = _keep_best(tied, n_listed, votes)
        start = starts[query]
        while n_left > 1 and start < ballots.stops[query]:
            start = _tally_level(ballots, query, start, voters, own, level)[0]
            for at in range(n_left):
                level[tied[at]] *= voters.class_weights[tied[at]]
            n_left = _keep_best(tied, n_left, level)
            for at in range(n_listed):
                level[classes[at]] = 0.0
        n_left = _keep_best(tied, n_left, voters.priors)
        top, winners[query] = 0.0, tied[0]
        for at in range(n_tied):
            top = max(top, votes[tied[at]])
        for at in range(n_tied):  # so that the winner is the first of the likeliest
            votes[tied[at]] = top * _STEP if at < n_left < n_tied else top
            if at < n_left:
                winners[query] = min(winners[query], tied[at])

        for at in range(n_listed):
            if len(probabilities):
                probabilities[query, classes[at]] = votes[classes[at]]
            votes[classes[at]], is_listed[classes[at]] = 0.0, 0
