"""One real deployment lives through every fault, and each test reads a part of its story."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from flower.app.faults import SIZE, step
from flower.consortium import MEMBERS, tensors, unit
from flower.processes import Deployment

import vfefl
from vfefl.flower import Checkpoint

pytestmark = pytest.mark.deployment

APP = Path(__file__).with_name("app")
NODES = (*MEMBERS, "mallory")
PLAIN_APP = """
import pathlib
from flwr.app import Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

client_app = ClientApp()
server_app = ServerApp()
client_app.train()(lambda message, context: Message(RecordDict(), reply_to=message))

@server_app.main()
def main(grid, context):
    messages = [Message(RecordDict(), node, "train") for node in grid.get_node_ids()]
    reasons = [r.error.reason if r.has_error() else "ran" for r in grid.send_and_receive(messages)]
    pathlib.Path(context.run_config["folder"], "unpinned").write_text("\\n".join(reasons))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployment")
    identities = {name: vfefl.Identity.generate(name) for name in NODES}
    for name, identity in identities.items():
        identity.save(folder / name)
    members = [identities[name].member for name in MEMBERS]
    vfefl.Federation.create("test", members, quorum=3).save(folder / "federation.json")
    (folder / "e" / "orders").write_text("garbage for ciphertext")
    unpinned = shutil.copytree(APP, folder / "app")
    (unpinned / "faults.py").write_text(PLAIN_APP)

    with Deployment(folder) as deployment:

        def start_node(name):
            paths = {"vfefl_federation": folder / "federation.json", "vfefl_keys": folder / name}
            return deployment.start_node(name, APP, seed=NODES.index(name), **paths)

        deployment.start_link()
        nodes = {name: start_node(name) for name in NODES}
        for name in NODES:
            deployment.wait_for_node(name)

        deployment.submit(unpinned, folder=folder)
        deployment.wait_until((folder / "unpinned").exists)

        # The ServerApp kills itself in round 2, when it has asked for the key shares.
        deployment.submit(APP, folder=folder, rounds=4, die_in_round=2)
        stages = folder / "stages"
        deployment.wait_until(lambda: stages.exists() and stages.read_text().count("key-") == 2)

        # A new run, in which one node is killed in round 2 and another in round 3.
        deployment.submit(APP, folder=folder, rounds=4, timeout=20)
        for name, stage in (("a", "ciphertext"), ("b", "key-share")):
            (folder / name / "orders").write_text(f"die before sending {stage}")
            nodes[name].wait(timeout=240)
            start_node(name)
            deployment.wait_for_node(name)
            (folder / f"restarted-after-{stage}").touch()
            deployment.wait_until((folder / f"second-{stage}").exists)
        deployment.wait_until((folder / "finished").exists)
    return folder


@pytest.fixture(scope="module")
def reports(folder):
    return {report.round: report for report in Checkpoint.load(folder / "server").reports}


def test_a_pinned_node_refuses_another_app(folder):
    assert (folder / "unpinned").read_text().splitlines() == ["The FAB could not be verified."] * 6


def test_garbage_and_a_stranger_are_excluded_by_name(reports):
    for report in reports.values():
        assert "e" in report.excluded
        assert any("does not list 'mallory'" in why for why in report.excluded.values())


def test_a_node_killed_before_its_ciphertext_does_not_stop_the_round(reports):
    assert (reports[2].reason, set(reports[2].weights)) == (None, set("bcd"))
    assert "a" in reports[2].excluded


def test_a_node_killed_between_the_exchanges_is_still_counted(reports):
    assert (reports[3].reason, set(reports[3].weights)) == (None, set("abcd"))
    assert "sent no key share" in reports[3].excluded["b"]


def test_restarted_nodes_rejoin_with_the_same_keys(folder, reports):
    assert set(reports[4].weights) == set("abcd")
    assert (folder / "stages").read_text().split().count("deal") == 1


def test_a_restarted_node_refuses_a_round_that_it_has_done(folder):
    assert "the last one encrypted" in (folder / "second-ciphertext").read_text()
    assert "answered another request" in (folder / "second-key-share").read_text()


def test_a_killed_server_loses_only_its_round(folder, reports):
    assert list(reports) == [1, 2, 3, 4]
    expected = sum(
        unit(sum(y * unit(step(NODES.index(name))) for name, y in report.weights.items()))
        for report in reports.values()
    )
    model = tensors(Checkpoint.load(folder / "server").arrays)["w"]
    np.testing.assert_allclose(model, expected * np.sqrt(SIZE), atol=0.03)


def test_captured_replies_hold_no_plaintext(folder):
    captured = (folder / "captured").read_bytes()
    assert len(captured) > 16 * SIZE * 48
    assert b"private-loss" not in captured
    assert b"\x93NUMPY" not in captured
    for seed in range(len(MEMBERS)):
        for dtype in (np.float32, np.float64):
            # In round 1 the trained model equals the update.
            pairs = step(seed).astype(dtype).reshape(-1, 2)
            assert not any(pair.tobytes() in captured for pair in pairs)
