import msgspec
from network import Network, enrolled

from vfefl import Client, Federation, Identity
from vfefl.protocol.store import MemoryStore


def identify(network, clients, relayed=None):
    """`clients` are by address. `relayed` gives the address that a client believes it has."""

    def exchange(requests):
        return {
            address: clients[address].respond(data, address=(relayed or {}).get(address, address))
            for address, data in requests.items()
            if clients[address]
        }

    return network.server.identify(exchange, clients)


def test_members_are_found_at_their_addresses():
    network = enrolled()
    roster = identify(network, {"here": network.client("m1"), "there": network.client("m0")})
    assert roster.addresses == {"m1": "here", "m0": "there"}
    assert (roster.rejected, roster.needs_enrolment) == ({}, False)


def test_enrolment_is_needed_at_first_and_after_a_lost_store():
    assert identify(Network.create(3), {}).needs_enrolment
    network = enrolled()
    network.stores["m2"] = MemoryStore()
    assert identify(network, {"a": network.client("m2")}).needs_enrolment


def test_others_are_rejected_with_the_reason():
    network = enrolled()

    def outsider(name):
        identities = [Identity.generate(member) for member in (name, "x", "y")]
        return Client(Federation.create("other", [i.member for i in identities]), identities[0])

    laxer = msgspec.structs.replace(network.federation, crowd=2)
    clients = {
        "silent": None,
        "stranger": outsider("eve"),
        "impostor": outsider("m0"),
        "relay": network.client("m1"),
        "laxer": Client(laxer, network.identities["m2"]),
        "first": network.client("m3"),
        "second": network.client("m3"),
    }
    roster = identify(network, clients, relayed={"relay": "elsewhere"})
    assert roster.addresses == {"m3": "first"}
    assert roster.rejected == {
        "silent": "no reply",
        "stranger": "'eve' is not in the federation file",
        "impostor": "claims to be 'm0', but "
        "the reply is not signed by this member for this request",
        "relay": "relays the greeting of 'm1' from another address",
        "laxer": "'m2' has another federation file",
        "second": "'m3' is already at another address",
    }


def test_an_old_greeting_is_not_accepted_again():
    network = enrolled()
    assert network.server.identify(network.exchange(), ["m0"]).addresses == {"m0": "m0"}
    replayed = network.server.identify(lambda _: {"m0": network.replies["hello", "m0"]}, ["m0"])
    assert "not signed by this member for this request" in replayed.rejected["m0"]
