"""Independent jobs on worker processes that end with their parent."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager
from typing import Any

import loky

from vfefl.errors import VfeflError
from vfefl.parallel import resolve_workers
from vfefl.workers import follow_parent

_work: Callable[[Any], Any]


def _start(work: Callable[[Any], Any], parent: int) -> None:
    """`work` holds the data set, so it is sent once for each worker and not for each job."""
    global _work
    _work = work
    follow_parent(parent)


def _do(job: object) -> Any:
    return _work(job)


@contextmanager
def results_of[Job, Result](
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
