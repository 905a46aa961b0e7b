"""The federation file: who the members are, and the thresholds that protect them."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Self

import msgspec

from vfefl.errors import InputError, StorageError, check_type, list_of, path_of, whole_number
from vfefl.protocol.identity import Member
from vfefl.storage import write_atomically

VERSION = 1
MIN_MEMBERS = 3
MAX_MEMBERS = 2000
MAX_HOLDERS = 32
_MAX_FILE_SIZE = 1 << 20


class _Versioned(msgspec.Struct):
    version: int


def _refuse_repeats(what: str, values: Iterable[str]) -> None:
    for value, times in Counter(values).items():
        if times > 1:
            raise InputError(f"the {what} {value!r} is listed twice")


def _checked_quorum(quorum: int, holders: int) -> int:
    whole_number("the number of holders", holders, MIN_MEMBERS, MAX_HOLDERS)
    return whole_number("quorum", quorum, max(3, holders // 2 + 1), holders)


def _json_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    # A member who reads the file would see the first `crowd`, and the parser the last.
    _refuse_repeats("field", [name for name, _ in pairs])
    return dict(pairs)


class Federation(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """Members must compare `fingerprint` out of band: whoever picks this file picks the crowd."""

    version: int
    name: str
    members: tuple[Member, ...]
    holders: tuple[str, ...]
    quorum: int
    crowd: int

    def __post_init__(self) -> None:
        whole_number("version", self.version, VERSION, VERSION)
        check_type("name", self.name, str, "a string")
        if not 1 <= len(self.name) <= 200 or not self.name.isprintable():
            raise InputError("the federation's name must be 1 to 200 printable characters")
        count = whole_number("the number of members", len(self.members), MIN_MEMBERS, MAX_MEMBERS)
        _refuse_repeats("member id", self.ids)
        _refuse_repeats("key", [member.key for member in self.members])
        _refuse_repeats("holder", self.holders)
        if strangers := set(self.holders).difference(self.ids):
            raise InputError(f"the holder {min(strangers)!r} is not a member")
        if count <= MAX_HOLDERS and len(self.holders) != count:
            raise InputError(f"with up to {MAX_HOLDERS} members, all of them are holders")
        _checked_quorum(self.quorum, len(self.holders))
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
        members = tuple(list_of("members", members, Member))
        count = whole_number("the number of members", len(members), MIN_MEMBERS, MAX_MEMBERS)
        if holders is None and count > MAX_HOLDERS:
            raise InputError(f"with more than {MAX_HOLDERS} members, name the holders")
        holders = [m.id for m in members] if holders is None else list_of("holders", holders, str)
        sampled = count if clients_per_round is None else clients_per_round
        sampled = whole_number("clients_per_round", sampled, 2, count)
        if quorum is None:
            quorum = 2 * len(holders) // 3 + 1
        quorum = _checked_quorum(quorum, len(holders))
        crowd = whole_number("crowd", max(3, sampled // 3) if crowd is None else crowd, 2, sampled)
        return cls(VERSION, name, members, tuple(holders), quorum, crowd)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        path = path_of("path", path)
        try:
            with path.open("rb") as file:
                data = file.read(_MAX_FILE_SIZE + 1)
            if len(data) > _MAX_FILE_SIZE:
                raise StorageError(f"{path} is over 1 MiB, too large for a federation file")
            content = json.loads(data, object_pairs_hook=_json_object)
            if (version := msgspec.convert(content, _Versioned).version) != VERSION:
                raise StorageError(
                    f"{path} is a version {version} federation file, "
                    f"and this release reads version {VERSION}"
                )
            return msgspec.convert(content, cls)
        except OSError as error:
            raise StorageError(
                f"cannot read the federation file {path}: {error.strerror}"
            ) from error
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise StorageError(f"{path} is not a valid federation file: {error}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file as JSON. An existing file is never replaced."""
        data = msgspec.json.format(msgspec.json.encode(self)) + b"\n"
        write_atomically(path_of("path", path), data, overwrite=False, mode=0o644)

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
