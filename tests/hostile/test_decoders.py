"""Damaged input to every decoder: it is refused with our own error, or it is canonical."""

import os
from functools import partial

import msgspec
import numpy as np
import pytest
from hostile.recording import recording
from hostile.reply_changes import body_of
from hypothesis import given, settings
from hypothesis import strategies as st
from network import SERVER, THOROUGH

from vfefl import Client, Federation, Identity, InvalidMessage, Server, StorageError
from vfefl.algebra.classgroup import CLASS_GROUP, F, generator
from vfefl.algebra.curve import FIELD, G1, G2, ORDER
from vfefl.protocol import messages
from vfefl.protocol.store import MemoryStore
from vfefl.storage import seal, unseal

TOKENS = [
    *(bytes([code]) for code in b'\x00\x7f\x80\x90\xa0\xc0\xc1\xc3\xe0\xff{}[]",\\\n'),
    *(bytes([code]) + b"\xff" * 4 for code in b"\xc6\xc9\xca\xce\xdb\xdd\xdf"),
    *(b"\xcf" + b"\xff" * 8, b"\xd6\xff" + bytes(4), b"\xa2\xc3\x28", b"\x91" * 5000),
    *(b"[" * 5000, b"9" * 5000, b"NaN", b"1e999", b"null", b"\\ud800", b"\xef\xbb\xbf"),
]
PLACES = st.integers(0, 120) | st.integers(0, 1 << 16)
EDITS = st.lists(
    st.tuples(
        st.sampled_from(["flip", "overwrite", "overwrite", "insert", "delete", "cut", "copy"]),
        PLACES,
        st.sampled_from(TOKENS) | st.binary(min_size=1, max_size=8),
    ),
    min_size=1,
    max_size=4,
)


def edited(data, edits):
    data = bytearray(data)
    for how, place, token in edits:
        at, size = place % (len(data) + 1), len(token)
        if how == "flip":
            data[at : at + 1] = bytes(byte ^ 1 << token[0] % 8 for byte in data[at : at + 1])
        elif how == "overwrite":
            data[at : at + size] = token[: len(data) - at]
        elif how == "cut":
            del data[at:]
        elif how == "delete":
            del data[at : at + size]
        else:
            data[at:at] = token if how == "insert" else data[token[0] : token[0] + 8 * size]
    return bytes(data)


def wire_targets(recorded):
    network, member = recorded.network, recorded.network.identities["m0"].member

    def request(data):
        assert messages.decode_request(data).encode() == data

    def respond(stage, data):
        # A zero update passes every check of the request, and saves the cost of a proof.
        reply = recorded.client_before(stage, "m0").respond(data, update=np.zeros(16))
        assert messages.decode_request(data).encode() == data
        assert not messages.split_reply(reply)[0] or messages.stage_of(data) == "ciphertext"

    def reply(stage, data):
        honest = network.replies[stage, "m0"]
        messages.Topic(network.requests[stage, "m0"]).open(member, data, len(body_of(honest)))
        assert data == honest

    def greeting(data):
        decoded = messages.decode_fields(memoryview(data), messages.Greeting)
        assert msgspec.msgpack.encode(decoded) == data

    def element(group, data):
        # The transcript hands over exactly one element's bytes.
        data = data.ljust(group.size, b"\0")[: group.size]
        assert group.encode(group.decode(data)) == data

    for stage, sender in network.requests:
        if sender == "m0":
            yield f"{stage} request", network.requests[stage, sender], request
            yield f"{stage} reply", network.replies[stage, sender], partial(reply, stage)
            if stage != "accept":  # its free fields would cost a decryption each
                yield f"{stage} client", network.requests[stage, sender], partial(respond, stage)
    yield "greeting", body_of(network.replies["hello", "m0"]), greeting
    for name, group, value in [
        ("scalar", FIELD, ORDER - 1),
        ("G1", G1, G1.generator),
        ("G1 identity", G1, G1.identity),
        ("G2", G2, G2.generator),
        ("G2 identity", G2, G2.identity),
        ("form", CLASS_GROUP, generator()),
        ("message form", CLASS_GROUP, F),
    ]:
        yield name, group.encode(value), partial(element, group)


def file_targets(network, folder):
    """Sealed files get a right checksum, so that the damage reaches the decoder behind it."""
    federation, identity = network.federation, network.identities["m0"]

    def written(name, data):
        with open(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as f:
            f.write(data)
        return folder / name

    def federation_file(data):
        loaded = Federation.load(written("federation.json", data))
        assert (loaded.fingerprint == federation.fingerprint) == (loaded == federation)

    def identity_file(data):
        written("identity.key", seal("identity", 1, data))
        loaded = Identity.load(folder)
        assert loaded.member.signed(b"text", loaded.sign(b"text"))

    def client_state(data):
        client = Client(federation, identity, MemoryStore(seal("client-state", 1, data)), workers=1)
        assert client.respond(network.requests["hello", "m0"])

    def server_state(data):
        server = Server(federation, MemoryStore(seal("server-state", 1, data)), workers=1)
        assert all(isinstance(member, str) for member in server.enrolled)

    def sealed(data):
        assert unseal("test", 1, data, "the file") == b"payload"

    yield "federation", msgspec.json.format(msgspec.json.encode(federation)), federation_file
    yield "identity", msgspec.msgpack.encode(identity), identity_file
    yield "client state", unseal("client-state", 1, network.stores["m0"].data, ""), client_state
    yield "server state", unseal("server-state", 1, network.stores[SERVER].data, ""), server_state
    yield "seal", seal("test", 1, b"payload"), sealed


def test_decoders_refuse_damage_with_their_own_error(tmp_path, record_property):
    recorded, tried, refusing = recording("pairing"), set(), set()
    targets = [(*target, InvalidMessage) for target in wire_targets(recorded)]
    targets += [(*target, StorageError) for target in file_targets(recorded.network, tmp_path)]
    for _, sample, decode, _ in targets:
        decode(sample)

    @settings(max_examples=6000 if THOROUGH else 120)
    @given(EDITS)
    def fuzz(edits):
        for name, sample, decode, refusal in targets:
            if (data := edited(sample, edits)) != sample:
                tried.add(hash((name, data)))
                try:
                    decode(data)
                except refusal:
                    refusing.add(name)

    fuzz()
    assert len(refusing) == len(targets)
    assert len(tried) >= (100_000 if THOROUGH else 1000)
    record_property("decoder inputs", len(tried))


@given(st.integers(0, 6), st.binary(max_size=200))
def test_arbitrary_bytes_behind_a_right_header_are_no_request(stage, data):
    with pytest.raises(InvalidMessage):
        messages.decode_request(b"VFEFL" + bytes([1, stage, 0]) + data)
