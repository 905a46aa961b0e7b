"""A caller's mistake is an InputError that names the argument, and it changes no state."""

import numpy as np
import pytest
from network import enrolled

from vfefl import Client, Federation, Identity, InputError, Member, Server, stage_of

KEY = "ab" * 32
ONES = np.ones(4)

MISTAKES = [
    ("member id", lambda n: Identity.generate("")),
    ("member id", lambda n: Identity.generate("../up")),
    ("member id", lambda n: Identity.generate("line\n")),
    ("member id", lambda n: Identity.generate("\N{CYRILLIC SMALL LETTER A}")),
    ("member id", lambda n: Identity(7, bytes(32))),
    ("secret must be 32 bytes", lambda n: Identity("a", b"short")),
    ("folder must be a path", lambda n: Identity.load(None)),
    ("folder must be a path", lambda n: Identity.generate("a").save("")),
    ("key of a", lambda n: Member("a", KEY.upper())),
    ("key of a", lambda n: Member("a", bytes(32))),
    ("name", lambda n: Federation.create(None, n.federation.members)),
    ("name", lambda n: Federation.create("two\nlines", n.federation.members)),
    ("members must be a list", lambda n: Federation.create("f", 5)),
    ("must be a Member, not Identity", lambda n: Federation.create("f", n.identities.values())),
    ("number of members", lambda n: Federation.create("f", n.federation.members[:2])),
    ("member id 'm0' is listed twice", lambda n: Federation.create("f", n.federation.members * 2)),
    ("key .* twice", lambda n: Federation.create("f", [Member(i, KEY) for i in "abc"])),
    ("holders must be a list", lambda n: create(n, holders="m0")),
    ("holder 'x' is not a member", lambda n: create(n, holders=[*n.ids[:3], "x"])),
    ("all of them are holders", lambda n: create(n, holders=n.ids[:3])),
    ("quorum .* from 3 to 4", lambda n: create(n, quorum=5)),
    ("crowd .* from 2 to 3", lambda n: create(n, crowd=4, clients_per_round=3)),
    ("clients_per_round", lambda n: create(n, clients_per_round=0)),
    ("path must be a path", lambda n: Federation.load(0)),
    ("path must be a path", lambda n: n.federation.save("a\0b")),
    ("federation must be a Federation", lambda n: Client("federation.json", n.identities["m0"])),
    ("identity must be an Identity", lambda n: Client(n.federation, "m0")),
    ("does not list 'm0' with this key", lambda n: Client(n.federation, Identity.generate("m0"))),
    ("store must be a path", lambda n: Client(n.federation, n.identities["m0"], "")),
    ("store must be a path", lambda n: Server(n.federation, 5)),
    ("workers", lambda n: Client(n.federation, n.identities["m0"], workers=0)),
    ("request must be bytes", lambda n: n.client("m0").respond("text")),
    ("request must be bytes", lambda n: n.client("m0").decline(None, "busy")),
    ("request must be bytes", lambda n: stage_of(8)),
    ("reason must be a string", lambda n: n.client("m0").decline(b"", OSError())),
    ("federation must be a Federation", lambda n: Server(None)),
    ("rule must be", lambda n: Server(n.federation, rule="mean")),
    ("cipher must be", lambda n: Server(n.federation, cipher="rsa")),
    ("server_owned must be a list", lambda n: Server(n.federation, server_owned=True)),
    ("exchange must be a function", lambda n: n.server.enrol(None)),
    ("exchange must be a function", lambda n: n.server.identify({}, [])),
    ("exchange must be a function", lambda n: n.server.aggregate([], baseline=ONES)),
    ("replies must be a mapping", lambda n: n.server.enrol(lambda requests: None)),
    ("a reply must be bytes", lambda n: n.server.enrol(lambda requests: {"m0": "text"})),
    ("members must be a list", lambda n: n.server.enrol(n.exchange(), "m0")),
    ("'x' is not in the federation file", lambda n: n.server.enrol(n.exchange(), ["x"])),
    ("each of addresses must be a str", lambda n: n.server.identify(n.exchange(), [1])),
    ("each of clients must be a str", lambda n: n.server.open_round(ONES, clients=[0])),
    ("baseline is required", lambda n: n.server.open_round(None)),
    ("not an array of real numbers", lambda n: n.server.open_round("model.pt")),
    ("not an array of real numbers", lambda n: n.server.open_round(ONES, model=object())),
]


def create(network, **options):
    return Federation.create("f", network.federation.members, **options)


@pytest.mark.parametrize(("cause", "mistake"), MISTAKES, ids=[cause for cause, _ in MISTAKES])
def test_a_mistake_is_named_and_changes_nothing(cause, mistake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    network = enrolled()
    before = [store.data for store in network.stores.values()]
    with pytest.raises(InputError, match=cause):
        mistake(network)
    assert [store.data for store in network.stores.values()] == before
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("members", "options", "quorum", "crowd"),
    [(3, {}, 3, 3), (10, {}, 7, 3), (32, {}, 22, 10), (32, {"clients_per_round": 12}, 22, 4)],
)
def test_default_thresholds(members, options, quorum, crowd):
    listed = (Member(f"m{i}", f"{i:064x}") for i in range(members))
    federation = Federation.create("f", listed, **options)
    assert (federation.quorum, federation.crowd) == (quorum, crowd)


def test_a_large_federation_names_its_holders_and_a_majority_of_them():
    members = [Member(f"m{i}", f"{i:064x}") for i in range(40)]
    ids = [member.id for member in members]
    with pytest.raises(InputError, match="name the holders"):
        Federation.create("f", members)
    with pytest.raises(InputError, match=r"number of holders .* to 32"):
        Federation.create("f", members, holders=ids)
    with pytest.raises(InputError, match=r"quorum .* from 6 to 10"):
        Federation.create("f", members, holders=ids[:10], quorum=5)
