"""The thread limits of native libraries: obey the user's, and keep BLAS to one thread.

BLAS threads wait for each other by spinning. When another process wants the cores, each of the
thousands of waits in a fit lasts a whole time slice. So BLAS runs on one thread, and large
products are cut into tasks for our own pool.
"""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController


class _Libraries:
    """The loaded libraries' thread pools."""

    def __init__(self) -> None:
        controller = ThreadpoolController()  # takes milliseconds, so it is made once
        # Only OpenBLAS's own threading layer has one limit for the whole process.
        self.process_wide = controller.select(threading_layer="pthreads").lib_controllers
        self.per_thread = [c for c in controller.lib_controllers if c not in self.process_wide]
        self.nothing = controller.select(user_api=[])
        self.lock = threading.Lock()
        self.n_holders = 0  # threads that need the process-wide limits at 1
        self.user_limits: list[int] = []  # what those were before

    def set_limits(self, libraries: list[Any], limits: list[int]) -> None:
        # Setting OpenBLAS's limit makes this thread its owner, and mutes all other threads'
        # limits until it leaves a context of threadpoolctl's. So we enter an empty one.
        with self.nothing.limit():
            for library, limit in zip(libraries, limits, strict=True):
                library.set_num_threads(limit)

    def hold(self) -> None:
        with self.lock:
            if not self.n_holders:
                self.user_limits = _limits_of(self.process_wide)
                self.set_limits(self.process_wide, [1] * len(self.process_wide))
            self.n_holders += 1

    def release(self) -> None:
        with self.lock:
            self.n_holders -= 1
            if not self.n_holders:
                self.set_limits(self.process_wide, self.user_limits)


def _limits_of(libraries: list[Any]) -> list[int]:
    return [library.num_threads for library in libraries]


_libraries = functools.cache(_Libraries)


def _reset_in_child() -> None:
    """A forked child inherits our limit and lock, but not the threads that hold them."""
    if _libraries.cache_info().currsize and (parent := _libraries()).n_holders:
        parent.set_limits(parent.process_wide, parent.user_limits)
    _libraries.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)


def thread_limit() -> int | None:
    """Return the lowest limit that the user has put on OpenMP or BLAS in this thread."""
    libraries = _libraries()
    with libraries.lock:
        is_held = libraries.n_holders > 0
        limits = libraries.user_limits if is_held else _limits_of(libraries.process_wide)
    openmp = [library for library in libraries.per_thread if library.user_api == "openmp"]
    return min(limits + _limits_of(openmp), default=None)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep the BLAS calls of this thread from starting others."""
    libraries = _libraries()
    own = [library for library in libraries.per_thread if library.user_api == "blas"]
    own_limits = _limits_of(own)
    libraries.hold()
    try:
        for library in own:
            library.set_num_threads(1)
        yield
    finally:
        for library, limit in zip(own, own_limits, strict=True):
            library.set_num_threads(limit)
        libraries.release()
