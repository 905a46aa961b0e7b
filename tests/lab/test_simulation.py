import csv
import json
import re

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from vfefl.errors import InputError, StorageError
from vfefl.lab import Attack, Data, PlaintextRule, Run, simulate
from vfefl.lab.models import MODELS


def test_the_defence_holds_where_fedavg_collapses_and_the_files_agree(digits, tmp_path):
    run, _ = simulate(digits, plaintext=True, forgeries=1, out=tmp_path)
    assert run.accuracy >= 0.93
    assert run.fedavg_accuracy < 0.3
    assert [list(entry.excluded) for entry in run.rounds if entry.excluded] == [[2]]

    result = json.loads((tmp_path / "result.json").read_text())
    assert (result["accuracy"], result["encrypted"]) == (run.accuracy, False)
    assert {"accuracy", "scores", "weights", "excluded", "seconds"} <= result["rounds"][0].keys()
    assert Run.load(tmp_path / "result.json") == run

    model = MODELS["mlp"](digits)
    model.load_state_dict(safetensors.torch.load_file(tmp_path / "model.safetensors"))
    right = model(digits.test.inputs / 255).argmax(1) == digits.test.labels
    assert right.double().mean() == pytest.approx(run.accuracy)

    with (tmp_path / "clients.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["rule"] == "banded"]
    assert [int(row["weight"]) for row in rows[:10]] == list(run.rounds[0].weights.values())
    page = (tmp_path / "report.html").read_text()
    assert "fedavg (plaintext)" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}


def test_an_encrypted_run_names_the_forger_and_follows_its_plaintext_twin(digits):
    options = {"clients": 5, "rounds": 1, "forgeries": 1, "against_fedavg": False}
    encrypted, _ = simulate(digits, **options)
    twin, _ = simulate(digits, plaintext=True, **options)
    (ours,), (theirs,) = encrypted.rounds, twin.rounds
    assert encrypted.encrypted
    assert list(ours.excluded) == list(theirs.excluded) == [1]
    assert ours.bytes_received > 4 * encrypted.setup.parameters
    assert ours.scores == pytest.approx(theirs.scores, abs=0.003)
    assert encrypted.accuracy == pytest.approx(twin.accuracy, abs=0.02)
    assert encrypted.accuracy > 0.7


def test_the_seed_fixes_a_run_and_the_callers_state_is_untouched(digits, quick):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first, again, other = (simulate(digits, seed=seed, **quick)[0] for seed in (1, 1, 2))
    assert first.rounds[-1].scores == again.rounds[-1].scores != other.rounds[-1].scores
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads


def test_batch_norm_statistics_are_those_of_the_root_set_under_the_new_weights(quick):
    inputs = torch.randn(120, 4, generator=torch.Generator().manual_seed(0))
    seen = []
    own = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(), nn.Linear(6, 2))
    own.register_forward_pre_hook(lambda _, batch: seen.append(batch[0]))
    before = own[0].weight.clone()
    data = Data.of((inputs, inputs[:, 0] > 0))
    _, model = simulate(data, model=own, root_size=17, against_fedavg=False, **quick)
    root = [batch for batch in seen if len(batch) == 17][-1]
    torch.testing.assert_close(model[1].running_mean, model[0](root).mean(0))
    torch.testing.assert_close(model[1].running_var, model[0](root).var(0))
    assert torch.equal(own[0].weight, before)
    assert not torch.equal(model[0].weight, before)


def test_frozen_tied_and_double_parameters(digits, quick, tmp_path):
    shared = nn.Linear(64, 64)
    own = nn.Sequential(nn.Flatten(), shared, shared, nn.Linear(64, 10)).double()
    own[3].requires_grad_(False)
    run, model = simulate(digits, model=own, out=tmp_path, **quick)
    assert run.setup.parameters == 64 * 65
    assert torch.equal(model[3].weight, own[3].weight)
    saved = safetensors.torch.load_file(tmp_path / "model.safetensors")
    assert torch.equal(saved["2.weight"], model[1].weight)


@pytest.mark.parametrize("name", MODELS)
def test_each_built_in_model_learns(digits, name):
    options = {"clients": 3, "rounds": 3, "learning_rate": 0.05, "momentum": 0.9}
    run, _ = simulate(digits, model=name, rule="fedavg", attack="none", **options)
    assert run.accuracy > 0.6


def test_a_users_rule_and_attack_are_what_runs(digits, quick):
    def equal(cosines):
        return np.ones_like(cosines)

    run, _ = simulate(digits, rule=equal, attack=lambda view: -view.baseline, **quick)
    assert run.rule == "equal"
    assert run.rounds[0].scores[0] == pytest.approx(-1, abs=0.01)
    assert set(run.rounds[0].weights.values()) == {127}


