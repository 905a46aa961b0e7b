import importlib.util

import pytest

collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["test_*.py"]


@pytest.fixture(scope="session")
def digits():
    from vfefl.lab import load_data

    return load_data("digits")


@pytest.fixture
def quick():
    """Options for a run that takes a few hundredths of a second."""
    return {"plaintext": True, "rounds": 2, "local_steps": 3}
