"""LocalFederation's worker processes, which must never outlive it."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# It has no `if __name__ == "__main__"`, as users' scripts often do not.
SCRIPT = """
import numpy as np, vfefl

try:
    with vfefl.LocalFederation(3, workers=2) as federation:
        while True:
            try:
                result = federation.aggregate([np.ones(4)] * 3, baseline=np.ones(4))
                print(np.round(result.update, 1), flush=True)
            except vfefl.VfeflError as error:
                print(error, flush=True)
except KeyboardInterrupt:
    print("interrupted", flush=True)
    input()
"""
ROUND = "[1. 1. 1. 1.]\n"


def living(group):
    """The command lines of the processes in a group that the test started."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, _, its_group = (folder / "stat").read_text().rpartition(")")[2].split()[:3]
            if int(its_group) == group and state != "Z":
                found[int(folder.name)] = (folder / "cmdline").read_text()
    return found


def workers(group):
    return [pid for pid, command in living(group).items() if "LokyProcess" in command]


def next_news(process):
    return next(line for line in process.stdout if line != ROUND)


@contextmanager
def running(folder):
    (script := folder / "script.py").write_text(SCRIPT)
    with subprocess.Popen(
        [sys.executable, script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A shell starts background jobs with Ctrl-C ignored, and that would be inherited.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == ROUND
            assert len(workers(process.pid)) == 2
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_a_dead_worker_costs_one_round_and_ctrl_c_stops_all(tmp_path):
    with running(tmp_path) as process:
        os.kill(workers(process.pid)[0], signal.SIGKILL)
        assert next_news(process).startswith("a worker process died")
        assert process.stdout.readline() == ROUND

        os.killpg(process.pid, signal.SIGINT)
        assert next_news(process) == "interrupted\n"
        assert workers(process.pid) == []
        assert process.communicate("\n")[0] == ""
        assert process.returncode == 0


def test_workers_end_when_their_parent_is_killed(tmp_path):
    with running(tmp_path) as process:
        process.kill()
        deadline = time.monotonic() + 30
        while workers(process.pid) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert workers(process.pid) == []
