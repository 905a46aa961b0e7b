import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from flower.consortium import Consortium, expected_step, tensors
from flwr.app import ConfigRecord, MetricRecord

import vfefl
from vfefl.flower import Checkpoint
from vfefl.storage import seal, write_atomically

VERSION_1 = Path(__file__).with_name("checkpoint-v1.bin").read_bytes()


def load(folder, data):
    write_atomically(folder / "checkpoint", data)
    return Checkpoint.load(folder)


def test_version_1_still_opens_and_is_still_written(tmp_path):
    checkpoint = load(tmp_path, VERSION_1)

    model = tensors(checkpoint.arrays)
    assert [(name, a.dtype, a.tolist()) for name, a in model.items()] == [
        ("w", np.float32, [1.5, -2.0]),
        ("count", np.int64, 500),
    ]
    assert checkpoint.reports[0].excluded == {"b": "sent no update"}
    assert checkpoint.result().train_metrics_clientapp[1]["vfefl/weight/a"] == 127
    assert checkpoint.result().evaluate_metrics_serverapp[1]["accuracy"] == 0.75
    checkpoint.save(tmp_path)
    assert (tmp_path / "checkpoint").read_bytes() == VERSION_1


def test_damage_is_noticed(tmp_path):
    flipped = [
        VERSION_1[:i] + bytes([VERSION_1[i] ^ 0x40]) + VERSION_1[i + 1 :]
        for i in range(0, len(VERSION_1), 7)
    ]
    for data in (*flipped, VERSION_1[:-1], VERSION_1 + b"\0", b"", seal("checkpoint", 1, b"\x01")):
        with pytest.raises(vfefl.StorageError, match="damaged"):
            load(tmp_path, data)


def test_another_version_is_refused_and_left_alone(consortium):
    write_atomically(consortium.state_dir / "checkpoint", data := seal("checkpoint", 2, b""))
    with pytest.raises(vfefl.StorageError, match=r"version 2 checkpoint.*reads version 1"):
        consortium.run()
    assert (consortium.state_dir / "checkpoint").read_bytes() == data


def test_a_full_disk_leaves_the_old_checkpoint(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    checkpoint = load(tmp_path, VERSION_1)
    checkpoint.reports.clear()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(vfefl.StorageError, match="No space"):
        checkpoint.save(tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [VERSION_1]


def test_a_server_stopped_in_mid_round_loses_only_that_round(consortium):
    def interrupt(request):
        raise KeyboardInterrupt

    def evaluate(server_round, arrays):
        if server_round == 1:
            consortium.nodes["a"].fail_at("key-share", interrupt)
        return MetricRecord({"round": server_round})

    with pytest.raises(KeyboardInterrupt):
        consortium.run(2, start={"evaluate_fn": evaluate})
    with (consortium.state_dir / "rounds.jsonl").open("a") as log:
        log.write('{"round": 2, "rea')
    restarted = Consortium(consortium.folder)
    restarted.run(2, start={"evaluate_fn": evaluate})

    assert restarted.nodes["a"].trainings == 1
    assert restarted.nodes["a"].received["config"]["server-round"] == 2
    steps = sum(expected_step(report.weights) for report in restarted.reports)
    np.testing.assert_allclose(restarted.step, steps, atol=0.05)
    assert list(restarted.result.evaluate_metrics_serverapp) == [0, 1, 2]
    lines = (consortium.state_dir / "rounds.jsonl").read_text().splitlines()
    assert [json.loads(line)["round"] for line in lines] == [1, 2]


def test_a_checkpoint_is_never_passed_off_as_another_runs_result(consortium):
    consortium.run()
    step, stored = consortium.step, (consortium.state_dir / "checkpoint").read_bytes()
    consortium.run()
    assert np.array_equal(consortium.step, step)
    assert consortium.nodes["a"].trainings == 1

    with pytest.raises(vfefl.InputError, match="would train nothing"):
        consortium.run(start={"train_config": ConfigRecord({"lr": 0.1})})
    consortium.model["bias"] = np.zeros(1)
    with pytest.raises(vfefl.InputError, match="tensor 'bias' differs"):
        consortium.run(2)
    consortium.grid.run = replace(consortium.grid.run, fab_id="tests/other")
    with pytest.raises(vfefl.InputError, match="belongs to the app 'tests/app'"):
        consortium.run(2)
    assert (consortium.state_dir / "checkpoint").read_bytes() == stored


def test_two_runs_cannot_share_a_folder(consortium):
    with pytest.raises(vfefl.StorageError, match="another run"):
        consortium.run(start={"evaluate_fn": lambda *_: consortium.run()})


def test_state_is_kept_by_default(consortium, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert consortium.strategy(state_dir=None).state_dir.is_relative_to(tmp_path)
