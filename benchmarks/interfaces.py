"""Time what users call, as they call it: the command and `LocalFederation.aggregate`."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import vfefl
from vfefl.lab.bench_workload import Workload

CLIENTS = 5


def report(name: str, action: Callable[[], object]) -> None:
    start = time.perf_counter()
    action()
    print(f"| {name} | {time.perf_counter() - start:.3g} |", flush=True)


def command(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "vfefl", *arguments], check=True, capture_output=True)


def aggregate(federation: vfefl.LocalFederation, workload: Workload) -> None:
    updates = [workload.state_dict(client) for client in range(CLIENTS)]

    def one_round() -> None:
        result = federation.aggregate(updates, baseline=workload.state_dict(None))
        if result.excluded or not all(np.isfinite(t).all() for t in result.update.values()):
            raise SystemExit(f"the round failed: {result}")

    one_round()  # loads this size's bases
    report(
        f"`aggregate`, {workload.parameters:,} parameters, {workload.tensors} tensors", one_round
    )


def main() -> None:
    report("`vfefl --help`", partial(command, "--help"))
    report("`vfefl simulate`", partial(command, "simulate"))
    report(f"`LocalFederation({CLIENTS})`", lambda: vfefl.LocalFederation(CLIENTS).close())
    with vfefl.LocalFederation(CLIENTS) as federation:
        for parameters, tensors in ((30, 2), (5000, 4), (100_000, 300), (3_000_000, 300)):
            aggregate(federation, Workload(parameters, "gaussian", tensors))


if __name__ == "__main__":
    main()
