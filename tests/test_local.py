"""LocalFederation with five clients. Each case runs with cryptography and without."""

import subprocess
import sys

import numpy as np
import pytest
from network import dropping, expected_step, relative_error, sample_updates

from vfefl import InputError, LocalFederation

CLIENTS = range(5)
BASELINE, UPDATES = sample_updates(CLIENTS)


@pytest.fixture(scope="module")
def encrypted():
    with LocalFederation(clients=5, workers=1) as federation:
        yield federation


@pytest.fixture(params=["encrypted", "plaintext"])
def federation(request):
    if request.param == "encrypted":
        return request.getfixturevalue("encrypted")
    return LocalFederation(clients=5, plaintext=True)


def named(vector):
    return {"first": vector[:10].reshape(2, 5), "second": vector[10:]}


def aggregate(federation, replaced=None, **options):
    updates = {client: named(update) for client, update in UPDATES.items()} | (replaced or {})
    return federation.aggregate(list(updates.values()), baseline=named(BASELINE), **options)


def flat(update):
    return np.concatenate([tensor.ravel() for tensor in update.values()])


def assert_aggregate_of(clients, result):
    assert result.reason is None
    assert [client for client, weight in result.weights.items() if weight] == list(clients)
    expected = expected_step(BASELINE, UPDATES, result.weights)
    assert relative_error(flat(result.update), expected) < 0.01


def test_both_modes_agree(encrypted):
    replaced = {0: named(-10 * UPDATES[0]), 1: named(UPDATES[1] + 3 * UPDATES[1][::-1]), 2: None}
    secret = aggregate(encrypted, replaced)
    plain = aggregate(LocalFederation(5, plaintext=True), replaced)
    assert secret.excluded == plain.excluded == {2: "sent no update"}
    assert secret.scores == pytest.approx(plain.scores, abs=0.01)
    assert secret.weights == pytest.approx(plain.weights, abs=3)
    assert secret.weights[0] == 0
    assert relative_error(flat(secret.update), flat(plain.update)) < 0.02


def test_a_counter_is_in_no_norm_and_variances_are_not_rescaled(federation):
    def state(weights, counter, variance):
        return {
            "weight": np.array(weights, dtype="f4"),
            "bn.num_batches_tracked": np.array(counter),
            "bn.running_var": np.array([variance - 0.01], dtype="f4"),
        }

    baseline = state([[3, 4]], 500, 0.005)
    result = federation.aggregate([state([[0.4, 0.3]], 7, 0.001)] * 5, baseline=baseline)
    assert [(t.shape, t.dtype) for t in result.update.values()] == [
        (t.shape, t.dtype) for t in baseline.values()
    ]
    assert result.update["weight"] == pytest.approx(np.array([[4, 3]]), abs=0.02)
    assert result.update["bn.num_batches_tracked"] == 500
    assert 0.01 + result.update["bn.running_var"] == pytest.approx(0.005)


def test_nothing_saturates_or_vanishes(federation):
    small = np.array([0.025, 1])
    updates = [np.array([0.5, 20]), small, small * 1e308, small * 1e-310, small.astype("f2")]
    result = federation.aggregate(updates, baseline=np.array([0, np.linalg.norm(small)]))
    assert result.update == pytest.approx(small, abs=0.004)
    assert min(result.weights.values()) >= 125


GOOD = named(UPDATES[2])
UNUSABLE = {
    "the update is zero": named(np.zeros(16)),
    "tensor 'second' holds a NaN or an infinity": GOOD | {"second": np.r_[np.ones(5), np.nan]},
    "tensor 'first' holds a NaN or an infinity": GOOD | {"first": np.full((2, 5), -np.inf)},
    "tensor 'first' has shape (5, 2), not (2, 5)": GOOD | {"first": np.ones((5, 2))},
    "tensor 'second' is missing": {"first": GOOD["first"]},
    "tensor 'third' is not in the model": GOOD | {"third": np.ones(1)},
    "tensor 'second' is not an array of real numbers": GOOD | {"second": "corrupt"},
}


@pytest.mark.parametrize("reason", UNUSABLE)
def test_a_client_with_an_unusable_update_abstains(federation, reason):
    result = aggregate(federation, {2: UNUSABLE[reason]})
    assert result.excluded == {2: f"abstained: {reason}"}
    assert_aggregate_of([0, 1, 3, 4], result)


def test_a_round_of_opponents_changes_nothing(federation):
    with np.errstate(all="raise"):
        result = aggregate(federation, dict.fromkeys(CLIENTS, named(-BASELINE)))
    assert result.update is None
    assert result.reason == "0 clients have a positive weight, and the crowd is 3"
    assert result.scores == pytest.approx(dict.fromkeys(CLIENTS, -1), abs=0.01)


def test_nothing_of_a_half_corrupt_message_is_counted(federation):
    def corrupt(stage, client, data):
        half = len(data) // 2
        return data[:half] + bytes(len(data) - half) if client == 1 else data

    result = aggregate(federation, intercept=corrupt)
    assert (list(result.excluded), list(result.scores)) == ([1], [0, 2, 3, 4])
    assert_aggregate_of([0, 2, 3, 4], result)


