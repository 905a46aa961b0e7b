"""Changed messages inside whole rounds and enrolments, which the others must complete."""

import random
from itertools import cycle

import pytest
from hostile.fields import noting_fields
from hostile.recording import recording
from hostile.reply_changes import Scene, body_of, reply_changes
from hostile.request_changes import request_changes
from network import THOROUGH, enrolled, first_enrolment, sample_updates

from vfefl.protocol.store import MemoryStore


class Meddler:
    """Changes one message of each victim, taking each stage's changes in a shuffled cycle."""

    def __init__(self, network, fields, earlier, rng):
        self._network, self._earlier, self._rng = network, earlier, rng
        self._cycles, self._fields = {}, fields
        self.victims, self.done, self._pending, self._states = {}, {}, {}, {}

    def _next_change(self, stage, request):
        if stage not in self._cycles:
            changes = [("reply", *item) for item in reply_changes(self._fields[stage]).items()]
            changes += [("request", *item) for item in request_changes(request).items()]
            self._cycles[stage] = cycle(self._rng.sample(changes, len(changes)))
        return next(self._cycles[stage])

    def to_client(self, stage, member, request):
        while self.victims.get(member) == stage:
            direction, name, change = self._next_change(stage, request)
            if direction == "reply":
                self._pending[member] = name, change
                break
            if (changed := change(request, self._rng)) != request:
                self.done[member] = f"{stage} request: {name}"
                self._states[member] = self._network.stores[member].data
                return changed
        return request

    def to_server(self, stage, member, reply):
        if member not in self._pending:
            return reply
        network, (name, change) = self._network, self._pending.pop(member)
        other = next(m for m in network.ids if m != member)
        scene = Scene(
            network.requests[stage, member],
            reply,
            network.identities[member],
            network.replies.get((stage, other), self._earlier[stage, other]),
            self._earlier[stage, member],
            self._rng,
        )
        if (changed := change(scene)) == reply:
            name, changed = "truncated", reply[:-1]
        self.done[member] = f"{stage} reply: {name}"
        return changed

    def choose(self, stages):
        victims = self._rng.sample(self._network.ids, len(stages))
        self.victims, self.done = dict(zip(victims, stages, strict=True)), {}
        # A request with a far later round number rightly stops its client until the next
        # enrolment. Undoing it is cheaper, and its reply has reached nobody who could use it.
        while self._states:
            member, state = self._states.popitem()
            self._network.stores[member] = MemoryStore(state)
        return {"to_client": self.to_client, "to_server": self.to_server}

    def at(self, stage):
        return {member for member, chosen in self.victims.items() if chosen == stage}


@pytest.mark.parametrize(
    ("cipher", "rounds"), [("pairing", 340), ("lattice", 10)] if THOROUGH else [("pairing", 6)]
)
def test_rounds_complete_on_the_unchanged_messages(cipher, rounds, record_property):
    network, stages = enrolled(7, quorum=4, cipher=cipher), ["ciphertext", "key-share"]
    with noting_fields() as by_length:
        network.round(*sample_updates(network.ids))
    fields = {stage: by_length[len(body_of(network.replies[stage, "m0"]))] for stage in stages}
    meddler, changed = Meddler(network, fields, dict(network.replies), random.Random(cipher)), 0
    for number in range(rounds):
        network.refusals.clear()
        baseline, updates = sample_updates(network.ids, seed=number)
        result = network.round(baseline, updates, **meddler.choose(3 * stages))

        assert result.update is not None, meddler.done
        assert result.weights.keys() == set(network.ids) - meddler.at("ciphertext"), meddler.done
        silent = {member for stage, member in network.refusals if stage == "key-share"}
        assert result.excluded.keys() == meddler.victims.keys() - silent, meddler.done
        assert silent <= meddler.at("key-share")
        changed += len(meddler.done)
    assert changed == 6 * rounds
    record_property("changed messages", changed)


def test_enrolments_complete_on_the_unchanged_messages(record_property):
    count, quorum, runs = (7, 4, 6) if THOROUGH else (4, 3, 1)
    first = first_enrolment(count, quorum)
    network = first.copy()
    if THOROUGH:
        with noting_fields() as by_length:
            network.server.enrol(network.exchange())
        fields = {
            stage: by_length.get(len(body_of(first.replies[stage, "m0"])), [])
            for stage in ("announce", "deal", "accept")
        }
    else:
        fields = {"deal": recording("pairing").fields("deal")}
    stages = list(fields)
    meddler = Meddler(network, fields, first.replies, random.Random(0))
    for _ in range(runs):
        left_out = network.server.enrol(network.exchange(**meddler.choose(stages)))
        assert left_out.keys() == meddler.done.keys() == meddler.victims.keys(), meddler.done
        assert set(network.server.enrolled) == set(network.ids) - meddler.at("deal")

        honest = [member for member in network.ids if member not in left_out]
        result = network.round(*sample_updates(honest))
        assert (result.reason, list(result.weights)) == (None, honest)
        assert result.excluded.keys() <= left_out.keys()
    record_property("changed messages", runs * len(stages))
