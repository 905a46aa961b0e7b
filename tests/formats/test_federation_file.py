import json

import pytest
from formats.record import FOLDER

from vfefl import Federation, StorageError

PATH = FOLDER / "federation.json"
TEXT = PATH.read_text(encoding="utf-8")


def changed(**fields):
    return json.dumps(json.loads(TEXT) | fields).encode()


SAME = {
    "Windows line ends": TEXT.replace("\n", "\r\n").encode(),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "PowerShell's UTF-16": TEXT.encode("utf-16"),
    "escaped, sorted and on one line": json.dumps(json.loads(TEXT), sort_keys=True).encode(),
}
REFUSED = {
    "version 2 federation file, and this release reads version 1": changed(version=2, new=1),
    "field 'crowd' is listed twice": TEXT.replace('"crowd"', '"crowd": 3, "crowd"').encode(),
    "unknown field `corwd`": changed(corwd=3),
    "missing required field `crowd`": TEXT.replace(',\n  "crowd": 2', "").encode(),
    "crowd must be a whole number from 2 to 3, not 1": changed(crowd=1),
    r"Expected `int`, got `str` - at `\$.quorum`": changed(quorum="3"),
    "holder 'nobody' is not a member": changed(holders=["clinic", "lab", "nobody"]),
    "not a valid federation file: Expecting value: line 1": b"",
    "can't decode": TEXT.encode("latin-1"),
    "too large": TEXT.encode() + b" " * 2**20,
}


@pytest.mark.parametrize("form", SAME)
def test_the_way_it_was_saved_does_not_change_the_fingerprint(form, tmp_path):
    (path := tmp_path / "federation.json").write_bytes(SAME[form])
    assert Federation.load(path).fingerprint == Federation.load(PATH).fingerprint


def test_every_field_changes_the_fingerprint(tmp_path):
    content = json.loads(TEXT)
    rekeyed = [content["members"][0] | {"key": "ab" * 32}, *content["members"][1:]]
    changes = [{}, {"name": "x"}, {"crowd": 3}, {"members": rekeyed}]
    changes += [{name: content[name][::-1]} for name in ("members", "holders")]
    fingerprints = set()
    for fields in changes:
        (path := tmp_path / "federation.json").write_bytes(changed(**fields))
        fingerprints.add(Federation.load(path).fingerprint)
    assert len(fingerprints) == len(changes)


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_refused_with_the_cause(cause, tmp_path):
    (path := tmp_path / "federation.json").write_bytes(REFUSED[cause])
    with pytest.raises(StorageError, match=rf"federation\.json .*{cause}"):
        Federation.load(path)


def test_a_missing_file_is_named_and_an_existing_one_is_kept(tmp_path):
    path = tmp_path / "federation.json"
    with pytest.raises(StorageError, match=r"cannot read the federation file .*No such file"):
        Federation.load(path)
    path.write_text("mine")
    with pytest.raises(StorageError, match="already exists"):
        Federation.load(PATH).save(path)
    assert path.read_text() == "mine"
