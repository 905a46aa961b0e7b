"""A member's long-term signing key."""

import os
import re
from dataclasses import dataclass, field
from typing import Self

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from vfefl.errors import InputError, StorageError, path_of
from vfefl.storage import read_private, seal, unseal, write_atomically

SIGNATURE_SIZE = 64
_SECRET_SIZE = 32
_FILE = "identity.key"
_FORMAT = ("identity", 1)


def check_member_id(member_id: str) -> str:
    # ASCII only, so that two ids cannot look alike when members compare the federation file.
    if not isinstance(member_id, str) or not re.fullmatch(r"\w[\w.@-]{0,63}", member_id, re.ASCII):
        raise InputError(
            f"a member id is 1 to 64 ASCII letters, digits or '_.@-', not {member_id!r}"
        )
    return str(member_id)


class Member(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An id and its Ed25519 public key, in hex."""

    id: str
    key: str

    def __post_init__(self) -> None:
        check_member_id(self.id)
        if not isinstance(self.key, str) or not re.fullmatch("[0-9a-f]{64}", self.key):
            raise InputError(f"the key of {self.id} must be 64 lower-case hex digits")

    def signed(self, content: bytes, signature: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.key)).verify(signature, content)
        except InvalidSignature:
            return False
        return True


@dataclass(frozen=True)
class Identity:
    """A member's id and secret signing key."""

    id: str
    secret: bytes = field(repr=False)

    def __post_init__(self) -> None:
        check_member_id(self.id)
        if not isinstance(self.secret, bytes) or len(self.secret) != _SECRET_SIZE:
            raise InputError(f"an identity's secret must be {_SECRET_SIZE} bytes")

    @classmethod
    def generate(cls, member_id: str) -> Self:
        return cls(check_member_id(member_id), os.urandom(_SECRET_SIZE))

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        path = path_of("folder", folder) / _FILE
        try:
            return msgspec.msgpack.decode(unseal(*_FORMAT, read_private(path), path), type=cls)
        except msgspec.DecodeError, UnicodeError, RecursionError:
            raise StorageError(f"{path} is damaged") from None

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the key, readable only by its owner. An existing key is never replaced."""
        data = seal(*_FORMAT, msgspec.msgpack.encode(self))
        write_atomically(path_of("folder", folder) / _FILE, data, overwrite=False)

    @property
    def member(self) -> Member:
        key = Ed25519PrivateKey.from_private_bytes(self.secret).public_key()
        return Member(self.id, key.public_bytes_raw().hex())

    def sign(self, content: bytes) -> bytes:
        return Ed25519PrivateKey.from_private_bytes(self.secret).sign(content)
