"""Real rounds through serialised messages, timed per role and phase against a yardstick."""

import os
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from loky import ProcessPoolExecutor

from vfefl.algebra.curve import G1, random_scalars, scalar
from vfefl.errors import InputError, VfeflError, whole_number
from vfefl.lab.bench_workload import SHAPES, Answer, Cost, Workload, answer, peak_memory
from vfefl.local import local_federation
from vfefl.parallel import resolve_workers
from vfefl.protocol.messages import stage_of
from vfefl.protocol.server import Server
from vfefl.updates.encoding import MAX_PARAMETERS, Encoding
from vfefl.updates.tally import RoundResult
from vfefl.workers import follow_parent

_CROWD = 3
_TOLERANCE = 0.01


@dataclass(frozen=True)
class Report:
    """Times are in seconds and sizes in bytes. A client's figures are the mean over clients."""

    parameters: int
    clients: int
    cipher: str
    shape: str
    tensors: int
    workers: int
    multiplication: float
    """The CPU time of one full-size multiplication in G1."""
    unit: float
    """U: one such multiplication for each parameter."""
    client: dict[str, Cost]
    server: dict[str, Cost]
    upload: int
    download: int
    received: int
    client_memory: int
    server_memory: int
    error: float
    """The result's distance from the same weighted sum in floating point, relative to its norm."""

    @property
    def ratios(self) -> dict[str, float]:
        client, server = self.client["round"], self.server["round"]
        return {
            "u_over_client": self.unit / client.cpu,
            "server_over_u": server.cpu / self.unit,
            "client_wall_over_cpu": client.wall / client.cpu,
            "server_wall_over_cpu": server.wall / server.cpu,
            "upload_per_parameter": self.upload / self.parameters,
            "enrolment_multiplications": self.client["enrolment"].cpu / self.multiplication,
        }


def _time_multiplication() -> float:
    point, multipliers, cost = G1.generator, list(map(scalar, random_scalars(50))), Cost()
    with cost.measuring():
        for multiplier in multipliers:
            point *= multiplier
    return cost.cpu / len(multipliers)


def _total(costs: list[Cost], count: int = 1) -> Cost:
    return Cost(sum(c.cpu for c in costs) / count, sum(c.wall for c in costs) / count)


def _client_process() -> Any:
    return ProcessPoolExecutor(1, initializer=follow_parent, initargs=(os.getpid(),))


class _Run:
    """The server runs in this process, and the clients one after another in a second one."""

    def __init__(
        self, workload: Workload, clients: int, cipher: str, workers: int, folder: str
    ) -> None:
        self.federation, self._identities = local_federation(clients, crowd=_CROWD)
        self.server = Server(self.federation, folder, cipher=cipher, workers=workers)
        self._arguments = folder, workers, workload
        self.process = _client_process()
        self.answers: dict[str, list[Answer]] = defaultdict(list)
        self.request_sizes: dict[str, int] = {}
        self.multiplications: list[float] = []

    def ask(self, process: Any, member: str, request: bytes) -> Answer:
        arguments = self.federation, self._identities[member], *self._arguments, request
        given: Answer = process.submit(answer, *arguments).result()
        return given

    def exchange(self, requests: Mapping[str, bytes]) -> dict[str, bytes]:
        replies = {}
        for member, request in requests.items():
            # Sampled all along, so that the yardstick meets the same load as the roles.
            self.multiplications.append(_time_multiplication())
            given = self.ask(self.process, member, request)
            self.answers[stage_of(request)].append(given)
            self.request_sizes[stage_of(request)] = len(request)
            replies[member] = given.reply
        return replies

    def enrol(self) -> tuple[Cost, Cost]:
        """A holder's cost and the server's."""
        server = Cost()

        def exchange(requests: Mapping[str, bytes]) -> dict[str, bytes]:
            with server.measuring(-1):
                return self.exchange(requests)

        with server.measuring():
            self.server.enrol(exchange)
        holders = len(self.federation.holders)
        costs = [given.cost for stage in self.answers.values() for given in stage[:holders]]
        return _total(costs, holders), server

    def round(self, baseline: Any, clients: int) -> tuple[RoundResult[str], dict[str, Cost]]:
        self.answers.clear()
        self.multiplications.clear()
        opening, verifying, decrypting = Cost(), Cost(), Cost()
        with opening.measuring():
            opened = self.server.open_round(baseline, clients=self.federation.ids[:clients])
        replies = self.exchange(opened.requests)

        def exchange(requests: Mapping[str, bytes]) -> dict[str, bytes]:
            clock.close()
            shares = self.exchange(requests)
            clock.enter_context(decrypting.measuring())
            return shares

        with ExitStack() as clock:
            clock.enter_context(verifying.measuring())
            result = opened.finish(replies, exchange)
        if result.update is None or result.excluded:
            raise VfeflError(f"the round failed: {result.reason or result.excluded}")
        return result, {"open": opening, "verify": verifying, "decrypt": decrypting}

    def new_process(self, baseline: Any) -> Cost:
        """One ciphertext from a process that starts for it, as on Flower."""
        member, outside = self.federation.ids[0], Cost()
        request = self.server.open_round(baseline, clients=[member]).requests[member]
        process = _client_process()
        try:
            with outside.measuring():
                given = self.ask(process, member, request)
        finally:
            process.shutdown(kill_workers=True)
        return Cost(
            given.process_cpu - given.preparation.cpu, outside.wall - given.preparation.wall
        )


