"""Honest messages of every type, with the state that each role had when they arrived."""

from functools import cache

from hostile.fields import noting_fields
from hostile.reply_changes import Scene, body_of
from network import SERVER, Network, enrolled, first_enrolment, sample_updates

from vfefl import EnrolmentError
from vfefl.protocol import epoch, roster
from vfefl.protocol.messages import decode_request
from vfefl.protocol.store import MemoryStore


class Recording:
    """Four members who greet, enrol and run a round, all for the second time."""

    def __init__(self, cipher):
        self.network = network = enrolled(cipher=cipher)
        self.baseline, self.updates = sample_updates(network.ids)
        self._cipher, self._states = cipher, {}
        exchange = network.exchange(self.updates, to_client=self._noting_state)
        self._round_without_decryption(exchange)
        network.server.identify(exchange, network.ids)
        self.earlier = first_enrolment(4, 3).replies | network.replies
        with noting_fields() as self._fields:
            network.server.identify(exchange, network.ids)
            if cipher == "pairing":  # enrolment is the same under both
                network.server.enrol(exchange)
            self._states[SERVER] = network.stores[SERVER].data
            self._round_without_decryption(exchange)

    def _round_without_decryption(self, exchange):
        opened = self.network.server.open_round(self.baseline)
        opened.finish(exchange(opened.requests), lambda asked: {"m0": exchange(asked)["m0"]})

    def _noting_state(self, stage, member, request):
        self._states[stage, member] = self.network.stores[member].data
        return request

    def fields(self, stage):
        return self._fields.get(len(body_of(self.network.replies[stage, "m0"])), [])

    def scene(self, stage, member, rng):
        network, other = self.network, "m1" if member == "m0" else "m0"
        return Scene(
            network.requests[stage, member],
            network.replies[stage, member],
            network.identities[member],
            network.replies[stage, other],
            self.earlier[stage, member],
            rng,
        )

    def _rewound(self, name, state):
        network = self.network
        stores = {SERVER: MemoryStore(), name: MemoryStore(state)}
        return Network(network.federation, network.identities, stores, cipher=self._cipher)

    def client_before(self, stage, member):
        return self._rewound(member, self._states[stage, member]).client(member)

    def accepted(self, stage, replies):
        """Run the server again with these replies at `stage`, and count those that it takes."""
        network = self.network
        asked = decode_request(network.requests[stage, "m0"])

        def exchange(requests):
            now = decode_request(next(iter(requests.values()))).stage
            return replies if now == stage else {m: network.replies[now, m] for m in requests}

        if stage == "hello":
            found = roster.identify(network.federation, exchange, network.ids, None, asked.nonce)
            return len(found.addresses)
        if stage in ("announce", "deal", "accept"):
            previous = decode_request(network.requests["accept", "m0"]).previous
            try:
                epoch.enrol(network.federation, exchange, network.ids, previous, asked.enrolment)
            except EnrolmentError as error:
                return int(str(error).split()[0])
            return len(replies)
        server = self._rewound(SERVER, self._states[SERVER]).server
        result = server.aggregate(exchange, baseline=self.baseline)
        if stage == "ciphertext":
            return len(result.scores)
        return int(result.reason.split()[0]) if result.reason else len(replies)


recording = cache(Recording)
