"""Keep track of the 16 smallest distances in one register, by a sorting network.

A *key* is the upper half of a non-negative float64, read as an integer. Keys sort as the
distances do, and hold their first 20 bits. A network has no branch to mispredict, and takes in
32 distances in the time of five insertions into a sorted list.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .jit import helper
from .simd import DOUBLE_LANES, Vector, bits, emit_call, lane, lowest_bit

N_KEYS = DOUBLE_LANES

_KEYS = ir.VectorType(ir.IntType(32), N_KEYS)
_INFINITY = 0x7FF00000


def _emit_exchange(builder: Any, keys: Any, flip: int) -> Any:
    """Order each lane with lane ``lane ^ flip``: the lower lane gets the smaller key."""
    partners = [at ^ flip for at in range(N_KEYS)]
    others = builder.shuffle_vector(keys, keys, ir.Constant(_KEYS, partners))
    smaller, larger = (emit_call(name, builder, keys, others) for name in ("smin", "smax"))
    picks = [at + N_KEYS * (partner < at) for at, partner in enumerate(partners)]
    return builder.shuffle_vector(smaller, larger, ir.Constant(_KEYS, picks))


def _emit_bitonic_sort(builder: Any, keys: Any, size: int) -> Any:
    """Sort each run of `size` lanes, which must rise and then fall, or the reverse."""
    while (size := size // 2) >= 1:
        keys = _emit_exchange(builder, keys, size)
    return keys


def _emit_sorted_keys(builder: Any, distances: Any) -> Any:
    wide = ir.VectorType(ir.IntType(64), N_KEYS)
    upper_halves = builder.lshr(builder.bitcast(distances, wide), ir.Constant(wide, [32] * N_KEYS))
    keys = builder.trunc(upper_halves, _KEYS)
    for size in (2, 4, 8, 16):
        keys = _emit_bitonic_sort(builder, _emit_exchange(builder, keys, size - 1), size // 2)
    return keys


def _emit_merge(builder: Any, a: Any, b: Any) -> Any:
    """Return the smaller half of two sorted vectors, sorted."""
    falling = builder.shuffle_vector(b, b, ir.Constant(_KEYS, list(range(N_KEYS))[::-1]))
    return _emit_bitonic_sort(builder, emit_call("smin", builder, a, falling), N_KEYS)


@intrinsic
def no_keys(typing: Any) -> Any:
    return Vector(types.int32, N_KEYS)(), lambda *_: ir.Constant(_KEYS, [_INFINITY] * N_KEYS)


@intrinsic
def keep_smallest(typing: Any, keys: Any, front: Any, back: Any) -> Any:
    """Return the smallest of the sorted `keys` and of those of two lines of distances."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        new = _emit_merge(builder, *(_emit_sorted_keys(builder, line) for line in values[1:]))
        return _emit_merge(builder, values[0], new)

    return keys(keys, front, back), codegen


@helper
def rank_among(keys: Any, distance: float) -> int:
    """Return how many of the keys are smaller than that of a distance."""
    return lowest_bit(~bits(keys < np.float64(distance).view(np.int64) >> 32))


@helper
def bound_from(keys: Any, k: int) -> float:
    """Return a distance just above the k-th smallest."""
    return np.int64(min(lane(keys, k - 1) + 1, _INFINITY) << 32).view(np.float64)
