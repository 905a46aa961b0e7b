"""Each change of each field of each message, against a role that waits for the honest one.

By default a seeded sample runs, and with VFEFL_THOROUGH=1 all of them.
"""

import random
from itertools import cycle

import msgspec
import pytest
from hostile.recording import recording
from hostile.reply_changes import body_of, reply_changes
from hostile.request_changes import request_changes
from network import THOROUGH

from vfefl import InvalidMessage
from vfefl.protocol.messages import Topic, decode_request

STAGES = ["hello", "announce", "deal", "accept", "ciphertext", "key-share"]
KINDS = [("pairing", stage) for stage in STAGES] + [("lattice", "ciphertext")] * THOROUGH


def chosen(changes, rng, quick):
    return list(changes.items()) if THOROUGH else rng.sample(list(changes.items()), quick)


@pytest.mark.parametrize(("cipher", "stage"), KINDS)
def test_the_server_accepts_no_changed_reply(cipher, stage, record_property):
    recorded, rng = recording(cipher), random.Random(stage)
    members = recorded.network.ids
    assert recorded.accepted(stage, {"m0": recorded.network.replies[stage, "m0"]}) == 1

    changes = reply_changes(recorded.fields(stage))
    batches = [{}]
    for name, change in chosen(changes, rng, quick=4 if stage == "accept" else 16):
        if len(batches[-1]) == len(members):
            batches.append({})
        member = members[len(batches[-1])]
        scene = recorded.scene(stage, member, rng)
        if (changed := change(scene)) != scene.reply:
            batches[-1][member] = name, changed
    for batch in batches:
        replies = {member: changed for member, (_, changed) in batch.items()}
        assert recorded.accepted(stage, replies) == 0, [name for name, _ in batch.values()]
    record_property("changed messages", sum(map(len, batches)))


def may_be_answered(stage, name):
    """Requests that the server itself could have sent, which a client cannot tell from its own."""
    harmless = ("flipped", "zero", "out of range")
    free = {
        "hello": [f"{f} {how}" for f in ("federation", "nonce") for how in (*harmless, "swapped")],
        "announce": [f"enrolment {how}" for how in harmless],
        "deal": ["announcements one missing"],
        "accept": ["previous", "dealings one missing"],
        "ciphertext": [
            *("round 1099", "round 9223372036854775807", "layout [{'"),
            *("baseline flipped", "baseline out of range", "baseline tiny"),
        ],
        "key-share": [
            *("round 1099", "round 9223372036854775807", "weights flipped"),
            *(f"task {how}" for how in harmless),
        ],
    }
    return name.startswith(tuple(free[stage]))


@pytest.mark.parametrize(("cipher", "stage"), KINDS)
def test_a_changed_request_is_refused_or_its_reply_is_useless(cipher, stage, record_property):
    recorded, rng, count = recording(cipher), random.Random(stage), 0
    request, member = recorded.network.requests[stage, "m2"], recorded.network.identities["m2"]
    for name, change in chosen(request_changes(request), rng, quick=20):
        if (changed := change(request, rng)) == request:
            continue
        count += 1
        try:
            reply = recorded.client_before(stage, "m2").respond(
                changed, update=recorded.updates["m2"], address="m2"
            )
        except InvalidMessage:
            continue
        assert may_be_answered(stage, name), name
        with pytest.raises(InvalidMessage, match="not signed by this member for this request"):
            Topic(request).open(member.member, reply, len(body_of(reply)))
    record_property("changed messages", count)


@pytest.mark.parametrize(
    ("origin", "stage", "field"),
    [("announce", "deal", "announcements"), ("deal", "accept", "dealings")],
)
def test_a_member_checks_what_the_server_relays(origin, stage, field, record_property):
    """The server colludes with the last member, who signs whatever is wanted."""
    recorded, rng, count = recording("pairing"), random.Random(stage), 0
    request = decode_request(recorded.network.requests[stage, "m0"])
    fields = recorded.fields(origin)
    if origin == "deal":
        # A holder relies on the commitments and their proof, and decrypts its own share itself.
        fields = fields[: 1 + [f.name for f in fields].index("scalars")]
    changes = chosen(reply_changes(fields), rng, quick=8)
    for (name, change), member in zip(changes, cycle(["m0", "m1", "m2"])):
        scene = recorded.scene(origin, "m3", rng)
        if (changed := change(scene)) == scene.reply:
            continue
        count += 1
        relayed = (*getattr(request, field)[:-1], ("m3", changed))
        print(name)
        with pytest.raises(InvalidMessage, match="relayed for m3 is invalid"):
            recorded.client_before(stage, member).respond(
                msgspec.structs.replace(request, **{field: relayed}).encode()
            )
    record_property("changed messages", count)


def test_a_wrong_size_is_refused_before_any_proof_is_read(monkeypatch):
    recorded = recording("pairing")
    replies, requests = recorded.network.replies, recorded.network.requests
    monkeypatch.setattr("vfefl.proofs.transcript.Verifier.__init__", pytest.fail)
    for stage in ("announce", "ciphertext"):
        scene = recorded.scene(stage, "m0", None)
        padded = scene.carrying(body_of(scene.reply) + bytes(1 << 20), signed=True)
        assert recorded.accepted(stage, {"m0": padded}) == 0
    for origin, stage, field in [
        ("announce", "deal", "announcements"),
        ("deal", "accept", "dealings"),
    ]:
        request = decode_request(requests[stage, "m0"])
        relayed = (*getattr(request, field)[:-1], ("m3", replies[origin, "m3"] + b"\0"))
        changed = msgspec.structs.replace(request, **{field: relayed}).encode()
        with pytest.raises(InvalidMessage, match="bytes, not"):
            recorded.client_before(stage, "m0").respond(changed)
