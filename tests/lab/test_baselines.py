"""Each baseline against an independent implementation."""

import numpy as np
import pytest

import vfefl
from vfefl.errors import RoundSkipped
from vfefl.lab import baselines


def case(seed):
    rng = np.random.default_rng(seed)
    clients = int(rng.integers(5, 14))
    attackers = int(rng.integers(0, (clients - 2) // 2))
    baseline = rng.normal(size=40)
    updates = (baseline + rng.normal(size=(clients, 40))) * rng.uniform(0.5, 3, (clients, 1))
    updates[:attackers] *= -5
    return updates, baselines.Context(baseline, rng.integers(1, 100, clients), attackers)


def step(name, updates, context):
    combined = baselines.BASELINES[name].combine(updates, context)
    return combined[0] if isinstance(combined, tuple) else combined


@pytest.mark.parametrize("seed", range(10))
def test_baselines_match_flower(seed, monkeypatch):
    monkeypatch.setenv("FLWR_TELEMETRY_ENABLED", "0")
    flower = pytest.importorskip("flwr.server.strategy.aggregate")
    updates, context = case(seed)
    results = [([row], int(size)) for row, size in zip(updates, context.sizes, strict=True)]
    clients, attackers = len(updates), context.attackers
    expected = {
        "fedavg": flower.aggregate(results),
        "krum": flower.aggregate_krum(results, attackers, 0),
        "multi-krum": flower.aggregate_krum(results, attackers, clients - attackers),
        "median": flower.aggregate_median(results),
        "trimmed-mean": flower.aggregate_trimmed_avg(results, (attackers + 0.1) / clients),
    }
    for name, (theirs,) in expected.items():
        np.testing.assert_allclose(step(name, updates, context), theirs, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("seed", range(5))
def test_fltrust_matches_its_formula_and_points_where_the_protocol_does(seed):
    """Flower has no FLTrust. The `paper` rule is the same sum, computed by other code."""
    updates, context = case(seed)
    length = np.linalg.norm(context.baseline)
    total, trust = 0, 0
    for update in updates:
        score = max(0, update @ context.baseline / np.linalg.norm(update) / length)
        total, trust = total + score * update * length / np.linalg.norm(update), trust + score
    ours = step("fltrust", updates, context)
    np.testing.assert_allclose(ours, total / trust)
    with vfefl.LocalFederation(clients=len(updates), rule="paper", plaintext=True) as federation:
        theirs = federation.aggregate(list(updates), baseline=context.baseline).update
    np.testing.assert_allclose(ours / np.linalg.norm(ours), theirs / length, atol=0.005)


def test_fltrust_skips_a_round_in_which_it_trusts_nobody():
    baseline = np.ones(4)
    with pytest.raises(RoundSkipped, match="positive cosine"):
        baselines.fltrust(-np.ones((3, 4)), baselines.Context(baseline, np.ones(3), 0))
