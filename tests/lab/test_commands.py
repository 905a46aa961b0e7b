import dataclasses
import json
import os
import signal
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

from vfefl.cli import app, lab
from vfefl.lab import Settings
from vfefl.lab.attacks import ATTACKS
from vfefl.lab.defences import ALL_RULES


def test_simulate_shows_each_round_and_ends_with_fedavg(tmp_path):
    arguments = ["simulate", "--plaintext", "--rounds", "2", "--out", str(tmp_path)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    for expected in ("PLAINTEXT", "Round 2/2: accuracy", "score", "weight", "excluded client 2"):
        assert expected in result.output
    assert result.output.splitlines()[-1].startswith("fedavg (plaintext), attack scaling")
    assert json.loads((tmp_path / "result.json").read_text())["attackers"] == [0, 1]


def test_help_covers_every_rule_attack_and_setting():
    assert all(name in lab._RULES for name in ALL_RULES)
    assert all(name in lab._ATTACKS for name in ATTACKS)
    options = {name for panel in lab._SHARED.values() for name in panel}
    assert {field.name for field in dataclasses.fields(Settings)} - options == {"seed"}


def test_the_command_starts_without_the_labs_libraries():
    code = "import sys, vfefl.cli, vfefl.lab; sys.exit(bool({'torch', 'numpy'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def running_in_group(group):
    listing = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True)
    states = [line.split() for line in listing.splitlines()]
    return sum(int(pgid) == group and not state.startswith("Z") for pgid, state in states)


@pytest.mark.skipif(os.name != "posix", reason="uses process groups")
def test_ctrl_c_stops_every_worker_and_keeps_the_finished_runs(tmp_path):
    seeds = ",".join(map(str, range(200)))
    options = ["--plaintext", "--workers", "2", "--seeds", seeds, "--out", str(tmp_path)]
    process = subprocess.Popen(
        [sys.executable, "-m", "vfefl", "compare", *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    try:
        wait_for(lambda: len(list(tmp_path.glob("runs/[!.]*.json"))) >= 2)
        assert running_in_group(process.pid) >= 3
        os.killpg(process.pid, signal.SIGINT)
        output, _ = process.communicate(timeout=60)
    finally:
        process.kill()
    wait_for(lambda: not running_in_group(process.pid))
    assert process.returncode != 0
    assert "Traceback" not in output
    assert (tmp_path / "report.html").exists()
