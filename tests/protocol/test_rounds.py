"""Rounds between a Server and its Clients. `Network.round` checks that each sum is exact."""

import numpy as np
import pytest
from network import dropping, enrolled, relative_error, sample_updates

from vfefl import InputError, InvalidMessage, LocalFederation


@pytest.mark.parametrize(("cipher", "size"), [("pairing", 40), ("lattice", 5000)])
def test_the_step_follows_the_papers_formula(cipher, size):
    network = enrolled(rule="paper", cipher=cipher)
    rng = np.random.default_rng(1)
    baseline = rng.normal(size=size)
    updates = {
        member: scale * (baseline + spread * rng.normal(size=size))
        for member, scale, spread in zip(
            network.ids, [1e-3, 1, 50, 7], [0.5, 0.7, 0.9, 1.2], strict=True
        )
    }
    total = sum(max(0, u @ baseline / (u @ u)) * u for u in updates.values())
    formula = total * np.linalg.norm(baseline) / np.linalg.norm(total)

    result = network.round(baseline, updates)

    assert relative_error(result.update, formula) < 0.01
    for member, update in updates.items():
        cosine = update @ baseline / np.linalg.norm(update) / np.linalg.norm(baseline)
        assert result.scores[member] == pytest.approx(cosine, abs=0.02)
    assert result.bytes_received == sum(map(len, network.replies.values()))


@pytest.mark.parametrize("stage", ["ciphertext", "key-share"])
def test_holders_may_vanish_down_to_the_quorum_and_no_further(stage):
    network = enrolled(7, quorum=4)
    baseline, updates = sample_updates(network.ids)

    def vanishing(members):
        stages = {stage, "key-share"}
        return lambda now, member, data: None if now in stages and member in members else data

    result = network.round(baseline, updates, to_client=vanishing(network.ids[:3]))
    assert result.update is not None
    assert tuple(result.weights) == (network.ids[3:] if stage == "ciphertext" else network.ids)

    result = network.round(baseline, updates, to_client=vanishing(network.ids[:4]))
    assert result.update is None
    assert result.reason == "3 holders gave a valid key share, and the quorum is 4"


def test_no_share_is_asked_for_without_a_crowd():
    network = enrolled()
    result = network.round(
        *sample_updates(network.ids), to_server=dropping("ciphertext", {"m0", "m1"})
    )
    assert (result.update, result.reason) == (None, "2 updates were accepted, and the crowd is 3")
    assert result.excluded == {"m0": "sent no update", "m1": "sent no update"}
    assert {stage for stage, _ in network.requests} == {"ciphertext"}


def test_updates_that_cancel_change_nothing_in_either_mode():
    network, updates = enrolled(rule=np.ones_like), [[0.0, 1], [0.0, -1], [0.0, 2], [0.0, -2]]
    plain = LocalFederation(4, plaintext=True, rule=np.ones_like)
    for result in (
        network.round([1.0, 0], dict(zip(network.ids, updates, strict=True))),
        plain.aggregate(updates, baseline=[1.0, 0]),
    ):
        assert result.update is None
        assert result.reason.startswith("the updates cancel")


def test_a_restart_keeps_the_keys_and_refuses_the_old_round(tmp_path):
    network, backup = enrolled(folder=tmp_path), enrolled()
    baseline, updates = sample_updates(network.ids)
    assert network.round(baseline, updates, model=np.zeros(16)).round == 1

    network.restart_server()
    again = backup.server.open_round(baseline, model=np.ones(16)).requests["m0"]
    with pytest.raises(InvalidMessage, match="round 1 is not after round 1"):
        network.client("m0").respond(again, update=updates["m0"], model=np.ones(16))
    result = network.round(baseline, updates, model=np.ones(16))
    assert (result.round, result.reason, result.excluded) == (2, None, {})


def test_a_client_with_another_model_refuses_before_it_trains():
    network = enrolled()
    baseline, _ = sample_updates([])
    request = network.server.open_round(baseline, model=np.zeros(16)).requests["m0"]
    with pytest.raises(InvalidMessage, match="global model is not this client's"):
        network.client("m0").respond(request, update=pytest.fail, model=np.ones(16))


def test_failed_training_does_not_use_up_the_round():
    network = enrolled()
    baseline, updates = sample_updates(network.ids)
    opened = network.server.open_round(baseline)
    client, request = network.client("m0"), opened.requests["m0"]
    with pytest.raises(ZeroDivisionError):
        client.respond(request, update=lambda: 1 / 0)
    with pytest.raises(InputError, match="needs an update"):
        client.respond(request)
    exchange = network.exchange(updates)
    assert "m0" in opened.finish(exchange(opened.requests), exchange).weights


def test_a_refusal_is_reported_without_control_characters():
    network = enrolled()
    opened = network.server.open_round(np.ones(16), clients=["m0"])
    refusal = network.client("m0").decline(opened.requests["m0"], "busy\x1b[2J\n" + "é" * 999)
    reason = opened.finish({"m0": refusal}, network.exchange()).excluded["m0"]
    assert reason.startswith("abstained: busy?[2J?éé")
    assert len(reason) < 400


def test_a_round_finishes_once_and_survives_a_mistaken_call():
    network = enrolled()
    baseline, updates = sample_updates(network.ids)
    opened, exchange = network.server.open_round(baseline), network.exchange(updates)
    replies = exchange(opened.requests)
    with pytest.raises(InputError, match="replies must be a mapping"):
        opened.finish(list(replies.values()), exchange)
    with pytest.raises(InputError, match="exchange must be a function"):
        opened.finish(replies, None)
    assert opened.finish(replies, exchange).update is not None
    with pytest.raises(InputError, match="this round is finished"):
        opened.finish(replies, exchange)


@pytest.mark.parametrize("buffer", [bytearray, memoryview])
def test_a_transport_may_use_any_buffer_and_empty_its_requests(buffer):
    network = enrolled()
    baseline, updates = sample_updates(network.ids)

    def exchange(requests):
        replies = {"stranger": b"unasked"}
        while requests:
            member, request = requests.popitem()
            reply = network.client(member).respond(buffer(request), update=updates[member])
            replies[member] = buffer(reply)
        return replies

    result = network.server.aggregate(exchange, baseline=baseline)
    assert (result.reason, result.excluded, len(result.weights)) == (None, {}, 4)


@pytest.mark.parametrize("value", [0.0, np.nan, np.inf])
def test_an_unusable_baseline_ends_the_round_before_any_message(value):
    result = enrolled().server.aggregate(pytest.fail, baseline=np.full(4, value))
    assert result.update is None
    assert result.reason.startswith("the baseline is unusable")
