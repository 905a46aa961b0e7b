"""Independent jobs on worker processes that end with their parent."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager
from typing import Any, TypeVar

import loky

from vfefl.errors import VfeflError
from vfefl.parallel import resolve_workers
from vfefl.workers import leave_interrupts_to_parent

Job = TypeVar("Job")
Result = TypeVar("Result")

_work: Callable[[Any], Any]


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        threading.Event().wait(0.5)
    os._exit(1)


def _start(work: Callable[[Any], Any], parent: int) -> None:
    """`work` holds the data set, so it is sent once for each worker and not for each job."""
    global _work
    _work = work
    leave_interrupts_to_parent()
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _do(job: object) -> Any:
    return _work(job)


@contextmanager
def results_of(
    work: Callable[[Job], Result], jobs: Sequence[Job], workers: int | None
) -> Iterator[Iterator[Result]]:
    """The results as they finish. With one worker, the jobs run in this process."""
    workers = min(len(jobs), resolve_workers(workers))
    if workers <= 1:
        yield map(work, jobs)
        return
    executor = loky.ProcessPoolExecutor(workers, initializer=_start, initargs=(work, os.getpid()))
    try:
        futures = [executor.submit(_do, job) for job in jobs]
        yield (future.result() for future in as_completed(futures))
    except loky.BrokenProcessPool as error:
        raise VfeflError("a worker died, perhaps for lack of memory; try fewer workers") from error
    finally:
        executor.shutdown(kill_workers=True)
