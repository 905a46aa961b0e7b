"""Bounds that the message types declare, which tools/mutate.py does not remove."""

import pytest

from vfefl.errors import InvalidMessage
from vfefl.protocol.federation import MAX_HOLDERS, MAX_MEMBERS
from vfefl.protocol.messages import (
    AcceptRequest,
    CiphertextRequest,
    DealRequest,
    HelloRequest,
    KeyShareRequest,
    decode_request,
)
from vfefl.updates.tensors import Layout

DIGEST = bytes(32)


def relayed(count):
    return (("member", b""),) * count


def hello(length):
    return HelloRequest(DIGEST, bytes(length))


def key_share(round_number):
    return KeyShareRequest(DIGEST, DIGEST, round_number, DIGEST, b"")


def deal(announcements):
    return DealRequest(DIGEST, DIGEST, relayed(announcements))


def accept(counts):
    return AcceptRequest(DIGEST, DIGEST, *map(relayed, counts), None)


def ciphertext(shape):
    layout = Layout({"w": shape}, ())
    return CiphertextRequest(DIGEST, DIGEST, 1, DIGEST, "pairing", layout, memoryview(b""))


@pytest.mark.parametrize(
    ("request_with", "within", "beyond"),
    [
        (hello, 32, 31),
        (hello, 32, 33),
        (key_share, 1, 0),
        (key_share, 2**63 - 1, 2**63),
        (deal, MAX_HOLDERS, MAX_HOLDERS + 1),
        (accept, (MAX_HOLDERS, 0), (MAX_HOLDERS + 1, 0)),
        (accept, (0, MAX_MEMBERS), (0, MAX_MEMBERS + 1)),
        (ciphertext, (0,), (-1,)),
        (ciphertext, (1,) * 64, (1,) * 65),
    ],
)
def test_a_field_decodes_at_its_bound_and_not_past_it(request_with, within, beyond):
    assert decode_request(request_with(within).encode()) == request_with(within)
    with pytest.raises(InvalidMessage, match="malformed"):
        decode_request(request_with(beyond).encode())
