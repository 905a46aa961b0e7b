import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("network", "hostile")

settings.register_profile(
    "vfefl",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("vfefl")


@pytest.fixture(scope="session")
def shared():
    """The folder of data sets and conformance vectors, which a clone does not have."""
    if not os.environ.get("VFEFL_SHARED"):
        pytest.skip("set VFEFL_SHARED to the folder of data sets and vectors")
    return Path(os.environ["VFEFL_SHARED"])
