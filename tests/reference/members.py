"""Real clients, with their identities and stores laid open so that a test can cheat for them."""

from reference import keys, wire
from reference.ciphertext import Encryption
from reference.groups import numbers_of
from reference.sizes import label_of
from vfefl import Client, Federation, Identity
from vfefl.protocol.store import MemoryStore


class Members:
    def __init__(self, count, **thresholds):
        self.identities = {f"m{i}": Identity.generate(f"m{i}") for i in range(count)}
        listed = [identity.member for identity in self.identities.values()]
        self.federation = Federation.create("tests", listed, **thresholds)
        self.digest = wire.federation_digest(self.federation)
        self.stores = {name: MemoryStore() for name in self.identities}

    def client(self, name, store=None):
        return Client(self.federation, self.identities[name], store or self.stores[name], workers=1)

    def sign(self, name, request, body, kind=wire.REPLY):
        return wire.reply(self.identities[name], request, body, kind)

    def _epoch_keys(self, name):
        return wire.client_state(self.stores[name].data)["epochs"][-1]

    def dealing(self, name, request, cheat):
        """The reference's reply to a deal request."""
        announced = {
            self.federation.holders.index(holder) + 1: keys.form_of(wire.body_of(reply))
            for holder, reply in wire.fields_of(request)[2]
        }
        dealing = keys.Dealing(wire.sha256(request), name, announced, self.federation.quorum, cheat)
        return self.sign(name, request, dealing.message)

    def encryption(self, name, request, update, /, **cheats):
        (secret,) = numbers_of(self._epoch_keys(name)["secret"], 32)
        return Encryption(wire.round_of(request), name, secret, update.tolist(), **cheats)

    def key_share(self, name, request, **cheats):
        _, epoch, number, task, weights = wire.fields_of(request)
        dealt = numbers_of(self._epoch_keys(name)["dealt"], 32)
        point = self.federation.holders.index(name) + 1
        body = keys.key_share(label_of(epoch, number, task), weights, name, point, dealt, **cheats)
        return self.sign(name, request, body)
