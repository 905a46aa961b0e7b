import numpy as np
import pytest
import torch

from vfefl.lab import View, simulate
from vfefl.lab.attacks import ATTACKS
from vfefl.lab.baselines import BASELINES, cosines
from vfefl.lab.defences import open_defence
from vfefl.lab.faults import Faults
from vfefl.lab.settings import Settings
from vfefl.updates.rules import RULES

RNG = np.random.default_rng(0)
BASELINE, TRUTH = RNG.normal(size=(2, 500)).astype(np.float32)
HONEST = (0.3 * BASELINE + TRUTH + RNG.normal(size=(8, 500))).astype(np.float32)


def view(preview=None):
    return View(BASELINE, HONEST, 2, lambda: HONEST[:2], preview, np.random.default_rng(0))


def test_chosen_scores_are_met_at_the_baselines_norm():
    typical = np.percentile(cosines(HONEST, BASELINE), 60)
    for name, score in {"level": typical, "above": typical + 0.25, "high": 0.707}.items():
        updates = ATTACKS[f"adaptive-{name}"].updates(view())
        np.testing.assert_allclose(cosines(updates, BASELINE), score, atol=1e-5)
        np.testing.assert_allclose(np.linalg.norm(updates[0]), np.linalg.norm(BASELINE), 1e-5)
        assert updates[0] @ TRUTH < 0


@pytest.mark.parametrize("name", [*RULES, *BASELINES])
def test_adaptive_does_each_rule_more_harm_than_any_fixed_attack(name):
    rule = {**RULES, **BASELINES}[name]
    with open_defence(rule, Settings(plaintext=True), np.ones(10, int), 1) as defence:

        def preview(crafted):
            return defence.preview(np.vstack([crafted, crafted, HONEST]), BASELINE)

        def progress(attack):
            updates = np.vstack([ATTACKS[attack].updates(view(preview)), HONEST])
            step = defence.aggregate(updates, BASELINE, Faults()).update
            np.testing.assert_allclose(defence.preview(updates, BASELINE), step, atol=0.02)
            return step @ HONEST.mean(axis=0)

        fixed = ["none", "adaptive-level", "adaptive-above", "adaptive-high"]
        assert progress("adaptive") <= min(map(progress, fixed)) + 1e-3
        assert progress("adaptive") < progress("none")


def test_little_is_enough_stays_near_the_honest_updates():
    (update, _) = ATTACKS["little-is-enough"].updates(view())
    np.testing.assert_allclose((HONEST.mean(0) - update) / HONEST.std(0), 1.5, rtol=1e-3)


def test_backdoor_success_is_measured_on_other_classes_with_the_trigger(digits):
    before = digits.test.inputs.clone()
    goal = ATTACKS["backdoor"].goal(digits.test, digits)
    assert goal.size == (digits.test.labels != 0).sum()
    assert (goal.labels == 0).all()
    assert (goal.inputs[..., -2:, -2:] == 255).all()
    assert torch.equal(digits.test.inputs, before)


@pytest.mark.parametrize("attack", ["backdoor", "label-flip"])
def test_targeted_attacks_succeed_against_fedavg_only_when_made(digits, attack):
    def success(malicious):
        run, _ = simulate(digits, rule="fedavg", attack=attack, malicious=malicious, rounds=3)
        return run.attack_success

    assert success(0) < 0.1
    assert success(8) > 0.7
