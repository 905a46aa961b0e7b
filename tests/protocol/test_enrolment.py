import msgspec
import pytest
from network import SERVER, Network, dropping, enrolled, sample_updates

from vfefl import EnrolmentError, InputError, InvalidMessage
from vfefl.protocol.keyring import MAX_EPOCHS, EpochKeys, Keyring
from vfefl.protocol.messages import decode_request
from vfefl.protocol.store import MemoryStore

STEPS = {"announce": "announcement", "deal": "dealing", "accept": "confirmation"}


def keyring(network, member):
    return network.client(member)._record.read()


def gone_from(stage, members):
    stages = [*STEPS, "ciphertext", "key-share"]
    later = stages[stages.index(stage) :]
    return lambda now, member, data: None if now in later and member in members else data


@pytest.mark.parametrize("stage", STEPS)
def test_a_member_may_vanish_at_any_step(stage):
    network, gone = Network.create(4), gone_from(stage, {"m1"})
    left_out = network.server.enrol(network.exchange(to_client=gone))
    assert left_out == {"m1": f"{STEPS[stage]}: no reply"}

    result = network.round(*sample_updates(network.ids), to_client=gone)
    assert result.update is not None
    assert result.excluded == {"m1": "sent no update" if stage == "accept" else "is not enrolled"}


def test_a_holder_whose_announcement_was_lost_goes_on_as_a_client():
    network = Network.create(4)
    network.server.enrol(network.exchange(to_server=dropping("announce", {"m0"})))
    assert keyring(network, "m0").epochs[0].dealt == b""

    assert tuple(network.round(*sample_updates(network.ids)).weights) == network.ids
    assert ("key-share", "m0") not in network.requests
    with pytest.raises(InvalidMessage, match="holds no shares"):
        network.client("m0").respond(network.requests["key-share", "m1"])


@pytest.mark.parametrize("stage", STEPS)
def test_a_failed_enrolment_says_why_and_leaves_the_previous_epoch(stage):
    network = enrolled()
    before = network.stores[SERVER].data
    with pytest.raises(EnrolmentError, match=rf"^2 .* is 3\. Left out: m2 \({STEPS[stage]}: no r"):
        network.server.enrol(network.exchange(to_client=gone_from(stage, {"m2", "m3"})))
    assert network.stores[SERVER].data == before
    result = network.round(*sample_updates(network.ids))
    assert (result.reason, result.excluded) == (None, {})


def test_enrolling_again_draws_fresh_secrets_and_repeats_change_nothing():
    network = enrolled()
    baseline, updates = sample_updates(network.ids)
    network.round(baseline, updates)

    def twice(stage, member, reply):
        before = network.stores[member].data
        assert network.client(member).respond(network.requests[stage, member]) == reply
        assert network.stores[member].data == before
        return reply

    assert network.server.enrol(network.exchange(to_server=twice)) == {}
    result = network.round(baseline, updates)
    assert (result.round, result.reason) == (2, None)

    network.client("m0").respond(network.requests["accept", "m0"])
    old, new = keyring(network, "m0").epochs
    assert (old.last_encrypted, new.last_encrypted, new.last_answered) == (1, 2, 2)
    assert old.secret != new.secret
    assert keyring(network, "m0").enrolling is None


def test_enrolling_again_mends_lost_stores_and_a_far_later_round():
    network = enrolled()
    baseline, updates = sample_updates(network.ids)
    request = decode_request(network.server.open_round(baseline).requests["m0"])
    far = msgspec.structs.replace(request, round=2**63 - 1).encode()
    network.client("m0").respond(far, update=updates["m0"])
    network.stores |= {"m1": MemoryStore(), SERVER: MemoryStore()}
    network.restart_server()

    assert network.server.enrol(network.exchange()) == {}
    result = network.round(baseline, updates)
    assert (result.round, result.reason, result.excluded) == (1, None, {})


def test_a_holder_erases_its_key_when_an_accept_fails():
    network, keys = enrolled(), {}

    def without_own_dealing(stage, member, data):
        if stage != "accept":
            return data
        keys[member] = keyring(network, member).enrolling.holder_secret
        request = decode_request(data)
        others = tuple(dealing for dealing in request.dealings if dealing[0] != member)
        return msgspec.structs.replace(request, dealings=others).encode()

    with pytest.raises(EnrolmentError, match="0 holders confirmed"):
        network.server.enrol(network.exchange(to_client=without_own_dealing))
    assert network.refusals["accept", "m0"] == "this member's dealing is not listed"
    assert keys["m0"] not in network.stores["m0"].data
    with pytest.raises(InvalidMessage, match="no open enrolment"):
        network.client("m0").respond(network.requests["accept", "m0"])


def test_the_epoch_in_use_outlives_any_number_of_failed_ones():
    ring = Keyring(epochs=[EpochKeys(b"in use", b"", b"", last_encrypted=7)])
    for attempt in range(3 * MAX_EPOCHS):
        ring.use(b"in use")
        ring.add(EpochKeys(bytes([attempt]), b"", b""))
    assert len(ring.epochs) == MAX_EPOCHS
    assert ring.use(b"in use").last_encrypted == 7


def test_a_large_federation_needs_only_its_named_holders():
    network = Network.create(40, holders=["m7", "m3", "m39"], crowd=3)
    present = ["m0", "m3", "m7", "m39"]
    assert network.server.enrol(network.exchange(), present) == {}
    assert network.server.enrolled == tuple(present)
    assert tuple(network.round(*sample_updates(present)).weights) == tuple(present)
    with pytest.raises(InvalidMessage, match="not a holder"):
        network.client("m0").respond(network.requests["announce", "m3"])


def test_a_round_needs_an_epoch():
    with pytest.raises(InputError, match="call enrol first"):
        Network.create(3).server.open_round([1.0])
