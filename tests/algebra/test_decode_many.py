import random

import pytest

from vfefl.algebra.curve import G1, decode_many_on_curve, times
from vfefl.errors import InvalidMessage


def outcome(decode, data):
    try:
        return G1.encode(decode(data))
    except InvalidMessage as error:
        return str(error)


def test_it_agrees_with_the_strict_decoder_on_any_bytes():
    generator = random.Random(0)
    valid = [G1.encode(times(G1.generator, n)) for n in range(-3, 4)]
    flagged = [
        bytes([data[0] & 0x1F | flags << 5]) + data[1:] for data in valid for flags in range(8)
    ]
    junk = [generator.randbytes(G1.size) for _ in range(500)]
    seen = set()
    for data in [*flagged, *junk, b"\xc0" + bytes(46) + b"\x01", b"\x80" + bytes(47)]:
        expected = outcome(G1.decode_on_curve, data)
        assert outcome(lambda one: decode_many_on_curve([one])[0], data) == expected
        seen.add(type(expected))
    assert seen == {bytes, str}


def test_one_bad_point_fails_the_list():
    with pytest.raises(InvalidMessage):
        decode_many_on_curve([G1.encode(G1.generator), bytes(G1.size)])
