"""Records the fixtures of a format version, with throwaway keys: `python tests/formats/record.py`.

Once a version is released its fixtures must stay as they are, so an existing folder is an error.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from vfefl import Client, Federation, Identity, Server, stage_of

FOLDER = Path(__file__).with_name("v1")
MEMBERS = ("clinic", "hospital", "lab")
CIPHERS = ("pairing", "lattice")


def tensors(weight, variance):
    return {"weight": np.array(weight, dtype="f4"), "bn.running_var": np.array([variance], "f4")}


# Powers of two, so that the requests are the same bytes on every platform.
MODEL = tensors([[0.5, 0.25], [-1, 2]], 1)
BASELINE = tensors([[1, 1], [1, -1]], 0.125)
UPDATES = {"clinic": tensors([[2, 0], [0, 0]], 9), "hospital": tensors([[0, 0], [0, -8]], 9)}


def server(federation, store, cipher="auto"):
    # Equal weights keep the key-share request the same whatever the noise.
    return Server(federation, store, rule=np.ones_like, cipher=cipher, workers=1)


def record(live):
    identities = {member: Identity.generate(member) for member in MEMBERS}
    federation = Federation.create("Étude 1", [i.member for i in identities.values()], crowd=2)
    FOLDER.mkdir()
    (FOLDER / "messages").mkdir()
    federation.save(FOLDER / "federation.json")
    (FOLDER / "fingerprint.txt").write_text(federation.fingerprint + "\n")
    for member, identity in identities.items():
        identity.save(FOLDER / "keys" / member)

    def keep_states(moment):
        shutil.copytree(live, FOLDER / moment, ignore=shutil.ignore_patterns("*.lock"))

    def exchange_named(prefix):
        def exchange(requests):
            request, replies = requests["clinic"], {}
            name = prefix + stage_of(request)
            (FOLDER / "messages" / f"{name}.request").write_bytes(request)
            if name == "accept":
                keep_states("enrolling")
            for member in requests:
                client = Client(federation, identities[member], live)
                replies[member] = client.respond(
                    request, update=UPDATES.get(member), model=MODEL, address=member
                )
                # One ciphertext is enough, and a lattice one is large.
                if member == "clinic" or not name.endswith("ciphertext"):
                    (FOLDER / "messages" / f"{name}.{member}").write_bytes(replies[member])
            return replies

        return exchange

    server(federation, live).enrol(exchange_named(""))
    server(federation, live).identify(exchange_named(""), MEMBERS)
    keep_states("enrolled")
    for cipher in CIPHERS:
        server(federation, live, cipher).aggregate(
            exchange_named(f"{cipher}-"), baseline=BASELINE, model=MODEL, clients=UPDATES
        )
    keep_states("after-two-rounds")
    request = (FOLDER / "messages" / "pairing-ciphertext.request").read_bytes()
    refusal = Client(federation, identities["lab"]).decline(request, "no data today")
    (FOLDER / "messages" / "refusal.lab").write_bytes(refusal)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(Path(folder))
