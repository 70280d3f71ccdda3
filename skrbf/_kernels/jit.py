"""Compile kernels on first use, each for the one signature that it declares."""

import functools
import gc
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from .target import TARGET

# Arrays that a kernel only reads. Writable ones convert to these types for free.
Doubles = Annotated[NDArray[np.float64], types.Array(types.float64, 1, "C", True)]
Doubles2D = Annotated[NDArray[np.float64], types.Array(types.float64, 2, "C", True)]
Singles = Annotated[NDArray[np.float32], types.Array(types.float32, 1, "C", True)]
Ints = Annotated[NDArray[np.int32], types.Array(types.int32, 1, "C", True)]
Ints2D = Annotated[NDArray[np.int32], types.Array(types.int32, 2, "C", True)]
Longs = Annotated[NDArray[np.int64], types.Array(types.int64, 1, "C", True)]

# Writable arrays: outputs, scratch space, and the fields of our own named tuples.
DoubleBuffer = Annotated[NDArray[np.float64], types.float64[::1]]
DoubleBuffer2D = Annotated[NDArray[np.float64], types.float64[:, ::1]]
SingleBuffer = Annotated[NDArray[np.float32], types.float32[::1]]
SingleBuffer2D = Annotated[NDArray[np.float32], types.float32[:, ::1]]
ShortBuffer2D = Annotated[NDArray[np.int16], types.int16[:, ::1]]
IntBuffer = Annotated[NDArray[np.int32], types.int32[::1]]
IntBuffer2D = Annotated[NDArray[np.int32], types.int32[:, ::1]]
LongBuffer = Annotated[NDArray[np.int64], types.int64[::1]]
LongBuffer2D = Annotated[NDArray[np.int64], types.int64[:, ::1]]
HashBuffer = Annotated[NDArray[np.uint64], types.uint64[::1]]


_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

# Kernels never allocate, so they can drop reference counting, which would otherwise
# cost two atomic operations for each array handed to a helper.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def _numba_type(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[1]
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    fields = get_type_hints(annotation, include_extras=True).values()
    return types.BaseTuple.from_types([_numba_type(f) for f in fields], annotation)


@functools.cache
def _source_digest() -> str:
    digest = hashlib.sha256(repr((numba.config.BOUNDSCHECK, TARGET)).encode())
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def _compile_with_cache(function: Any, signature: Any) -> Any:
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher.enable_caching()
    try:
        dispatcher.compile(signature)
    except EOFError, pickle.UnpicklingError:  # a file was cut short, as by a full disk
        dispatcher.recompile()  # empties the cache
        dispatcher.compile(signature)
    return dispatcher


def _compile(function: Any) -> Callable[..., Any]:
    if numba.config.DISABLE_JIT:
        raise RuntimeError("skrbf's kernels must be compiled: unset NUMBA_DISABLE_JIT.")
    # numba's cache watches only a function's own file. A name that depends on every
    # kernel source keeps an upgrade from running stale helpers from other files.
    function.__qualname__ = f"{function.__name__}_{_source_digest()}"
    hints = get_type_hints(function, include_extras=True)
    signature = tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")
    was_collecting = gc.isenabled()
    try:
        if was_collecting:  # the compiler's many small objects set off full collections
            gc.disable()
        dispatcher = _compile_with_cache(function, signature)
    except OSError, RuntimeError:  # the cache is not writable: compile in each process
        dispatcher = numba.njit(signature, **_OPTIONS)(function)
    finally:
        if was_collecting:
            gc.enable()
    dispatcher.disable_compile()
    return dispatcher


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Make `function` an entry point that Python calls, without the GIL."""
    compiled = functools.cache(lambda: _compile(function))

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return compiled()(*args, **kwargs)

    return call


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make `function` callable from kernels, which inline it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
