import os
import shutil

import pytest

os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}


def pytest_configure(config):
    config.addinivalue_line("markers", "deployment: starts real Flower processes")


def pytest_runtest_setup(item):
    if item.get_closest_marker("deployment") and os.environ.get("VFEFL_DEPLOYMENT") != "1":
        pytest.skip("set VFEFL_DEPLOYMENT=1 to start real Flower processes")


@pytest.fixture(scope="session")
def enrolled_folder(tmp_path_factory):
    """Enrolment is the slow part, so it happens once."""
    from flower.consortium import Consortium

    consortium = Consortium.create(tmp_path_factory.mktemp("enrolled"))
    consortium.run()
    (consortium.state_dir / "checkpoint").unlink()
    return consortium.folder


@pytest.fixture
def consortium(enrolled_folder, tmp_path):
    """Five enrolled members and their server, with no checkpoint yet."""
    from flower.consortium import Consortium

    return Consortium(shutil.copytree(enrolled_folder, tmp_path / "consortium"))
