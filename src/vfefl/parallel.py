"""Threads for the work that releases the GIL: multi-scalar products, pairings and NumPy."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from threadpoolctl import ThreadpoolController

from vfefl.errors import whole_number

MAX_WORKERS = 1024

# A new thread sees the default, so nested maps do not multiply the threads.
_threads = ContextVar("threads", default=1)


def resolve_workers(workers: int | None) -> int:
    if workers is not None:
        return whole_number("workers", workers, 1, MAX_WORKERS)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _OneBlasThread:
    """BLAS threads spin while they wait, which would double the CPU time.

    The limit is the whole process's, so only the last of several users may lift it.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @cached_property
    def _libraries(self) -> Any:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._libraries.limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


_ONE_BLAS_THREAD = _OneBlasThread()


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    token = _threads.set(count)
    try:
        with _ONE_BLAS_THREAD:
            yield
    finally:
        _threads.reset(token)


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    jobs = list(items)
    if _threads.get() == 1 or len(jobs) < 2:
        return list(map(function, jobs))
    with ThreadPoolExecutor(_threads.get()) as pool:
        return list(pool.map(function, jobs))


def alongside[Item, Result](
    background: Callable[[], Item], main: Callable[[], Result]
) -> tuple[Item, Result]:
    """Hide work that holds the GIL behind `main`, whose threads mostly do not."""
    if _threads.get() == 1:
        return background(), main()
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(background)
        result = main()
        return pending.result(), result


def pieces(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def thread_shares(length: int, least: int) -> list[slice]:
    """One slice a thread, where each is worth at least `least` items."""
    return pieces(length, max(least, -(-length // _threads.get())))
