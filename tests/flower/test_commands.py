import pytest
from typer.testing import CliRunner

import vfefl
from vfefl.cli import app


def run(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False).output


@pytest.fixture(autouse=True)
def three_members(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for member in "abc":
        run("keygen", member)


def test_an_identity_is_private_and_never_overwritten(tmp_path):
    before = {path: path.read_bytes() for path in (tmp_path / "a").iterdir()}
    assert (tmp_path / "a" / "identity.key").stat().st_mode & 0o777 == 0o600
    with pytest.raises(vfefl.StorageError, match="already exists"):
        run("keygen", "other", "--out", "a")
    assert {path: path.read_bytes() for path in (tmp_path / "a").iterdir()} == before


def test_an_id_is_not_a_path():
    with pytest.raises(vfefl.InputError, match="member id"):
        run("keygen", "../a")


def test_everyone_gets_the_same_fingerprint():
    created = run("federation", "create", "a/member.json", "b/member.json", "c/member.json")

    assert vfefl.Federation.load("federation.json").fingerprint in created
    assert run("federation", "show") == created
    assert run("federation", "create", "c", "a", "b", "--out", "again.json") == created
    with pytest.raises(vfefl.StorageError, match="already exists"):
        run("federation", "create", "a", "b", "c", "--name", "other")


def test_show_notices_a_swapped_key():
    run("federation", "create", "a", "b", "c")
    run("keygen", "a", "--out", "true-a")

    assert "It lists a" in run("federation", "show", "--keys", "a")
    with pytest.raises(vfefl.StorageError, match="does not list a"):
        run("federation", "show", "--keys", "true-a")


def test_clients_per_round_sets_the_crowd():
    members = [f"m{number}" for number in range(18)]
    for member in members:
        run("keygen", member)
    run("federation", "create", *members, "--out", "all.json")
    run("federation", "create", *members, "--clients-per-round", "12", "--out", "some.json")
    assert [vfefl.Federation.load(file).crowd for file in ("all.json", "some.json")] == [6, 4]


@pytest.mark.parametrize(
    ("last", "message"),
    [("a", "listed twice"), ("absent", "cannot read absent"), ("c/identity.key", "not a member")],
)
def test_a_bad_member_is_named(tmp_path, last, message):
    with pytest.raises(vfefl.VfeflError, match=message):
        run("federation", "create", "a", "b", last)
    assert not (tmp_path / "federation.json").exists()
