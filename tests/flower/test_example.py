"""The example app reaches the accuracy of the same training through LocalFederation."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from flower.processes import Deployment

import vfefl

pytestmark = pytest.mark.deployment

EXAMPLE = Path(__file__).parents[2] / "examples" / "flower"


@pytest.fixture
def local_accuracy(monkeypatch):
    import torch

    monkeypatch.syspath_prepend(EXAMPLE)
    from digits_app import task

    config = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["tool"]["flwr"]["app"][
        "config"
    ]

    def update(state, data, server_round):
        model = task.make_model(state)
        task.train(model, data, config["steps"], config["learning-rate"], server_round)
        return {name: tensor - state[name] for name, tensor in model.state_dict().items()}

    def accuracy(clients, rounds):
        torch.manual_seed(0)
        state = task.make_model().state_dict()
        parts = [task.client_data(client, clients) for client in range(clients)]
        with vfefl.LocalFederation(clients=clients) as federation:
            for server_round in range(1, rounds + 1):
                updates = [update(state, data, server_round) for data in parts]
                baseline = update(state, task.root_data(), server_round)
                step = federation.aggregate(updates, baseline=baseline).update
                state = {name: tensor + step[name] for name, tensor in state.items()}
        return task.accuracy(task.make_model(state), task.held_out_data())

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as on the nodes; more threads only spin on a model this small
    yield accuracy
    torch.set_num_threads(threads)


def check(out, clients, rounds, local_accuracy):
    result = json.loads((out / "result.json").read_text())
    print(f"{clients} nodes: {result['accuracy']:.4f}; local: {local_accuracy:.4f}")
    assert result["encrypted"] is True
    assert result["accuracy"] >= 0.8
    assert result["accuracy"] == pytest.approx(local_accuracy, abs=0.01)
    assert [(len(r["weights"]), r["excluded"]) for r in result["rounds"]] == [
        (clients, {})
    ] * rounds


def test_run_local(tmp_path, local_accuracy):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [EXAMPLE / "run-local.sh", tmp_path / "my results"]
    subprocess.run(command, env=os.environ | {"PATH": path}, check=True)
    check(tmp_path / "my results", 4, 3, local_accuracy(4, 3))


def test_simulation(tmp_path, local_accuracy):
    pytest.importorskip("ray")
    nodes = int(os.environ.get("VFEFL_SIMULATED_NODES", "20"))
    with Deployment(tmp_path) as deployment:
        deployment.start_link("--simulation")
        options = ("--federation-config", f"num-supernodes={nodes} client-resources-num-cpus=1")
        run = deployment.submit(EXAMPLE, *options, throwaway_identities=True, out=tmp_path / "out")
        run.wait(timeout=1200)
    check(tmp_path / "out", nodes, 3, local_accuracy(nodes, 3))
