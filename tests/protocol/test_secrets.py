"""Secrets stay with the clients, and out of whatever gets printed."""

import gc
import pickle
from types import FunctionType, ModuleType

import numpy as np
import pytest
from network import SERVER, Network, enrolled, sample_updates
from rich.pretty import pretty_repr

from vfefl import InvalidMessage, VfeflError
from vfefl.protocol.store import MemoryStore
from vfefl.updates.encoding import Encoding


def secrets_of(network):
    found = set()
    for member in network.ids:
        ring = network.client(member)._record.read()
        values = [network.identities[member].secret]
        values += [keys.secret + keys.dealt for keys in ring.epochs]
        if ring.enrolling:
            values += [ring.enrolling.holder_secret, ring.enrolling.polynomial]
        found |= {value[at : at + 32] for value in values for at in range(0, len(value), 32)}
    return found


def reachable_bytes(root):
    """The content of every buffer and wide integer that `root` refers to."""
    seen, waiting, parts = {}, [root], []
    while waiting:
        value = waiting.pop()
        if id(value) in seen or isinstance(value, type | ModuleType | FunctionType):
            continue
        seen[id(value)] = value
        if isinstance(value, bytes | memoryview | np.ndarray):
            parts.append(value if isinstance(value, bytes) else value.tobytes())
        elif isinstance(value, int) and 0 < value < 2**256:
            parts.append(value.to_bytes(32, "little"))
        waiting += gc.get_referents(value)
    return b"".join(parts)


def test_the_server_and_the_wire_hold_no_secret_or_plaintext():
    network, secrets = Network.create(3), set()

    def noting_secrets(stage, member, reply):
        secrets.update(secrets_of(network))
        return reply

    baseline, updates = sample_updates(network.ids)
    exchange = network.exchange(updates, to_server=noting_secrets)
    network.server.enrol(exchange)
    opened = network.server.open_round(baseline)
    result = opened.finish(exchange(opened.requests), exchange)
    assert result.update is not None

    for update in updates.values():
        unit = update / np.linalg.norm(update)
        forms = [update, unit, update.astype("f4"), Encoding(16, "pairing").encode_update(unit)]
        secrets |= {form.tobytes()[:16] for form in forms}
    visible = reachable_bytes([network.server, opened, result, network.requests, network.replies])
    assert network.stores[SERVER].data in visible
    assert not [secret for secret in secrets if secret in visible]
    assert any(secret in reachable_bytes(network.client("m0")) for secret in secrets)


@pytest.mark.parametrize("show", [repr, str, pretty_repr])
def test_secrets_are_not_printed(show):
    network = enrolled()
    with pytest.raises(VfeflError):
        network.server.enrol(network.exchange(), ["m0"])
    client = network.client("m0")
    ring = client._record.read()
    holders = [network.identities["m0"], client, vars(client), network.stores["m0"]]
    text = " ".join(map(show, [*holders, ring, ring.enrolling, ring.epochs]))
    for secret in secrets_of(network):
        assert repr(secret)[2:14] not in text
        assert secret.hex()[:16] not in text


def test_errors_about_a_store_or_an_update_hold_none_of_it():
    network = enrolled()
    request = network.server.open_round({"w": np.ones(2)}).requests["m0"]
    for update in ([31337.0, np.nan], [31337.0] * 3, ["31337", "x"], [[31337.0], 1.0]):
        refusal = network.client("m0").respond(request, update={"w": update})
        assert b"tensor 'w'" in refusal
        assert b"31337" not in refusal

    network.stores["m0"] = MemoryStore(network.stores["m1"].data)
    with pytest.raises(VfeflError) as caught:
        network.client("m0").respond(request, update={"w": np.ones(2)})
    assert caught.value.args == ("the store in memory belongs to another member or federation",)
    assert not isinstance(caught.value, InvalidMessage)


def test_counters_in_memory_cannot_be_copied_by_pickling():
    with pytest.raises(TypeError, match="pickle"):
        pickle.dumps(enrolled().client("m0"))
