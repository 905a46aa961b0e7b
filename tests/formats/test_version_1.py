"""Files and messages recorded in version 1, which every later release must still take."""

import shutil

import pytest
from formats.record import BASELINE, CIPHERS, FOLDER, MEMBERS, MODEL, UPDATES, server

from vfefl import Client, Federation, Identity, InvalidMessage, StorageError, stage_of
from vfefl.ccdvfe.enrolment import ANNOUNCEMENT_SIZE, dealing_size
from vfefl.protocol import epoch, roster
from vfefl.protocol.messages import Topic, decode_request
from vfefl.storage import seal, unseal

FEDERATION = Federation.load(FOLDER / "federation.json")


def message(name, sender="request"):
    return (FOLDER / "messages" / f"{name}.{sender}").read_bytes()


def replaying(prefix=""):
    """An exchange that expects the recorded requests and gives the recorded replies."""

    def exchange(requests):
        name = prefix + stage_of(requests["clinic"])
        assert set(requests.values()) == {message(name)}
        return {member: message(name, member) for member in requests}

    return exchange


@pytest.fixture
def copy(tmp_path):
    """Git does not keep a file's mode."""
    folder = shutil.copytree(FOLDER, tmp_path / "v1", ignore=shutil.ignore_patterns("messages"))
    for path in folder.rglob("*.*"):
        path.chmod(0o600)
    return folder


def client(copy, member, moment):
    return Client(FEDERATION, Identity.load(copy / "keys" / member), copy / moment, workers=1)


def states(folder, role):
    return {path.name: path.read_bytes() for path in folder.glob(f"{role}-*.state")}


def test_the_federation_file_and_the_keys_open_and_are_written_alike(copy):
    assert (FEDERATION.name, FEDERATION.ids, FEDERATION.holders) == ("Étude 1", MEMBERS, MEMBERS)
    assert (FEDERATION.quorum, FEDERATION.crowd) == (3, 2)
    assert FEDERATION.fingerprint == (FOLDER / "fingerprint.txt").read_text().strip()
    FEDERATION.save(copy / "again.json")
    assert (copy / "again.json").read_bytes() == (copy / "federation.json").read_bytes()

    identity = Identity.load(copy / "keys" / "lab")
    assert identity.member == FEDERATION.by_id["lab"]
    identity.save(copy)
    assert (copy / "identity.key").read_bytes() == (copy / "keys/lab/identity.key").read_bytes()


def test_the_server_verifies_the_enrolment_and_the_greetings(copy):
    enrolment_id = decode_request(message("announce")).enrolment
    opened, left_out = epoch.enrol(FEDERATION, replaying(), MEMBERS, None, enrolment_id)
    assert (opened, left_out) == (server(FEDERATION, copy / "enrolled")._current_epoch(), {})

    nonce = decode_request(message("hello")).nonce
    found = roster.identify(FEDERATION, replaying(), MEMBERS, opened.id, nonce)
    assert (tuple(found.addresses), found.needs_enrolment) == (MEMBERS, False)


def test_members_finish_the_enrolment_from_their_stores(copy):
    for member in MEMBERS:
        for stage in ("announce", "deal", "accept", "hello"):
            reply = client(copy, member, "enrolling").respond(message(stage), address=member)
            assert reply == message(stage, member)
    assert states(copy / "enrolling", "client") == states(copy / "enrolled", "client")


@pytest.mark.parametrize(
    ("stage", "size"), [("announce", ANNOUNCEMENT_SIZE), ("deal", dealing_size(3, 3))]
)
def test_a_member_with_no_store_answers_the_enrolment(copy, stage, size):
    reply = client(copy, "lab", "new").respond(message(stage))
    assert len(Topic(message(stage)).open(FEDERATION.by_id["lab"], reply, size)) == size
    assert len(reply) == len(message(stage, "lab"))


def test_recorded_and_new_messages_make_a_round_together(copy):
    for cipher in CIPHERS:
        opened = server(FEDERATION, copy / "enrolled", cipher).open_round(
            BASELINE, model=MODEL, clients=UPDATES
        )
        request = message(f"{cipher}-ciphertext")
        assert opened.requests == dict.fromkeys(UPDATES, request)
        new = {
            member: client(copy, member, "enrolled").respond(request, update=update, model=MODEL)
            for member, update in UPDATES.items()
        }

        def shares(requests, cipher=cipher):
            fresh = {m: client(copy, m, "enrolled").respond(requests[m]) for m in requests}
            return replaying(f"{cipher}-")(requests) | {"lab": fresh["lab"]}

        result = opened.finish(new | {"clinic": message(f"{cipher}-ciphertext", "clinic")}, shares)
        assert result.scores == pytest.approx(dict.fromkeys(UPDATES, 0.5), abs=0.01)
        assert result.update["weight"].ravel() == pytest.approx([2**0.5, 0, 0, -(2**0.5)], abs=0.01)
        assert result.update["bn.running_var"] == 0.125
    assert states(copy / "enrolled", "*") == states(copy / "after-two-rounds", "*")


def test_the_stored_counters_hold(copy):
    clinic = client(copy, "clinic", "after-two-rounds")
    with pytest.raises(InvalidMessage, match="round 2 is not after round 2"):
        clinic.respond(message("lattice-ciphertext"), update=UPDATES["clinic"], model=MODEL)
    with pytest.raises(InvalidMessage, match="answered another request for round 2"):
        clinic.respond(message("pairing-key-share"))
    assert server(FEDERATION, copy / "after-two-rounds").open_round(BASELINE).number == 3


def test_the_refusal_is_read():
    with pytest.raises(InvalidMessage, match=r"^abstained: no data today$"):
        Topic(message("pairing-ciphertext")).open(
            FEDERATION.by_id["lab"], message("refusal", "lab"), 0
        )


def test_a_message_of_another_version_is_refused(copy):
    def later(data):
        return data[:5] + b"\2" + data[6:]

    said = "a version 2 message, and this release speaks version 1"
    with pytest.raises(InvalidMessage, match=said):
        client(copy, "lab", "enrolled").respond(later(message("hello")))
    opened = server(FEDERATION, copy / "enrolled").open_round(BASELINE, model=MODEL)
    replies = {"clinic": later(message("pairing-ciphertext", "clinic"))}
    assert opened.finish(replies, pytest.fail).excluded["clinic"] == said


@pytest.mark.parametrize(
    ("kind", "pattern", "use"),
    [
        ("identity", "keys/lab/*", lambda copy: Identity.load(copy / "keys/lab")),
        ("server-state", "enrolled/server*", lambda copy: server(FEDERATION, copy / "enrolled")),
        (
            "client-state",
            "enrolled/client*",
            lambda copy: client(copy, "lab", "enrolled").respond(message("hello")),
        ),
    ],
)
def test_a_file_of_another_version_is_refused(copy, kind, pattern, use):
    for path in copy.glob(pattern):
        path.write_bytes(seal(kind, 2, unseal(kind, 1, path.read_bytes(), path)))
    with pytest.raises(StorageError, match=f"version 2 {kind} file, and this release reads vers"):
        use(copy)
