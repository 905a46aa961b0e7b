import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from vfefl.updates.encoding import Encoding
from vfefl.updates.tally import Baseline

# Each model below is a view of one number, and any copy of it would pass the cap.
BEYOND = """
import resource, numpy as np, torch, vfefl

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (300 << 20),) * 2)

def attempt(clients, baseline, **options):
    try:
        federation = vfefl.LocalFederation(clients, plaintext=True, workers=1, **options)
        federation.aggregate([baseline] * clients, baseline=baseline)
    except vfefl.InputError as error:
        print(error)

attempt(3, np.broadcast_to(1.0, 130_000_001))
attempt(3, {"w": torch.ones(1, dtype=torch.bfloat16).expand(7_000_000_000)})
attempt(3, torch.zeros(10**6, 10**6, layout=torch.sparse_coo))
attempt(3, np.broadcast_to(1.0, 100_000_000), cipher="pairing")
attempt(1000, np.broadcast_to(1.0, 100_000_000))
attempt(10**12, None)
"""


@pytest.mark.parametrize(
    ("parameters", "clients"),
    [(130_000_000, 180), (100_000_000, 200), (11_000_000, 600), (1_000_000, 2000)],
)
def test_the_stated_sizes_are_inside_the_limits(parameters, clients):
    assert Encoding.choose(parameters, "auto", clients).cipher == "lattice"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_sizes_beyond_the_limits_are_refused_under_a_cap_on_memory():
    run = subprocess.run([sys.executable, "-c", BEYOND], capture_output=True, text=True)
    assert run.stdout.splitlines() == [
        "the lattice cipher takes 1 to 130,000,000 parameters, not 130,000,001",
        "the lattice cipher takes 1 to 130,000,000 parameters, not 7,000,000,000",
        "the lattice cipher takes 1 to 130,000,000 parameters, not 1,000,000,000,000",
        "the pairing cipher takes 1 to 1,000,000 parameters, not 100,000,000",
        "a round with 100,000,000 parameters takes at most 211 clients, not 1,000",
        "clients must be a whole number from 3 to 2,000, not 1000000000000",
    ], run.stderr


def test_encoding_and_rescaling_make_no_needless_copy_of_the_model():
    size = 2_000_000
    tensor = np.ones(size, dtype="f4")
    total = np.full(Encoding(size, "lattice").size, 10**6)
    tracemalloc.start()
    try:
        baseline = Baseline(tensor, cipher="lattice", clients=3, server_owned=None)
        encoding_peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.reset_peak()
        baseline.rescale(total, [1, 1, 1])
        rescaling_peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert encoding_peak < 13 * size
    assert rescaling_peak < 10 * size
