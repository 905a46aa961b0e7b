"""Version 1 of the wire format: the server's requests and the members' signed replies."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Annotated, ClassVar, get_args

import msgspec

from vfefl.errors import InvalidMessage, check_type, require
from vfefl.protocol.federation import MAX_HOLDERS, MAX_MEMBERS
from vfefl.protocol.identity import SIGNATURE_SIZE, Identity, Member
from vfefl.updates.tensors import Layout

VERSION = 1
HEADER_SIZE = 8
MAX_REASON = 400
_MAGIC = b"VFEFL"
_REQUEST, _REPLY, _REFUSAL = range(3)

type Exchange = Callable[[Mapping[str, bytes]], Mapping[str, bytes]]
"""Send each request to its key, and return the replies that came."""

type Digest = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
type RoundNumber = Annotated[int, msgspec.Meta(ge=1, le=2**63 - 1)]
type Relayed = tuple[tuple[str, bytes], ...]
"""Members' ids and their signed replies."""


class Fields(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """A MessagePack array."""


class Request(Fields, frozen=True):
    stage: ClassVar[str]
    federation: Digest

    def encode(self) -> bytes:
        return _header(_STAGES.index(type(self)), _REQUEST) + msgspec.msgpack.encode(self)


class HelloRequest(Request, frozen=True):
    stage = "hello"
    nonce: Digest


class AnnounceRequest(Request, frozen=True):
    stage = "announce"
    enrolment: Digest


class DealRequest(Request, frozen=True):
    stage = "deal"
    enrolment: Digest
    announcements: Annotated[Relayed, msgspec.Meta(max_length=MAX_HOLDERS)]


class AcceptRequest(Request, frozen=True):
    """Its digest is the new epoch. Members keep `previous`, in case this enrolment fails."""

    stage = "accept"
    enrolment: Digest
    announcements: Annotated[Relayed, msgspec.Meta(max_length=MAX_HOLDERS)]
    dealings: Annotated[Relayed, msgspec.Meta(max_length=MAX_MEMBERS)]
    previous: Digest | None


class CiphertextRequest(Request, frozen=True):
    """Its digest is the round's task."""

    stage = "ciphertext"
    epoch: Digest
    round: RoundNumber
    model: Digest
    cipher: str
    layout: Layout
    baseline: memoryview


class KeyShareRequest(Request, frozen=True):
    stage = "key-share"
    epoch: Digest
    round: RoundNumber
    task: Digest
    weights: bytes


class Greeting(Fields, frozen=True):
    """The body of a reply to `HelloRequest`."""

    member: str
    address: str
    federation: Digest
    epochs: tuple[Digest, ...]


type AnyRequest = (
    HelloRequest
    | AnnounceRequest
    | DealRequest
    | AcceptRequest
    | CiphertextRequest
    | KeyShareRequest
)
_STAGES: tuple[type[AnyRequest], ...] = get_args(AnyRequest.__value__)
"""In the order of their numbers on the wire."""


def as_bytes(name: str, message: bytes) -> bytes:
    """Transports hand over any buffer, and one that they reuse must not change after a check."""
    return bytes(check_type(name, message, bytes | bytearray | memoryview, "bytes"))


def checked_replies(replies: Mapping[str, bytes]) -> dict[str, bytes]:
    """What a caller's transport returned. None stands for no reply."""
    check_type("the replies", replies, Mapping, "a mapping from senders to bytes")
    return {key: as_bytes("a reply", data) for key, data in replies.items() if data is not None}


def ask(exchange: Exchange, requests: Mapping[str, bytes]) -> dict[str, bytes]:
    # A copy, because the transport may use up the mapping as it sends.
    return checked_replies(exchange(dict(requests)))


def digest_of(request: bytes) -> bytes:
    return hashlib.sha256(request).digest()


def _header(stage: int, kind: int) -> bytes:
    return _MAGIC + bytes([VERSION, stage, kind])


def _read_header(message: bytes) -> tuple[int, int]:
    require(len(message) >= HEADER_SIZE and message[:5] == _MAGIC, "not a vfefl message")
    version, stage, kind = message[5:HEADER_SIZE]
    require(
        version == VERSION,
        f"a version {version} message, and this release speaks version {VERSION}",
    )
    return stage, kind


def _request_stage(request: bytes) -> int:
    stage, kind = _read_header(request)
    require(kind == _REQUEST and stage < len(_STAGES), "not a request")
    return stage


def stage_of(request: bytes) -> str:
    """One of hello, announce, deal, accept, ciphertext and key-share."""
    return _STAGES[_request_stage(as_bytes("request", request))].stage


def decode_fields[Value](data: memoryview, fields: type[Value]) -> Value:
    try:
        value = msgspec.msgpack.decode(data, type=fields)
    except msgspec.DecodeError, UnicodeError, RecursionError:
        raise InvalidMessage("the message is malformed") from None
    # One value has one encoding, so that a digest of the bytes is a digest of the value.
    canonical = msgspec.msgpack.encode(value)
    require(len(canonical) == len(data) and canonical.startswith(data), "a non-canonical message")
    return value


def decode_request(request: bytes) -> AnyRequest:
    return decode_fields(memoryview(request)[HEADER_SIZE:], _STAGES[_request_stage(request)])


def printable(text: str) -> str:
    """A peer's text, safe for a terminal and a log line."""
    return "".join(c if c.isprintable() else "?" for c in text[:MAX_REASON])


def split_reply(reply: bytes) -> tuple[bool, memoryview]:
    """Whether the reply is a refusal, and its body. Nothing is authenticated yet."""
    return _read_header(reply)[1] == _REFUSAL, memoryview(reply)[HEADER_SIZE:-SIGNATURE_SIZE]


def refusal_text(body: memoryview) -> str:
    return printable(str(body[:MAX_REASON], "utf-8", "replace"))


class Topic:
    """One request, which every signature and proof in the replies to it covers."""

    def __init__(self, request: bytes) -> None:
        self._stage = _request_stage(request)
        self.digest = digest_of(request)

    def _signed_content(self, member: str, header: bytes, body: bytes | memoryview) -> bytes:
        digest = hashlib.sha256(body).digest()
        return b"vfefl reply" + header + self.digest + digest + member.encode()

    def _sign(self, identity: Identity, kind: int, body: bytes) -> bytes:
        header = _header(self._stage, kind)
        signature = identity.sign(self._signed_content(identity.id, header, body))
        return b"".join([header, body, signature])

    def reply(self, identity: Identity, body: bytes) -> bytes:
        return self._sign(identity, _REPLY, body)

    def refusal(self, identity: Identity, reason: str) -> bytes:
        return self._sign(identity, _REFUSAL, printable(reason).encode()[:MAX_REASON])

    def open(self, member: Member, reply: bytes, size: int) -> memoryview:
        """The body of a member's reply, which must have `size` bytes. A refusal raises too."""
        refused, body = split_reply(reply)
        header = _header(self._stage, _REFUSAL if refused else _REPLY)
        require(reply[:HEADER_SIZE] == header, "the reply belongs to another stage")
        expected = HEADER_SIZE + (min(len(body), MAX_REASON) if refused else size) + SIGNATURE_SIZE
        require(len(reply) == expected, f"the reply has {len(reply):,} bytes, not {expected:,}")
        require(
            member.signed(self._signed_content(member.id, header, body), reply[-SIGNATURE_SIZE:]),
            "the reply is not signed by this member for this request",
        )
        if refused:
            raise InvalidMessage(f"abstained: {refusal_text(body)}")
        return body
