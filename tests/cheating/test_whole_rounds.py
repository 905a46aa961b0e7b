"""Cheaters are excluded by name, and the rest of the round decrypts exactly."""

from functools import partial

import numpy as np
import pytest
from reference import cheats, keys, wire
from reference.members import Members
from reference.rounds import unit, vectors

from vfefl import Server, ccdvfe
from vfefl.ccdvfe import ciphertext
from vfefl.protocol.store import MemoryStore

NAMES = ["m0", "m1", "m2", "m3", "m4"]
BAD_DEALER = "m5"
PARAMETERS = {"pairing": 30, "lattice": 5000}


class Consortium(Members):
    """Five enrolled holders, a quorum of four, and a sixth member whose dealing was false."""

    def __init__(self):
        super().__init__(6, quorum=4, crowd=2)
        self.server_store = MemoryStore()
        self.left_out = self.server("pairing").enrol(self._enrolment_exchange)

    def server(self, cipher):
        return Server(self.federation, self.server_store, rule="paper", cipher=cipher, workers=1)

    def _enrolment_exchange(self, requests):
        return {name: self._enrolment_reply(name, request) for name, request in requests.items()}

    def _enrolment_reply(self, name, request):
        if name == BAD_DEALER and wire.stage_of(request) == "deal":
            return self.dealing(name, request, partial(keys.deal_off_polynomial, holder=2))
        return self.client(name).respond(request)


class Round:
    """Runs a round, and watches the integer vectors that go in and the sum that comes out.

    `ciphertexts` and `shares` map a name to the function that replies in that member's place.
    """

    def __init__(self, consortium, cipher, ciphertexts=(), shares=()):
        self.consortium = consortium
        self.baseline, updates = vectors(PARAMETERS[cipher], len(NAMES))
        self.updates = {name: (1 + i) ** 3 * updates[i] for i, name in enumerate(NAMES)}
        self._stand_ins = {"ciphertext": dict(ciphertexts), "key-share": dict(shares)}
        self.replies, self.vectors, self.total = {}, {}, None
        draw_rows, decrypt = ciphertext.witness_rows, ccdvfe.decrypt

        def watch_rows(update, yardstick):
            rows, score = draw_rows(update, yardstick)
            self.vectors[self._speaker] = rows[: len(update)].reshape(-1).astype(object)
            return rows, score

        def watch_sum(*arguments):
            self.total = decrypt(*arguments)
            return self.total

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(ciphertext, "witness_rows", watch_rows)
            patch.setattr(ccdvfe, "decrypt", watch_sum)
            server = consortium.server(cipher)
            self.result = server.aggregate(self._exchange, baseline=self.baseline)

    def _exchange(self, requests):
        for name, request in requests.items():
            self._speaker, stage = name, wire.stage_of(request)
            reply = self._stand_ins[stage].get(name, Round.honest)(self, name, request)
            self.replies[stage, name] = reply
        return {name: self.replies[stage, name] for name in requests}

    def honest(self, name, request):
        return self.consortium.client(name).respond(request, update=self.updates[name])

    def absent(self, name, request):
        return None

    def by_reference(self, name, request, **steps):
        encryption = self.consortium.encryption(name, request, self.updates[name], **steps)
        self.vectors[name] = np.array(encryption.v, dtype=object)
        return self.consortium.sign(name, request, encryption.message)

    def share_by_reference(self, name, request, **cheats):
        return self.consortium.key_share(name, request, **cheats)

    def assert_exact_sum_of(self, names):
        weights = self.result.weights
        assert self.result.reason is None
        assert list(weights) == names
        assert all(weights.values())
        expected = sum(weights[name] * self.vectors[name] for name in names)
        assert self.total.reshape(-1).tolist() == expected.tolist()


@pytest.fixture(scope="module")
def consortium():
    return Consortium()


@pytest.fixture(scope="module")
def honest_round(consortium):
    return Round(
        consortium, "pairing", {"m4": Round.by_reference}, {"m0": Round.share_by_reference}
    )


def cheaters(table, names):
    """Stand-ins for the first members, and the reasons for which they must be excluded."""
    chosen = dict(zip(NAMES, (table[name] for name in names), strict=False))
    return (
        {name: partial(Round.by_reference, **cheat.steps) for name, cheat in chosen.items()},
        {name: f"invalid proof: {cheat.reason}" for name, cheat in chosen.items()},
    )


def test_a_false_dealer_is_left_out_of_the_epoch(consortium):
    reason = "dealing: invalid proof: the shares are not on the committed polynomial"
    assert consortium.left_out == {BAD_DEALER: reason}
    assert consortium.server("pairing").enrolled == tuple(NAMES)


def test_the_package_and_the_reference_share_a_round(honest_round):
    assert honest_round.result.excluded == {}
    honest_round.assert_exact_sum_of(NAMES)


def test_the_step_is_within_one_percent_of_the_papers_formula(honest_round):
    baseline, updates = honest_round.baseline, honest_round.updates.values()
    expected = unit(sum(max(0, u @ baseline / (u @ u)) * u for u in updates))
    assert np.linalg.norm(honest_round.result.update - expected) < 0.01


@pytest.mark.parametrize(
    "names",
    [
        ["norm", "high score", "score plus p"],
        ["witness that wraps", "changed C", "changed E"],
        ["another secret", "table chosen after chi", "low score"],
    ],
    ids=", ".join,
)
def test_pairing_cheaters_are_excluded(consortium, names):
    stand_ins, reasons = cheaters(cheats.PAIRING, names)
    played = Round(consortium, "pairing", stand_ins)
    assert played.result.excluded == reasons
    played.assert_exact_sum_of(NAMES[3:])


def test_lattice_cheaters_are_excluded(consortium):
    stand_ins, reasons = cheaters(cheats.LATTICE, ["changed c", "zeta plus multiples of p"])
    played = Round(consortium, "lattice", stand_ins | {"m4": Round.by_reference})
    assert played.result.excluded == reasons
    played.assert_exact_sum_of(NAMES[2:])


def test_replayed_messages_are_excluded(consortium, honest_round):
    def resigned(reply, name, request):
        return consortium.sign(name, request, wire.body_of(reply))

    def earlier(name):
        return honest_round.replies["ciphertext", name]

    stand_ins = {
        "m2": lambda played, *to: resigned(played.replies["ciphertext", "m0"], *to),
        "m3": lambda played, *to: resigned(earlier("m3"), *to),
        "m4": lambda played, *to: earlier("m4"),
    }
    played = Round(consortium, "pairing", stand_ins)
    assert played.result.excluded == {
        "m2": "invalid proof: it was made for other values",
        "m3": "invalid proof: it was made for other values",
        "m4": "the reply is not signed by this member for this request",
    }
    played.assert_exact_sum_of(NAMES[:2])


def test_a_false_key_share_is_named_and_not_used(consortium):
    false_share = partial(Round.share_by_reference, secret_shift=1)
    played = Round(consortium, "pairing", {"m4": Round.absent}, {"m0": false_share})
    assert played.result.excluded == {
        "m0": "key share: invalid proof: the share is not from the dealt keys",
        "m4": "sent no update",
    }
    played.assert_exact_sum_of(NAMES[:4])


def test_a_round_short_of_its_quorum_decrypts_nothing(consortium):
    shares = {"m0": partial(Round.share_by_reference, share_shift=1), "m1": Round.absent}
    played = Round(consortium, "pairing", shares=shares)
    assert played.total is None
    assert played.result.update is None
    assert "quorum is 4" in played.result.reason
