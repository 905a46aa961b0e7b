"""The federation file: who the members are, and the thresholds that protect them."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec

from vfefl.errors import InputError, StorageError, whole_number
from vfefl.protocol.identity import Member
from vfefl.storage import write_atomically

VERSION = 1
MIN_MEMBERS = 3
MAX_MEMBERS = 2000
MAX_HOLDERS = 32
_MAX_FILE_SIZE = 1 << 20


class _Versioned(msgspec.Struct):
    version: int


class Federation(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """Members must compare `fingerprint` out of band: whoever picks this file picks the crowd."""

    version: int
    name: str
    members: tuple[Member, ...]
    holders: tuple[str, ...]
    quorum: int
    crowd: int

    def __post_init__(self) -> None:
        if not 1 <= len(self.name) <= 200 or not self.name.isprintable():
            raise InputError("the federation's name must be 1 to 200 printable characters")
        count = whole_number("the number of members", len(self.members), MIN_MEMBERS, MAX_MEMBERS)
        for what, values in (
            ("member id", self.ids),
            ("key", [member.key for member in self.members]),
            ("holder", self.holders),
        ):
            if repeated := [value for value, times in Counter(values).items() if times > 1]:
                raise InputError(f"the {what} {repeated[0]!r} is listed twice")
        if strangers := set(self.holders).difference(self.ids):
            raise InputError(f"the holder {min(strangers)!r} is not a member")
        holders = whole_number("the number of holders", len(self.holders), 3, MAX_HOLDERS)
        if count <= MAX_HOLDERS and holders != count:
            raise InputError(f"with up to {MAX_HOLDERS} members, all of them are holders")
        whole_number("quorum", self.quorum, max(3, holders // 2 + 1), holders)
        whole_number("crowd", self.crowd, 2, count)

    @classmethod
    def create(
        cls,
        name: str,
        members: Iterable[Member],
        *,
        holders: Iterable[str] | None = None,
        quorum: int | None = None,
        crowd: int | None = None,
        clients_per_round: int | None = None,
    ) -> Self:
        members = tuple(members)
        count = whole_number("the number of members", len(members), MIN_MEMBERS, MAX_MEMBERS)
        if holders is None and count > MAX_HOLDERS:
            raise InputError(f"with more than {MAX_HOLDERS} members, name the holders")
        holders = tuple([member.id for member in members] if holders is None else holders)
        sampled = count if clients_per_round is None else clients_per_round
        sampled = whole_number("clients_per_round", sampled, 2, count)
        if quorum is None:
            quorum = 2 * len(holders) // 3 + 1
        crowd = whole_number("crowd", max(3, sampled // 3) if crowd is None else crowd, 2, sampled)
        return cls(VERSION, name, members, holders, whole_number("quorum", quorum, 3, count), crowd)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with open(path, "rb") as file:
                data = file.read(_MAX_FILE_SIZE + 1)
            if len(data) > _MAX_FILE_SIZE:
                raise StorageError(f"{path} is over 1 MiB, too large for a federation file")
            text = data.decode("utf-8-sig")
            if (version := msgspec.json.decode(text, type=_Versioned).version) != VERSION:
                raise StorageError(
                    f"{path} is a version {version} federation file, "
                    f"and this release reads version {VERSION}"
                )
            return msgspec.json.decode(text, type=cls)
        except OSError as error:
            raise StorageError(
                f"cannot read the federation file {path}: {error.strerror}"
            ) from error
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise StorageError(f"{path} is not a valid federation file: {error}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file as JSON. An existing file is never replaced."""
        data = msgspec.json.format(msgspec.json.encode(self)) + b"\n"
        write_atomically(Path(path), data, overwrite=False, mode=0o644)

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(b"vfefl federation" + msgspec.json.encode(self)).digest()

    @property
    def fingerprint(self) -> str:
        """The hash of the content, whatever the file's spacing or line ends."""
        return self.digest.hex(" ", 4)

    @cached_property
    def ids(self) -> tuple[str, ...]:
        return tuple(member.id for member in self.members)

    @cached_property
    def by_id(self) -> dict[str, Member]:
        return {member.id: member for member in self.members}

    def holder_number(self, member_id: str) -> int:
        """The point, from 1, at which this holder's shares are evaluated."""
        return self.holders.index(member_id) + 1
