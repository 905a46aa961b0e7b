"""Where a role keeps its state: one record, changed under a lock and replaced atomically."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import msgspec

from vfefl.errors import StorageError, path_of
from vfefl.storage import read_private, seal, sole_writer, unseal, write_atomically

VERSION = 1


class MemoryStore:
    """State that ends with the process. `data` holds secrets, and an old copy must not be used."""

    def __init__(self, data: bytes | None = None) -> None:
        self.data = data or None
        self._lock, self._process = threading.Lock(), os.getpid()

    def __str__(self) -> str:
        return "the store in memory"

    def locked(self) -> AbstractContextManager[object]:
        if os.getpid() != self._process:
            # Each copy of the counters would allow the same round once more.
            raise StorageError(f"{self} cannot be used after a fork: give a folder as the store")
        return self._lock

    def read(self) -> bytes | None:
        return self.data

    def write(self, data: bytes) -> None:
        self.data = data


class FileStore:
    def __init__(self, path: Path) -> None:
        self._path = path

    def __str__(self) -> str:
        return str(self._path)

    def locked(self) -> AbstractContextManager[object]:
        return sole_writer(self._path)

    def read(self) -> bytes | None:
        return read_private(self._path) if self._path.exists() else None

    def write(self, data: bytes) -> None:
        write_atomically(self._path, data)


type Place = str | os.PathLike[str] | MemoryStore | None
"""A folder, or memory."""


class Record[State]:
    """`owner` is a digest of whose state this is, so that one folder can serve several."""

    def __init__(self, place: Place, role: str, owner: bytes, state: type[State]) -> None:
        self._kind, self._owner, self._state = f"{role}-state", owner, state
        self._store: MemoryStore | FileStore
        if place is None or isinstance(place, MemoryStore):
            self._store = place or MemoryStore()
        else:
            folder = path_of("store", place).absolute()
            self._store = FileStore(folder / f"{role}-{owner[:8].hex()}.state")

    def _decode(self, data: bytes | None) -> State:
        if data is None:
            return self._state()
        payload = unseal(self._kind, VERSION, data, self._store)
        if not payload.startswith(self._owner):
            raise StorageError(f"{self._store} belongs to another member or federation")
        try:
            return msgspec.msgpack.decode(payload[len(self._owner) :], type=self._state)
        except msgspec.DecodeError, UnicodeError:
            raise StorageError(f"{self._store} is damaged") from None

    def read(self) -> State:
        with self._store.locked():
            return self._decode(self._store.read())

    @contextmanager
    def change(self) -> Iterator[State]:
        """The changes are durable when the block ends, and are dropped if it raises."""
        with self._store.locked():
            old = self._store.read()
            state = self._decode(old)
            yield state
            new = seal(self._kind, VERSION, self._owner + msgspec.msgpack.encode(state))
            if new != old:
                self._store.write(new)
