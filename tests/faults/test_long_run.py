"""Rounds with random dropouts, cheaters and restarts: 200 with VFEFL_THOROUGH=1."""

import gc
import random
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import pytest
from hostile.reply_changes import body_of, flipped
from network import THOROUGH, enrolled, sample_updates

from vfefl import EnrolmentError, InvalidMessage
from vfefl.protocol.messages import Topic, decode_request

ROUNDS = 200 if THOROUGH else 8
STAGES = ("ciphertext", "key-share")
FAULTS = ["fine"] * 7 + ["request lost", "reply lost", "cheats"]


class ServerKilled(Exception):
    pass


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


class Weather:
    """Draws each round's faults, and notes all that members sent."""

    def __init__(self, network, rng):
        self._network, self._rng = network, rng
        self.answered = defaultdict(list)

    def draw(self):
        pairs = [(stage, member) for stage in STAGES for member in self._network.ids]
        self.faults = {pair: self._rng.choice(FAULTS) for pair in pairs}
        self._fatal = self._rng.choice(pairs) if self._rng.random() < 0.1 else None

    def members(self, stage, fault):
        return {m for m in self._network.ids if self.faults[stage, m] == fault}

    def to_client(self, stage, member, request):
        if (stage, member) == self._fatal:
            raise ServerKilled
        return None if self.faults[stage, member] == "request lost" else request

    def to_server(self, stage, member, reply):
        request, fault = self._network.requests[stage, member], self.faults[stage, member]
        self.answered[stage, member, decode_request(request).round].append(request)
        if fault == "cheats":
            body = flipped(body_of(reply), self._rng)
            return Topic(request).reply(self._network.identities[member], body)
        return None if fault == "reply lost" else reply


def ask_again(network, weather, rng, update):
    """An old round, asked of a member that answered it: to encrypt, or under other weights."""
    stage, member, number = rng.choice(list(weather.answered))
    request = weather.answered[stage, member, number][0]
    if stage == "key-share":
        request = request[:-7] + bytes([1] * 7)
    with pytest.raises(InvalidMessage, match=r"is not after round|answered another request"):
        network.client(member).respond(request, update=update)


def test_every_sum_is_exact_and_no_round_is_answered_twice(tmp_path, record_property):
    network, rng = enrolled(7, quorum=4, folder=tmp_path), random.Random(3)
    weather, outcomes, memory, numbers = Weather(network, rng), Counter(), [], []
    for index in range(ROUNDS):
        weather.draw()
        baseline, updates = sample_updates(network.ids, seed=index)
        if rng.random() < 0.3:
            network.restart_server()
        if index % 50 == 25:
            with suppress(EnrolmentError):
                network.server.enrol(
                    network.exchange(), network.ids[: 7 if index % 100 < 50 else 3]
                )
        try:
            result = network.round(
                baseline, updates, to_client=weather.to_client, to_server=weather.to_server
            )
        except ServerKilled:
            network.restart_server()
            outcomes["server killed"] += 1
            continue
        senders, holders = (weather.members(stage, "fine") for stage in STAGES)
        assert result.scores.keys() == senders
        assert (result.update is not None) == (len(senders) >= 3 and len(holders) >= 4)
        cheating_holders = weather.members("key-share", "cheats") if len(senders) >= 3 else set()
        assert result.excluded.keys() == (set(network.ids) - senders) | cheating_holders
        outcomes["skipped" if result.reason else "released"] += 1
        numbers.append(result.round)
        ask_again(network, weather, rng, baseline)
        if THOROUGH:
            memory.append(resident_bytes())

    assert numbers == sorted(set(numbers))
    assert {len(requests) for requests in weather.answered.values()} == {1}
    assert outcomes["released"] > ROUNDS // 2
    record_property("outcomes", dict(outcomes))
    if THOROUGH:
        assert len(outcomes) == 3
        settled = memory[50:]  # the first rounds fill the caches
        record_property("resident bytes", (settled[0], max(settled), settled[-1]))
        assert settled[-1] - settled[0] < 8 << 20
