"""A damaged or exposed file is noticed, and is left as it is."""

import shutil

import pytest
from network import SERVER, enrolled

from vfefl import Identity, StorageError
from vfefl.algebra import bases
from vfefl.algebra.curve import G1
from vfefl.storage import seal, write_atomically

DAMAGE = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[:-1],
    "extended": lambda data: data + b"\n",
    "zeroed": lambda data: bytes(len(data)),
    "flipped": lambda data: data[:-40] + bytes([data[-40] ^ 1]) + data[-39:],
    "line ends converted": lambda data: data.replace(b"\n", b"\r\n"),
    "of another kind": lambda data: seal("other", 1, b""),
}


@pytest.fixture(params=["client", "server", "identity"])
def stored(request, tmp_path):
    """A file, and a function that needs it."""
    network = enrolled(folder=tmp_path)
    network.identities["m0"].save(tmp_path / "key")
    message = enrolled().server.open_round([1.0]).requests["m0"]
    folder, use = {
        "client": ("m0", lambda: network.client("m0").respond(message, update=[1.0])),
        "server": (SERVER, lambda: network.server.open_round([1.0])),
        "identity": ("key", lambda: Identity.load(tmp_path / "key")),
    }[request.param]
    (path,) = (path for path in (tmp_path / folder).iterdir() if path.suffix != ".lock")
    return path, use


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_noticed(stored, damage):
    path, use = stored
    path.write_bytes(damaged := DAMAGE[damage](path.read_bytes()))
    with pytest.raises(StorageError, match=f"{path.name} is damaged"):
        use()
    assert path.read_bytes() == damaged


def test_a_file_that_others_can_read_is_refused(stored):
    path, use = stored
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    path.chmod(0o640)
    with pytest.raises(StorageError, match="chmod 600"):
        use()


def test_a_file_in_place_of_the_folder_is_named(stored):
    path, use = stored
    shutil.rmtree(path.parent)
    path.parent.write_text("notes")
    with pytest.raises(StorageError, match=r"is a file, and must be a folder|Not a directory"):
        use()


def test_a_key_is_never_replaced(tmp_path):
    (first := Identity.generate("a")).save(tmp_path)
    with pytest.raises(StorageError, match="already exists"):
        Identity.generate("a").save(tmp_path)
    assert Identity.load(tmp_path) == first


@pytest.mark.parametrize("damage", ["emptied", "flipped", "other points"])
def test_a_damaged_base_cache_is_derived_again(damage, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("VFEFL_CACHE", str(tmp_path))

    def family(start):
        multiples = [start]
        while len(multiples) < 256:
            multiples.append(multiples[-1] + G1.generator)
        return bases.Family("test", lambda index: [multiples[index]], 1)

    expected = family(G1.generator).first(5)
    (path,) = bases.cache_folder().iterdir()
    good = path.read_bytes()
    if damage in DAMAGE:
        write_atomically(path, DAMAGE[damage](good))
    else:
        path.unlink()
        family(-G1.generator).first(5)
    assert family(G1.generator).first(5) == expected
    assert path.name in caplog.text
    assert path.read_bytes() == good