def _relative_error(workload: Workload, result: RoundResult[str]) -> float:
    expected = np.zeros(workload.parameters)
    for member, weight in result.weights.items():
        update = workload.vector(int(member)).astype(np.float64)
        expected += update * (weight / np.linalg.norm(update))
    length = np.linalg.norm(workload.vector(None).astype(np.float64))
    found = np.concatenate(list(dict(result.update or {}).values()))
    return float(np.linalg.norm(expected / np.linalg.norm(expected) - found / length))


def benchmark(
    parameters: int,
    clients: int,
    *,
    cipher: str = "auto",
    shape: str = "gaussian",
    tensors: int = 1,
    workers: int | None = None,
    progress: Callable[[str], object] = lambda _: None,
) -> Report:
    """Enrol, warm up with a round of three clients, then time one round of all of them."""
    parameters = whole_number("params", parameters, 1, max(MAX_PARAMETERS.values()))
    if shape not in SHAPES:
        raise InputError(f"shape must be one of {', '.join(SHAPES)}, not {shape!r}")
    workload = Workload(parameters, shape, whole_number("tensors", tensors, 1, parameters))
    cipher, workers = Encoding.choose(parameters, cipher, clients).cipher, resolve_workers(workers)
    with tempfile.TemporaryDirectory() as folder:
        run = _Run(workload, clients, cipher, workers, folder)
        try:
            progress("enrolling")
            holder_enrolment, server_enrolment = run.enrol()
            baseline = workload.state_dict(None)
            progress("warming up")
            run.round(baseline, _CROWD)
            progress("timing a round")
            result, server = run.round(baseline, clients)
            server_memory = peak_memory()
        finally:
            run.process.shutdown(kill_workers=True)
        progress("timing a new process")
        new_process = run.new_process(baseline)
    error = _relative_error(workload, result)
    if not error <= _TOLERANCE:
        raise VfeflError(f"the result is {error:.1%} away from the plain weighted sum")
    answers = run.answers
    client = {
        stage: _total([a.cost for a in given], len(given)) for stage, given in answers.items()
    }
    multiplication = statistics.fmean(run.multiplications)
    return Report(
        parameters,
        clients,
        cipher,
        shape,
        tensors,
        workers,
        multiplication,
        multiplication * parameters,
        client={
            "enrolment": holder_enrolment,
            **client,
            "round": _total(list(client.values())),
            "ciphertext, new process": new_process,
        },
        server={"enrolment": server_enrolment, **server, "round": _total(list(server.values()))},
        upload=sum(len(given[0].reply) for given in answers.values()),
        download=sum(run.request_sizes[stage] for stage in answers),
        received=result.bytes_received,
        client_memory=max(given.peak_memory for given in answers["ciphertext"]),
        server_memory=server_memory,
        error=error,
    )
