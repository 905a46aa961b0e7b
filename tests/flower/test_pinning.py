from dataclasses import replace
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from flwr.cli.build import build_fab_from_disk
from flwr.supercore.fab import Fab
from flwr.supercore.run import Run
from flwr.supernode.start_client_internal import _verify_fab

import vfefl
from vfefl.flower.pinning import Gate, Pin

APP = Path(__file__).with_name("app")
PIN = Pin.of(APP)
FAB = Fab(PIN.digest, build_fab_from_disk(APP), {})
RUN = replace(
    Run.create_empty(7),
    fab_id=PIN.app_id,
    fab_version=PIN.version,
    fab_hash=PIN.digest,
    primary_task_type="flwr-serverapp",
)


def flower_accepts(run, fab):
    key = Ed25519PrivateKey.generate()
    gate = Gate(PIN, key, lambda run_id: run, lambda fab_hash, run_id: fab)
    delivered = gate.get_fab(gate.get_run(7).fab_hash, 7)
    trusted = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    return _verify_fab(delivered, {"this-node": trusted})


def test_the_reviewed_app_runs_from_its_folder_or_its_bundle(tmp_path):
    (tmp_path / "app.fab").write_bytes(FAB.content)
    assert Pin.of(tmp_path / "app.fab") == PIN
    assert flower_accepts(RUN, FAB)


@pytest.mark.parametrize("change", [{"content": FAB.content + b"x"}, {"hash_str": "0" * 64}])
def test_another_bundle_is_refused(change):
    assert not flower_accepts(RUN, replace(FAB, **change))


@pytest.mark.parametrize(
    "change",
    [
        {"fab_id": "tests/other"},
        {"fab_version": "0.1/../other"},
        {"fab_hash": "0" * 64},
        {"primary_task_type": "flwr-agentapp"},
    ],
)
def test_a_run_that_points_elsewhere_is_refused(change):
    assert not flower_accepts(replace(RUN, **change), FAB)


def test_what_is_not_an_app_cannot_be_pinned(tmp_path):
    for path in (tmp_path, tmp_path / "absent", Path(__file__)):
        with pytest.raises(vfefl.InputError, match="not a Flower app"):
            Pin.of(path)
