"""Requests, signed replies and sealed files, as plain bytes and lists."""

import hashlib
import json
from math import prod

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from reference.groups import numbers_of
from reference.sizes import Round, label_of

STAGES = ["hello", "announce", "deal", "accept", "ciphertext", "key-share"]
REPLY, REFUSAL = 1, 2


def sha256(data):
    return hashlib.sha256(data).digest()


def federation_digest(federation):
    content = {
        "version": 1,
        "name": federation.name,
        "members": [{"id": member.id, "key": member.key} for member in federation.members],
        "holders": federation.holders,
        "quorum": federation.quorum,
        "crowd": federation.crowd,
    }
    text = json.dumps(content, separators=(",", ":"), ensure_ascii=False)
    return sha256(b"vfefl federation" + text.encode())


def request(stage, *fields):
    return b"VFEFL" + bytes([1, STAGES.index(stage), 0]) + msgspec.msgpack.encode(fields)


def stage_of(message):
    return STAGES[message[6]]


def fields_of(request):
    return msgspec.msgpack.decode(request[8:])


def reply(identity, request, body, kind=REPLY):
    header = request[:7] + bytes([kind])
    signed = b"vfefl reply" + header + sha256(request) + sha256(body) + identity.id.encode()
    return header + body + Ed25519PrivateKey.from_private_bytes(identity.secret).sign(signed)


def body_of(reply):
    return reply[8:-64]


def round_of(request):
    """The setting that a ciphertext request describes."""
    _, epoch, number, _, cipher, (shapes, _), baseline = fields_of(request)
    label, parameters = label_of(epoch, number, sha256(request)), sum(map(prod, shapes.values()))
    return Round(label, parameters, cipher, numbers_of(baseline, 4, signed=True))


def unsealed(kind, data):
    line = f"vfefl {kind} 1\n".encode()
    assert data.startswith(line)
    assert data[-32:] == sha256(data[:-32])
    return data[len(line) : -32]


def client_state(data):
    return msgspec.msgpack.decode(unsealed("client-state", data)[32:])
