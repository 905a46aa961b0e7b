"""Each check on a reply's envelope, and on who is behind an address."""

import os

import msgspec
import pytest
from reference import wire
from reference.members import Members

from vfefl import Identity, InvalidMessage, Server
from vfefl.protocol.messages import Topic

MEMBERS = Members(3)
REQUEST = wire.request("announce", MEMBERS.digest, os.urandom(32))
OTHER_REQUEST = wire.request("announce", MEMBERS.digest, os.urandom(32))
REPLY = MEMBERS.sign("m0", REQUEST, b"body")


def open_reply(reply):
    return Topic(REQUEST).open(MEMBERS.federation.members[0], reply, 4)


def test_a_true_reply_opens():
    assert open_reply(REPLY) == b"body"


FALSE_REPLIES = {
    "another stage": (REPLY[:6] + b"\2" + REPLY[7:], "another stage"),
    "another kind": (REPLY[:7] + b"\0" + REPLY[8:], "another stage"),
    "another size": (MEMBERS.sign("m0", REQUEST, b"longer"), "has 78 bytes, not 76"),
    "another body": (REPLY.replace(b"body", b"Body"), "not signed"),
    "another member": (MEMBERS.sign("m1", REQUEST, b"body"), "not signed"),
    "another request": (MEMBERS.sign("m0", OTHER_REQUEST, b"body"), "not signed"),
    "a refusal": (MEMBERS.sign("m0", REQUEST, b"busy", wire.REFUSAL), "abstained: busy"),
    "a made-up refusal": (REPLY[:7] + b"\2" + REPLY[8:], "not signed"),
    "a long refusal": (MEMBERS.sign("m0", REQUEST, b"x" * 401, wire.REFUSAL), "has 473 bytes"),
}


@pytest.mark.parametrize("name", FALSE_REPLIES)
def test_a_false_reply_is_refused(name):
    reply, reason = FALSE_REPLIES[name]
    with pytest.raises(InvalidMessage, match=reason):
        open_reply(reply)


def greeting(
    request, *, member="m1", signer=None, address="there", digest=None, epochs=(), kind=wire.REPLY
):
    body = msgspec.msgpack.encode([member, address, digest or MEMBERS.digest, epochs])
    return wire.reply(signer or MEMBERS.identities[member], request, body, kind)


def identify(second_reply):
    def exchange(requests):
        first = MEMBERS.client("m0").respond(requests["here"], address="here")
        return {"here": first, "there": second_reply(requests["there"])}

    return Server(MEMBERS.federation, workers=1).identify(exchange, ["here", "there"])


def test_a_true_greeting_claims_an_address():
    assert identify(greeting).addresses == {"m0": "here", "m1": "there"}


FALSE_GREETINGS = {
    "no reply": lambda request: None,
    "too long": lambda request: greeting(request, epochs=[bytes(32)] * 200),
    "refused": lambda request: greeting(request, kind=wire.REFUSAL),
    "not in the federation file": lambda request: greeting(
        request, member="m9", signer=Identity.generate("m9")
    ),
    "claims to be 'm1'": lambda request: greeting(request, signer=Identity.generate("m1")),
    "not signed by this member for this request": lambda request: greeting(
        wire.request("hello", MEMBERS.digest, bytes(32))
    ),
    "from another address": lambda request: greeting(request, address="elsewhere"),
    "another federation file": lambda request: greeting(request, digest=bytes(32)),
    "already at another address": lambda request: greeting(request, member="m0"),
}


@pytest.mark.parametrize("reason", FALSE_GREETINGS)
def test_a_false_greeting_claims_nothing(reason):
    roster = identify(FALSE_GREETINGS[reason])
    if roster.addresses != {"m0": "here"}:
        pytest.fail(f"the greeting was accepted: {roster.addresses}")
    assert reason in roster.rejected["there"]
