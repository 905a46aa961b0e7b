"""Clients that run in this process or in a pool of others. Their state travels with each job."""

import os
import signal
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vfefl.errors import InvalidMessage, VfeflError
from vfefl.protocol.client import Client
from vfefl.protocol.federation import Federation
from vfefl.protocol.identity import Identity
from vfefl.protocol.store import MemoryStore
from vfefl.updates.tensors import Arrays


@dataclass(frozen=True, repr=False)
class _Job:
    federation: Federation
    identity: Identity
    state: bytes | None
    request: bytes
    update: Arrays | None
    model: Arrays | None
    threads: int

    def run(self) -> tuple[bytes, bytes | None]:
        store = MemoryStore(self.state)
        client = Client(self.federation, self.identity, store, workers=self.threads)
        try:
            reply = client.respond(self.request, update=self.update, model=self.model)
        except InvalidMessage as error:
            reply = client.decline(self.request, str(error))
        return reply, store.data


def leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def follow_parent(parent: int) -> None:
    """A worker's start: leave Ctrl-C to the parent, and end if the parent is killed."""
    leave_interrupts_to_parent()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    # On Windows the parent's id stays the same after its end.
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


class ClientPool:
    def __init__(
        self, federation: Federation, identities: Mapping[str, Identity], workers: int
    ) -> None:
        self._federation, self._identities = federation, identities
        self._states: dict[str, bytes | None] = dict.fromkeys(identities)
        self._processes = min(workers, len(identities))
        self._threads = workers // self._processes
        self._executor: Any = None

    def respond(
        self,
        requests: Mapping[str, bytes],
        updates: Mapping[str, Arrays] | None = None,
        model: Arrays | None = None,
    ) -> dict[str, bytes]:
        jobs = [
            _Job(
                self._federation,
                self._identities[member],
                self._states[member],
                request,
                updates[member] if updates else None,
                model,
                self._threads,
            )
            for member, request in requests.items()
        ]
        replies = {}
        for member, (reply, state) in zip(requests, self._run(jobs), strict=True):
            replies[member], self._states[member] = reply, state
        return replies

    def _run(self, jobs: list[_Job]) -> list[tuple[bytes, bytes | None]]:
        if self._processes == 1:
            return [job.run() for job in jobs]
        # Unlike multiprocessing, loky neither forks nor runs the user's script again.
        from loky import BrokenProcessPool, ProcessPoolExecutor

        if self._executor is None:
            self._executor = ProcessPoolExecutor(
                self._processes, initializer=follow_parent, initargs=(os.getpid(),)
            )
        try:
            futures = [self._executor.submit(_Job.run, job) for job in jobs]
            return [future.result() for future in futures]
        except BaseException as error:
            self.close()
            if isinstance(error, BrokenProcessPool):
                raise VfeflError("a worker process died, perhaps for lack of memory") from error
            raise

    def close(self) -> None:
        """Stop the processes. The next request starts new ones."""
        if self._executor is not None:
            executor, self._executor = self._executor, None
            executor.shutdown(kill_workers=True)
