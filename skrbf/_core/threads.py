"""Run GIL-free kernels over chunks of rows, on a plain thread pool.

numba's own ``parallel=True`` is avoided: its OpenMP layer kills forked children, and its
workqueue layer aborts when two threads use it at once.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, NamedTuple

import joblib
from tqdm import tqdm

from .._kernels.tiles import TILE_ROWS
from .limits import thread_limit

_INLINE_NS = 400e3  # less work than this is not worth waking a thread
_MAX_ROUNDS = 4  # several chunks for each thread let a fast thread make up for a slow one
_WORK_PER_ROUND_NS = 2e6  # but each chunk costs a few Python calls
_WORK_PER_SETUP = 10  # and some have a setup, which must stay a small part of their work
_CHUNK_NS = 100e6  # Ctrl-C waits for the running chunk
_ALIGNMENT = 32  # chunks hold whole tiles and panels


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_usable_cores(), thread_name_prefix="skrbf")


@functools.cache
def _usable_cores() -> int:
    return int(joblib.cpu_count())  # knows about affinity masks and container quotas


if hasattr(os, "register_at_fork"):  # a child inherits neither threads nor their locks
    os.register_at_fork(after_in_child=_pool.cache_clear)


class Workers(NamedTuple):
    """How many threads an operation may use, and whether it shows its progress."""

    n_jobs: int | None = None
    verbose: bool = False

    @property
    def n_threads(self) -> int:
        if self.n_jobs is not None and self.n_jobs > 0:
            return int(self.n_jobs)
        cores = _usable_cores()
        cores = min(cores, thread_limit() or cores)  # joblib's workers set such a limit too
        return max(cores + 1 + int(self.n_jobs or -1), 1)

    def progress[T](self, steps: Iterable[T], label: str) -> Iterable[T]:
        return tqdm(steps, label, leave=False) if self.verbose and label else steps

    def run[T](
        self,
        task: Callable[[int, int], T],
        n_rows: int,
        row_ns: float,
        *,
        chunk_ns: float = 0.0,
        max_chunk: int = 2**62,
        label: str = "",
    ) -> list[T]:
        """Return ``task(start, stop)`` for each chunk, given the rough cost of a row.

        `chunk_ns` is what a chunk costs beside its rows, if that is more than a few calls.
        Chunk boundaries depend on the thread count, so a task must not round across rows.
        """
        if n_rows * row_ns < _INLINE_NS and n_rows <= max_chunk:
            return [task(0, n_rows)]
        n_threads = self.n_threads
        round_ns = max(_WORK_PER_ROUND_NS, _WORK_PER_SETUP * n_threads * chunk_ns)
        n_chunks = n_threads * min(max(n_rows * row_ns // round_ns, 1), _MAX_ROUNDS)
        size = int(min(n_rows / n_chunks + _ALIGNMENT, _CHUNK_NS / row_ns, max_chunk))
        size = size - size % _ALIGNMENT or max(min(TILE_ROWS, max_chunk), 1)
        return self._replace(n_jobs=n_threads).map(  # finding the limits takes a while
            lambda start: task(start, min(start + size, n_rows)), range(0, n_rows, size), label
        )

    def map[T](self, task: Callable[[Any], T], items: Any, label: str = "") -> list[T]:
        """Return ``task(item)`` for each item of a sequence, in order."""
        results: list[Any] = [None] * len(items)
        turns = iter(self.progress(range(len(items)), label))
        lock = threading.Lock()

        def work() -> None:
            nonlocal turns
            try:
                while True:
                    with lock:
                        turn = next(turns, None)
                    if turn is None:
                        return
                    results[turn] = task(items[turn])
            finally:  # after an error or Ctrl-C, the other threads stop too
                turns = iter(())

        n_helpers = min(self.n_threads, len(items)) - 1 if len(items) > 1 else 0
        helpers: list[Future[None]] = []
        with suppress(RuntimeError):  # once the main thread has ended, pools take no more work
            helpers.extend(_pool().submit(work) for _ in range(n_helpers))
        try:
            work()
        finally:
            # A helper that has not started is queued behind another caller's work.
            helpers = [helper for helper in helpers if not helper.cancel()]
            wait(helpers)
        for helper in helpers:
            helper.result()
        return results


SERIAL = Workers(1)
