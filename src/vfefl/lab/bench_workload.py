"""The benchmark's updates, and the client's side of it, which runs in a process of its own."""

import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vfefl.protocol.client import Client
from vfefl.protocol.federation import Federation
from vfefl.protocol.identity import Identity
from vfefl.protocol.messages import stage_of

SHAPES = ("gaussian", "heavy-tailed", "one-hot")


@dataclass
class Cost:
    cpu: float = 0.0
    wall: float = 0.0

    @contextmanager
    def measuring(self, sign: int = 1) -> Iterator[None]:
        """Add the block's time, or with `sign=-1` take it out of an enclosing block's."""
        cpu, wall = time.process_time(), time.perf_counter()
        yield
        self.cpu += sign * (time.process_time() - cpu)
        self.wall += sign * (time.perf_counter() - wall)


def peak_memory() -> int:
    usage = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return usage if sys.platform == "darwin" else usage * 1024


@dataclass(frozen=True)
class Workload:
    parameters: int
    shape: str
    tensors: int

    def _draw(self, seed: int) -> NDArray[np.float32]:
        random = np.random.default_rng(seed)
        values = random.standard_normal(self.parameters, dtype=np.float32)
        if self.shape == "heavy-tailed":
            values /= np.sqrt(random.chisquare(1.5, self.parameters))
        return values

    def vector(self, client: int | None) -> NDArray[np.float32]:
        """A client's update, which leans toward the baseline, or with None the baseline."""
        if self.shape == "one-hot":
            values = np.zeros(self.parameters, dtype=np.float32)
            values[0] = 1
            return values
        return self._draw(0) if client is None else self._draw(0) + self._draw(1 + client)

    def state_dict(self, client: int | None) -> dict[str, NDArray[np.float32]]:
        parts = np.array_split(self.vector(client), self.tensors)
        return {f"layer{index}.weight": part for index, part in enumerate(parts)}


@dataclass(frozen=True)
class Answer:
    reply: bytes
    cost: Cost
    preparation: Cost
    """Making the update, which stands for training and is not counted."""
    process_cpu: float
    peak_memory: int


def answer(
    federation: Federation,
    identity: Identity,
    folder: str,
    workers: int,
    workload: Workload,
    request: bytes,
) -> Answer:
    cost, preparation, update = Cost(), Cost(), None
    with preparation.measuring():
        if stage_of(request) == "ciphertext":
            update = workload.state_dict(int(identity.id))
    with cost.measuring():
        client = Client(federation, identity, folder, workers=workers)
        reply = client.respond(request, update=update)
    return Answer(reply, cost, preparation, time.process_time(), peak_memory())
