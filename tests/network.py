"""A server and its members over a transport that tests can disturb."""

import os
from contextlib import contextmanager
from functools import cache
from unittest import mock

import numpy as np

from vfefl import Client, Federation, Identity, InvalidMessage, Server, stage_of
from vfefl.ccdvfe import ciphertext
from vfefl.protocol.store import MemoryStore
from vfefl.storage import write_atomically
from vfefl.updates.tally import Baseline

THOROUGH = os.environ.get("VFEFL_THOROUGH") == "1"
SERVER = "server"


def unchanged(stage, member, data):
    return data


def dropping(stage, members):
    return lambda now, member, data: None if now == stage and member in members else data


def sample_updates(members, size=16, seed=0):
    """A baseline, and for each member an update of another length that agrees with it."""
    rng = np.random.default_rng(seed)
    baseline = rng.normal(size=size)
    spread = np.linalg.norm(baseline) / np.sqrt(size) / 2
    return baseline, {
        member: (baseline + spread * rng.normal(size=size)) * rng.uniform(0.1, 10)
        for member in members
    }


def expected_step(baseline, updates, weights):
    total = sum(w * updates[c] / np.linalg.norm(updates[c]) for c, w in weights.items())
    return total * np.linalg.norm(baseline) / np.linalg.norm(total)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


class Network:
    """Clients are built anew from their stores for each message, as after a restart."""

    def __init__(self, federation, identities, stores, **server_options):
        self.federation, self.identities, self.stores = federation, identities, stores
        self.ids = federation.ids
        self.requests, self.replies, self.refusals = {}, {}, {}
        self._options, self._vectors, self._speaking = server_options, {}, None
        self.restart_server()

    @classmethod
    def create(cls, count, **options):
        identities = {f"m{i}": Identity.generate(f"m{i}") for i in range(count)}
        federation = Federation.create("test", [i.member for i in identities.values()], **options)
        return cls(federation, identities, {name: MemoryStore() for name in [*identities, SERVER]})

    def copy(self, folder=None, **server_options):
        """The same state, in new stores in memory or under `folder`."""
        stores = {name: MemoryStore(store.data) for name, store in self.stores.items()}
        if folder is not None:
            for name, store in stores.items():
                role = SERVER if name == SERVER else "client"
                owner = store.data.partition(b"\n")[2][:8]
                write_atomically(folder / name / f"{role}-{owner.hex()}.state", store.data)
            stores = {name: folder / name for name in stores}
        return Network(self.federation, self.identities, stores, **server_options)

    def restart_server(self):
        self.server = Server(self.federation, self.stores[SERVER], workers=1, **self._options)

    def client(self, member):
        return Client(self.federation, self.identities[member], self.stores[member], workers=1)

    def exchange(self, updates=None, model=None, to_client=unchanged, to_server=unchanged):
        """The last requests, replies and refusals are kept by stage and member."""

        def carry(member, request):
            stage = stage_of(request)
            self.requests[stage, member], self._speaking = request, member
            if (delivered := to_client(stage, member, request)) is None:
                return None
            update = (updates or {}).get(member)
            try:
                reply = self.client(member).respond(
                    delivered, update=update, model=model, address=member
                )
            except InvalidMessage as error:
                self.refusals[stage, member] = str(error)
                return None
            self.replies[stage, member] = reply
            return to_server(stage, member, reply)

        return lambda requests: {member: carry(member, data) for member, data in requests.items()}

    @contextmanager
    def _watching(self):
        """Note each client's noisy integers and the server's sum, and change neither."""
        witness_rows, rescale, totals = ciphertext.witness_rows, Baseline.rescale, []

        def noting_vector(update, yardstick):
            rows, score = witness_rows(update, yardstick)
            self._vectors[self._speaking] = rows[: len(update)].astype(object)
            return rows, score

        def noting_total(baseline, total, weights):
            totals.append(total.copy())
            return rescale(baseline, total, weights)

        self._vectors.clear()
        with (
            mock.patch.object(ciphertext, "witness_rows", noting_vector),
            mock.patch.object(Baseline, "rescale", noting_total),
        ):
            yield totals

    def round(self, baseline, updates, model=None, **disturbances):
        """One round for the clients in `updates`. A released sum is checked to be exact."""
        exchange = self.exchange(updates, model, **disturbances)
        with self._watching() as totals:
            result = self.server.aggregate(
                exchange, baseline=baseline, model=model, clients=updates
            )
        if result.update is not None:
            (total,) = totals
            exact = sum(y * self._vectors[member] for member, y in result.weights.items())
            assert total.tolist() == exact.tolist()
            expected = expected_step(baseline, updates, result.weights)
            assert relative_error(result.update, expected) < 0.01
        return result


@cache
def first_enrolment(count, quorum):
    network = Network.create(count, quorum=quorum)
    assert network.server.enrol(network.exchange()) == {}
    return network


def enrolled(count=4, quorum=3, folder=None, **server_options):
    """Enrolment is the slow part, so a process does it once for each size and copies the state."""
    return first_enrolment(count, quorum).copy(folder, **server_options)
