"""Fiat-Shamir. Whatever is sent or received is hashed, so no message can miss a challenge."""

import hashlib
from collections.abc import Sequence
from typing import Any, Protocol

from vfefl.algebra.exact import Bytes, Limbs, integers_of, limbs_of, split_bytes
from vfefl.errors import require

CHALLENGE_SIZE = 16
_PROTOCOL = b"vfefl 1"


class Group(Protocol):
    size: int

    def combine(self, bases: Sequence[Any], multipliers: Sequence[int], /) -> Any: ...
    def encode(self, element: Any, /) -> bytes: ...
    def decode(self, data: bytes, /) -> Any: ...


def encode_all(group: Group, elements: Sequence[Any]) -> bytes:
    return b"".join(map(group.encode, elements))


def decode_all(group: Group, data: Bytes) -> list[Any]:
    return list(map(group.decode, split_bytes(data, group.size)))


class Transcript:
    def __init__(self, proof: str, context: bytes, sender: str) -> None:
        self._state = hashlib.sha256()
        self.absorb("protocol", _PROTOCOL)
        self.absorb("proof", proof.encode())
        self.absorb("context", context)
        self.absorb("sender", sender.encode())

    def absorb(self, name: str, data: Bytes) -> None:
        for part in (name.encode(), data):
            self._state.update(len(part).to_bytes(8))
            self._state.update(part)

    def challenge_bytes(self, name: str, size: int) -> bytes:
        self.absorb(f"challenge {name}", size.to_bytes(8))
        return hashlib.shake_256(self._state.digest()).digest(size)

    def challenges(self, name: str, count: int) -> list[int]:
        return integers_of(self.challenge_bytes(name, count * CHALLENGE_SIZE), CHALLENGE_SIZE)

    def challenge_matrix(self, name: str, rows: int, columns: int, size: int) -> Limbs:
        return limbs_of(self.challenge_bytes(name, rows * columns * size), rows, columns)


class Prover(Transcript):
    def __init__(self, proof: str, context: bytes, sender: str) -> None:
        super().__init__(proof, context, sender)
        self._sent: list[Bytes] = []

    def send(self, name: str, data: Bytes) -> None:
        self.absorb(name, data)
        self._sent.append(data)

    def send_all(self, name: str, group: Group, elements: Sequence[Any]) -> None:
        self.send(name, encode_all(group, elements))

    def finish(self) -> bytes:
        return b"".join(self._sent)


class Verifier(Transcript):
    def __init__(self, proof: str, context: bytes, sender: str, message: Bytes) -> None:
        super().__init__(proof, context, sender)
        self._unread = memoryview(message)

    def receive(self, name: str, size: int) -> memoryview:
        data, self._unread = self._unread[:size], self._unread[size:]
        require(len(data) == size, "the proof is cut short")
        self.absorb(name, data)
        return data

    def receive_all(self, name: str, group: Group, count: int) -> list[Any]:
        return decode_all(group, self.receive(name, count * group.size))

    def finish(self) -> None:
        require(not self._unread, "the proof has extra bytes")
