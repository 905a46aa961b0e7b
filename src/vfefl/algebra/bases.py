"""The public bases of G1, hashed from their family and index, and cached on disk."""

import logging
import os
import random
import threading
from collections.abc import Callable
from pathlib import Path

import platformdirs
from py_arkworks_bls12381 import G1Point

from vfefl.algebra.curve import G1, ORDER
from vfefl.algebra.exact import split_bytes
from vfefl.algebra.windows import table_length
from vfefl.errors import StorageError
from vfefl.storage import read_private, seal, unseal, write_atomically

WINDOW = 5
WINDOWS = table_length(ORDER.bit_length(), WINDOW)
_CHUNK = 256
_POINT_SIZE = 96
_VERSION = 1

_log = logging.getLogger(__name__)
_random = random.SystemRandom()


def cache_folder() -> Path:
    return Path(os.environ.get("VFEFL_CACHE") or platformdirs.user_cache_dir("vfefl"), "bases")


class Family:
    """An endless list of entries, each of `width` points."""

    def __init__(self, name: str, derive: Callable[[int], list[G1Point]], width: int) -> None:
        self._name, self._derive, self._width = name, derive, width
        self._points: list[G1Point] = []
        self._lock = threading.Lock()

    def first(self, count: int) -> list[G1Point]:
        """The points of the first `count` entries. They are the same objects in every call."""
        with self._lock:
            missing = range(len(self._points) // (_CHUNK * self._width), -(-count // _CHUNK))
            # In a random order, processes that start together share the first derivation.
            chunks = {index: self._chunk(index) for index in _random.sample(missing, len(missing))}
            self._points += [
                G1Point.from_xy_bytes_unchecked_le(point)
                for index in missing
                for point in split_bytes(chunks.pop(index), _POINT_SIZE)
            ]
            return self._points[: count * self._width]

    def _entry(self, index: int) -> bytes:
        return b"".join(point.to_xy_bytes_le() for point in self._derive(index))

    def _chunk(self, index: int) -> bytes:
        kind = f"{self._name}-{index}"
        path = cache_folder() / f"{kind}.v{_VERSION}"
        try:
            if os.path.exists(path):
                return self._checked(unseal(kind, _VERSION, read_private(path), path), index, path)
        except StorageError as error:
            _log.warning("deriving cached bases again: %s", error)
        data = b"".join(map(self._entry, range(index * _CHUNK, (index + 1) * _CHUNK)))
        try:
            write_atomically(path, seal(kind, _VERSION, data))
        except StorageError as error:
            _log.info("bases are not cached: %s", error)
        return data

    def _checked(self, data: bytes, index: int, path: Path) -> bytes:
        size, spot = _POINT_SIZE * self._width, _random.randrange(_CHUNK)
        sample = data[spot * size : (spot + 1) * size]
        if len(data) != _CHUNK * size or sample != self._entry(index * _CHUNK + spot):
            raise StorageError(f"{path} holds other points")
        return data


def _base(family: str, index: int) -> G1Point:
    return G1.hash(family, index.to_bytes(8))


def _hashed(family: str) -> Family:
    return Family(family, lambda index: [_base(family, index)], 1)


def _cipher_windows(index: int) -> list[G1Point]:
    points = [_base("cipher", index)]
    while len(points) < WINDOWS:
        point = points[-1]
        for _ in range(WINDOW):
            point += point
        points.append(point)
    return points


ROWS = _hashed("rows")
LINK = _hashed("link")
TABLE = _hashed("table")
CIPHER = _hashed("cipher")
CIPHER_WINDOWS = Family("cipher-windows", _cipher_windows, WINDOWS)
