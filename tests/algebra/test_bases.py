"""The public bases, and their cache."""

import pytest
from reference import groups, wire

from vfefl.algebra import bases
from vfefl.storage import seal, write_atomically


@pytest.mark.parametrize("name", ["rows", "link", "table", "cipher"])
def test_a_base_depends_on_its_family_and_index_alone(name):
    family = getattr(bases, name.upper())
    assert family.first(3) == groups.bases(name, 3)
    assert family.first(260) == groups.bases(name, 260)


def test_the_cipher_tables_hold_multiples_of_the_bases():
    expected = [groups.times(u, 32**i) for u in groups.bases("cipher", 2) for i in range(52)]
    assert bases.CIPHER_WINDOWS.first(2) == expected


class Cache:
    def __init__(self, folder):
        self.path = folder / "bases" / "link-0.v1"
        self.points, self.derived = groups.bases("link", 256), 0

    def _derive(self, index):
        self.derived += 1
        return [self.points[index]]

    def load(self):
        """What a new process gets."""
        self.derived = 0
        return bases.Family("link", self._derive, 1).first(256)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VFEFL_CACHE", str(tmp_path))
    filled = Cache(tmp_path)
    filled.load()
    return filled


def test_a_cached_chunk_is_read_back_after_one_spot_check(cache):
    payload = wire.unsealed("link-0", cache.path.read_bytes())
    assert payload == b"".join(point.to_xy_bytes_le() for point in cache.points)
    assert cache.load() == cache.points
    assert cache.derived == 1


DAMAGE = {
    "a flipped bit": lambda path, data: path.write_bytes(
        data[:99] + bytes([data[99] ^ 1]) + data[100:]
    ),
    "cut short": lambda path, data: path.write_bytes(data[:-100]),
    "writable by others": lambda path, data: path.chmod(0o666),
    "other points": lambda path, data: write_atomically(
        path, seal("link-0", 1, groups.G.to_xy_bytes_le() * 256)
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_chunk_is_derived_again(cache, damage):
    data = cache.path.read_bytes()
    DAMAGE[damage](cache.path, data)
    assert cache.load() == cache.points
    assert cache.derived >= 256
    assert cache.path.read_bytes() == data
