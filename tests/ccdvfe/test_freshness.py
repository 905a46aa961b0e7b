"""Two encryptions of one update share no randomness, whatever the seed and after a fork."""

import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from reference.rounds import Stage

from vfefl.ccdvfe.ciphertext import witness_rows
from vfefl.ccdvfe.statement import INTEGER_SIZE

# A process of its own, because forking one with threads, as a test worker is, is unsafe.
FORK = """
import os, sys
from reference.rounds import Stage

stage = Stage(20, "pairing")
stage.by_package(5)
child = os.fork()
if child:
    os.waitpid(child, 0)
print(stage.by_package(5).hex(), flush=True)
"""


def with_one_seed(function):
    states = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        return function()
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def assert_nothing_shared(first, second):
    """The scores may agree, and no 8 bytes after them do, in any place."""
    assert len(first) == len(second)
    runs = [{m[i : i + 8] for i in range(INTEGER_SIZE, len(m) - 7)} for m in (first, second)]
    # The top bytes of each zeta are zero.
    assert not {run for run in runs[0] & runs[1] if run.count(0) < 2}


@pytest.mark.parametrize("cipher", ["pairing", "lattice"])
def test_a_seed_repeats_nothing_in_a_message(cipher):
    stage = Stage(20, cipher)
    assert_nothing_shared(*(with_one_seed(lambda: stage.by_package(5)) for _ in range(2)))


def test_a_seed_repeats_neither_the_noise_nor_the_lattice_key():
    stage = Stage(40_000, "lattice")
    update, count = stage.encoding.encode_update(stage.updates[0]), stage.encoding.rows
    draws = [with_one_seed(lambda: witness_rows(update, stage.yardstick)[0]) for _ in range(2)]
    rows = np.vstack([part for rows in draws for part in (rows[:count] - update, rows[count])])
    # Each row, of noise or of the key, is Gaussian and unrelated to every other.
    assert np.abs(rows.std(axis=1) / 1024 - 1).max() < 0.11
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 0.17


@pytest.mark.skipif(sys.platform == "win32", reason="there is no fork")
def test_a_fork_repeats_nothing():
    tests = Path(__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-c", FORK], cwd=tests, text=True)
    assert_nothing_shared(*map(bytes.fromhex, output.split()))