@pytest.mark.parametrize("rule", ["banded", "median"])
def test_an_update_that_is_not_finite_is_excluded(digits, quick, rule):
    run, model = simulate(digits, rule=rule, attack=lambda view: view.train() * np.nan, **quick)
    assert list(run.rounds[0].excluded) == [0, 1]
    assert all(parameter.isfinite().all() for parameter in model.parameters())


def test_dropouts_are_excluded_and_too_many_skip_the_round(digits):
    run, _ = simulate(digits, attack="none", plaintext=True, dropout=0.35, local_steps=2, rounds=12)
    assert any(entry.excluded and not entry.skipped for entry in run.rounds)
    skipped = [entry for entry in run.rounds[1:] if entry.skipped]
    assert "quorum" in skipped[0].skipped
    assert all(entry.accuracy == run.rounds[entry.round - 2].accuracy for entry in skipped)


def test_an_interruption_keeps_the_finished_rounds(digits, tmp_path):
    calls = iter(range(2))

    def interrupt(view):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return view.train()

    with pytest.raises(KeyboardInterrupt):
        simulate(digits, attack=interrupt, plaintext=True, local_steps=2, out=tmp_path)
    run = Run.load(tmp_path / "result.json")
    assert (len(run.rounds), run.complete) == (2, False)
    assert "stopped after round 2 of 8" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "model.safetensors").exists()


def test_earlier_results_are_never_replaced(digits, quick, tmp_path):
    (tmp_path / "result.json").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        simulate(digits, out=tmp_path, **quick)
    with pytest.raises(StorageError, match="cannot write"):
        simulate(digits, out=tmp_path / "result.json", **quick)
    assert (tmp_path / "result.json").read_text() == "mine"


def test_names_stay_text(digits, quick, tmp_path):
    rule = PlaintextRule("=cmd()", lambda updates, context: updates.mean(axis=0))
    attack = Attack(r"<script>$\nonsense$[/red]")
    simulate(digits, rule=rule, attack=attack, out=tmp_path, verbose=True, **quick)
    assert "<script>" not in (tmp_path / "report.html").read_text()
    assert (tmp_path / "summary.csv").read_text().splitlines()[1].startswith("'=cmd(),")


@pytest.mark.parametrize("value", [0, -1, float("nan"), "3"])
@pytest.mark.parametrize(
    "name", ["clients", "rounds", "root_size", "learning_rate", "dirichlet", "workers"]
)
def test_a_bad_number_is_named(digits, name, value):
    with pytest.raises(InputError, match=name):
        simulate(digits, **{name: value})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rule": "mean"}, "rule must be one of banded, paper, tracked, fedavg"),
        ({"attack": "flip"}, "attack must be one of"),
        ({"cipher": "aes"}, "cipher must be one of"),
        ({"malicious": 10}, "malicious"),
        ({"dropout": 1}, "dropout"),
        ({"root_size": 5000}, "there are 1,438"),
        ({"device": "abacus"}, "device 'abacus'"),
        ({"epochs": 3}, "no option 'epochs'"),
        ({"model": nn.Linear(3, 10)}, r"fails on inputs of shape \(1, 8, 8\)"),
        ({"model": nn.Sequential(nn.Flatten(), nn.Linear(64, 3))}, "each of 10 classes"),
        ({"attack": lambda view: np.zeros(3)}, "must return shape"),
    ],
)
def test_a_bad_choice_is_named(digits, quick, options, cause):
    with pytest.raises(InputError, match=cause):
        simulate(digits, **quick, **options)


def test_the_server_steps_by_a_running_mean_of_the_aggregates(digits, quick):
    own = nn.Sequential(nn.Flatten(), nn.Linear(64, 10))
    ones = PlaintextRule("ones", lambda updates, context: np.ones(650))
    _, model = simulate(digits, model=own, rule=ones, server_momentum=0.5, step_size=2, **quick)
    torch.testing.assert_close(model[1].bias, own[1].bias + 2 * (0.5 + 0.75))


def test_weight_decay_shrinks_weights_that_have_no_gradient(quick):
    own = nn.Linear(3, 2)
    data = Data.of((torch.zeros(100, 3), torch.arange(100) % 2))
    options = quick | {"rounds": 1, "learning_rate": 0.5, "weight_decay": 0.2}
    _, model = simulate(data, model=own, rule="fedavg", attack="none", **options)
    torch.testing.assert_close(model.weight, own.weight * 0.9**3)