def test_a_forged_proof_is_excluded_by_name(federation):
    def forge(stage, client, data):
        return (
            federation.forge_proof(client, data) if (stage, client) == ("ciphertext", 3) else data
        )

    result = aggregate(federation, intercept=forge)
    assert result.excluded[3].startswith("invalid")
    assert_aggregate_of([0, 1, 2, 4], result)


@pytest.mark.parametrize(
    ("replaced", "options", "counted"),
    [
        ({0: None}, {}, [1, 2, 3, 4]),
        ({}, {"intercept": dropping("ciphertext", {0})}, [1, 2, 3, 4]),
        ({}, {"intercept": dropping("key-share", {0})}, [0, 1, 2, 3, 4]),
    ],
)
def test_one_client_may_drop_out_at_each_stage(federation, replaced, options, counted):
    result = aggregate(federation, replaced, **options)
    assert result.excluded == ({} if 0 in counted else {0: "sent no update"})
    assert_aggregate_of(counted, result)


def test_two_absent_clients_of_five_stop_the_round_but_unsampled_ones_do_not(federation):
    result = aggregate(federation, {0: None, 1: None})
    assert result.update is None
    assert result.reason == "3 holders gave a valid key share, and the quorum is 4"

    following = aggregate(federation, {0: None, 1: None}, sampled=np.array([4, 2, 3]))
    assert (following.round, following.excluded) == (result.round + 1, {})
    assert_aggregate_of([2, 3, 4], following)


@pytest.mark.parametrize(
    ("cause", "arguments"),
    [
        ("baseline is required", {"baseline": None}),
        ("one entry for each of 5", {"updates": [BASELINE] * 4}),
        ("one entry for each of 5", {"updates": UPDATES}),
        ("updates must be a list", {"updates": None}),
        ("sampled must be a list", {"sampled": 3}),
        ("a sampled client", {"sampled": [0, 1, -1]}),
        ("intercept must be a function", {"intercept": "drop"}),
        ("what intercept returns must be bytes", {"intercept": lambda *_: True}),
    ],
)
def test_a_bad_argument_to_aggregate_is_named(federation, cause, arguments):
    with pytest.raises(InputError, match=cause):
        federation.aggregate(**{"updates": [BASELINE] * 5, "baseline": BASELINE} | arguments)


@pytest.mark.parametrize("option", ["clients", "quorum", "crowd", "holders", "workers"])
@pytest.mark.parametrize("value", [0, -1, float("nan"), 3.5, "4", True, 10**6])
def test_a_bad_count_is_named_at_construction(option, value):
    with pytest.raises(InputError, match=f"^{option} must be a whole number"):
        LocalFederation(**{"clients": 5, option: value})


@pytest.mark.parametrize(
    ("option", "value"),
    [("rule", "krum"), ("rule", None), ("cipher", None), ("plaintext", "no"), ("server_owned", 1)],
)
def test_a_bad_option_is_named_at_construction(option, value):
    with pytest.raises(InputError, match=f"^{option} must be"):
        LocalFederation(5, **{option: value})


def test_a_round_needs_neither_torch_nor_flower():
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "flwr", "sklearn", "scipy", "ml_dtypes"]))
import vfefl
with vfefl.LocalFederation(3, workers=1) as federation:
    print(federation.aggregate([[3.0, 4.0]] * 3, baseline=[10.0, 0.0]).update.round())
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "[6. 8.]\n", run.stderr


def test_a_state_dict_of_hundreds_of_mixed_tensors_goes_through_encryption(encrypted):
    import torch

    forms = [
        lambda a: torch.tensor(a).bfloat16(),
        lambda a: torch.nn.Parameter(torch.tensor(a).float()),
        lambda a: a.astype(">f2"),
        lambda a: a.astype("g")[::-1],
    ]

    def state(vector):
        tensors = {np.str_(f"w{i}"): forms[i % 4](vector[i : i + 1]) for i in range(16)}
        return tensors | {f"empty{i}": np.ones((0, i)) for i in range(300)}

    baseline = state(BASELINE)
    result = encrypted.aggregate(map(state, UPDATES.values()), baseline=baseline, model=baseline)
    assert [(name, t.shape, t.dtype) for name, t in result.update.items()] == [
        (name, t.shape, t.dtype) for name, t in baseline.items()
    ]
    step = [float(result.update[f"w{i}"][0]) for i in range(16)]
    assert relative_error(step, expected_step(BASELINE, UPDATES, result.weights)) < 0.01


def test_a_thousand_clients_have_ten_holders():
    baseline, updates = sample_updates(range(1000))
    with LocalFederation(1000, plaintext=True) as federation:
        result = federation.aggregate(list(updates.values()), baseline=baseline)
    assert (len(federation.federation.holders), federation.federation.quorum) == (10, 7)
    assert relative_error(result.update, expected_step(baseline, updates, result.weights)) < 0.01
