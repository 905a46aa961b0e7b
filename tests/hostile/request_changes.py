"""Ways to change the server's request, which is not signed."""

from functools import partial

import msgspec
import numpy as np
from hostile.reply_changes import flipped

from vfefl.protocol.messages import HEADER_SIZE, decode_request

_BYTES = {
    "flipped": flipped,
    "zero": lambda old, rng: bytes(len(old)),
    "out of range": lambda old, rng: b"\xff" * len(old),
    "truncated": lambda old, rng: old[:-1],
    "extended": lambda old, rng: old + b"\0",
    "empty": lambda old, rng: b"",
}
_BASELINE = {
    "the least integer": lambda old, rng: np.full(len(old) // 4, -(2**31), "<i4").tobytes(),
    "tiny": lambda old, rng: b"\1\0\0\0" * 2 + bytes(len(old) - 8),
    "tripled": lambda old, rng: (3 * np.frombuffer(old, "<i4")).astype("<i4").tobytes(),
}
_RELAYED = {
    "reversed": lambda old, rng: old[::-1],
    "one repeated": lambda old, rng: [old[0], *old],
    "one missing": lambda old, rng: old[1:],
    "from a stranger": lambda old, rng: [*old[:-1], ["eve", old[-1][1]]],
    "bodies swapped": lambda old, rng: [[old[0][0], old[1][1]], [old[1][0], old[0][1]], *old[2:]],
    "one flipped": lambda old, rng: [*old[:-1], [old[-1][0], flipped(old[-1][1], rng)]],
    "one truncated": lambda old, rng: [*old[:-1], [old[-1][0], old[-1][1][:-1]]],
    "thousands": lambda old, rng: [["m0", b""]] * 2001,
    "empty": lambda old, rng: [],
}
_VALUES = {
    "round": [0, -1, 2**40, 2**63 - 1, 2**63, 1.0],
    "cipher": ["", "auto", "lattice", "pairing"],
    "previous": [bytes(32), b"short"],
    "layout": [
        [{}, []],
        [{"other": [16]}, []],
        [{"update": [4, 4]}, []],
        [{"update": [16]}, ["update"]],
        [{"update": [-4, -4]}, []],
        [{"update": [2**40, 2**40]}, []],
        [{"update": [16], "void": [0, 2**63 - 1]}, []],
        [{"update": [16] + [1] * 64}, []],
    ],
}
_ANY = [None, True, "text", [[[]]], {"a": 1}]


def _in_field(position, edit, request, rng):
    values = msgspec.msgpack.decode(request[HEADER_SIZE:])
    values[position] = edit(values[position], rng)
    return request[:HEADER_SIZE] + msgspec.msgpack.encode(values)


def _swapped(position, request, rng):
    values = msgspec.msgpack.decode(request[HEADER_SIZE:])
    values[position - 1], values[position] = values[position], values[position - 1]
    return request[:HEADER_SIZE] + msgspec.msgpack.encode(values)


def _with_header_byte(place, value, request, rng):
    return request[:place] + bytes([value]) + request[place + 1 :]


def request_changes(example):
    """By name, functions from a request like `example` and a generator to a changed request."""
    changes = {
        "empty": lambda data, rng: b"",
        "truncated": lambda data, rng: data[: rng.randrange(len(data))],
        "extended": lambda data, rng: data + b"\xc0",
        "one more field": lambda data, rng: data[:8] + bytes([data[8] + 1]) + data[9:] + b"\xc0",
        "non-canonical count": lambda data, rng: (
            data[:8] + b"\xdc" + (data[8] & 15).to_bytes(2) + data[9:]
        ),
        "non-canonical length": lambda data, rng: data[:9] + b"\xc5\0" + data[10:],
        "endless count": lambda data, rng: data[:8] + b"\xdd\xff\xff\xff\xff" + data[9:],
        "deeply nested": lambda data, rng: data[:9] + b"\x91" * 100_000,
    }
    for place, values in {0: [0], 5: [0, 2], 6: [2, 3, 4, 5, 6], 7: [1, 2]}.items():
        for value in values:
            changes[f"header byte {place} is {value}"] = partial(_with_header_byte, place, value)
    for position, (name, value) in enumerate(
        msgspec.structs.asdict(decode_request(example)).items()
    ):
        edits = {
            repr(new)[:60]: lambda old, rng, new=new: new for new in _VALUES.get(name, []) + _ANY
        }
        edits |= _BYTES if isinstance(value, bytes | memoryview) else {}
        edits |= _RELAYED if isinstance(value, tuple) else {}
        edits |= _BASELINE if name == "baseline" else {}
        for how, edit in edits.items():
            changes[f"{name} {how}"] = partial(_in_field, position, edit)
        if position:
            changes[f"{name} swapped with the field before"] = partial(_swapped, position)
    return changes
