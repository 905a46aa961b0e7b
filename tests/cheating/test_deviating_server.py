"""Each check that a member makes, against a server that writes its own requests."""

import os
import secrets
from functools import cached_property, partial

import numpy as np
import pytest
from reference import keys, wire
from reference.groups import FORMS, little
from reference.members import Members
from reference.sizes import Sizes

from vfefl import InvalidMessage, Server
from vfefl.protocol.store import MemoryStore

HOLDERS = ["m0", "m1", "m2"]
HOLDER, COLLUDER, NON_HOLDER = "m0", "m2", "m3"
DEALERS = [*HOLDERS, NON_HOLDER]
NO_MODEL = wire.sha256(b"")
UPDATE = np.arange(20.0)


class Script:
    """A true enrolment, run as far as a test needs, with each member's state before each stage."""

    def __init__(self):
        # Only past 32 members can one of them be no holder.
        self.members = Members(33, holders=HOLDERS, crowd=3)
        self.enrolment, self._before = os.urandom(32), {}
        self.announce = self.request("announce", self.enrolment)

    def request(self, stage, *fields):
        return wire.request(stage, self.members.digest, *fields)

    def _run(self, names, request):
        for name in DEALERS:
            self._before[wire.stage_of(request), name] = self.members.stores[name].data
        return [(name, self.members.client(name).respond(request)) for name in names]

    @cached_property
    def announcements(self):
        return self._run(HOLDERS, self.announce)

    def deal(self, announcements=None):
        return self.request("deal", self.enrolment, announcements or self.announcements)

    @cached_property
    def dealings(self):
        return self._run(DEALERS, self.deal())

    def accept(self, dealings=None, announcements=None, enrolment=None):
        listed = announcements or self.announcements, dealings or self.dealings
        return self.request("accept", enrolment or self.enrolment, *listed, None)

    @cached_property
    def epoch(self):
        self._run([HOLDER, NON_HOLDER], self.accept())
        return wire.sha256(self.accept())

    def copy(self, name, before=None):
        """A copy of a member as it was before a stage, or as it is now, and the copy's store."""
        store = MemoryStore(self._before.get((before, name), self.members.stores[name].data))
        return self.members.client(name, store), store

    def colluders_announcement(self, **cheats):
        context, secret = wire.sha256(self.announce), secrets.randbits(1024)
        body = keys.announcement(context, COLLUDER, secret, **cheats).sent
        return [
            *self.announcements[:2],
            (COLLUDER, self.members.sign(COLLUDER, self.announce, body)),
        ]

    def ciphertext(self, number=1, *, cipher="pairing", count=20, w=None, **fields):
        w = little([1000] * Sizes(count, cipher).size if w is None else w, 4, signed=True)
        epoch, model = fields.get("epoch", self.epoch), fields.get("model", NO_MODEL)
        return self.request(
            "ciphertext", epoch, number, model, cipher, [{"update": [count]}, []], w
        )

    def key_share(self, weights=(100, 100, 100, 0), number=1, task=bytes(32), epoch=None):
        return self.request("key-share", epoch or self.epoch, number, task, bytes(weights))


@pytest.fixture(scope="module")
def script():
    return Script()


def must_not_train():
    pytest.fail("the request was accepted")


def assert_refuses(client, request, reason):
    with pytest.raises(InvalidMessage, match=reason):
        client.respond(request, update=must_not_train)


class TestEnvelope:
    @pytest.mark.parametrize(
        ("position", "byte", "reason"),
        [
            (0, ord("W"), "not a vfefl message"),
            (5, 2, "a version 2 message"),
            (6, 6, "not a request"),
            (7, 1, "not a request"),
            (8, 0x93, "malformed"),
        ],
    )
    def test_a_wrong_header_is_refused(self, script, position, byte, reason):
        request = bytearray(script.announce)
        request[position] = byte
        assert_refuses(script.copy(HOLDER, "announce")[0], bytes(request), reason)

    def test_a_second_encoding_of_a_request_is_refused(self, script):
        request = script.announce[:8] + b"\xdc\x00\x02" + script.announce[9:]
        assert wire.fields_of(request) == wire.fields_of(script.announce)
        assert_refuses(script.copy(HOLDER, "announce")[0], request, "non-canonical")

    def test_another_federation_is_refused(self, script):
        request = wire.request("announce", bytes(32), script.enrolment)
        assert_refuses(script.copy(HOLDER, "announce")[0], request, "another federation file")

    def test_only_holders_announce(self, script):
        assert_refuses(script.copy(NON_HOLDER, "announce")[0], script.announce, "not a holder")


class TestDeal:
    @pytest.mark.parametrize(
        ("picked", "reason"),
        [([0, 1, 1], "one per holder"), ([1, 0, 2], "file's order"), ([0, 1], "fewer")],
    )
    def test_the_announcements_must_be_a_quorum_in_order(self, script, picked, reason):
        request = script.deal([script.announcements[index] for index in picked])
        assert_refuses(script.copy(NON_HOLDER, "deal")[0], request, reason)

    def test_a_key_built_from_other_keys_is_refused(self, script):
        others = [keys.form_of(wire.body_of(reply)) for _, reply in script.announcements[:2]]
        request = script.deal(script.colluders_announcement(key=FORMS.combine(others, [2, -1])))
        assert_refuses(script.copy(NON_HOLDER, "deal")[0], request, "m2.*does not know its key")

    def test_the_server_cannot_announce_for_a_holder(self, script):
        *true, (_, made_up) = script.colluders_announcement()
        request = script.deal([*true, (COLLUDER, made_up[:-64] + script.announcements[2][1][-64:])])
        assert_refuses(script.copy(NON_HOLDER, "deal")[0], request, "m2.*not signed")

    def test_announcements_of_another_enrolment_are_refused(self, script):
        request = script.request("deal", os.urandom(32), script.announcements)
        assert_refuses(script.copy(NON_HOLDER, "deal")[0], request, "m0.*not signed")

    def test_a_secret_is_dealt_to_one_set_of_keys(self, script):
        dealing = script.dealings[-1][1]
        client, _ = script.copy(NON_HOLDER, "accept")
        assert_refuses(client, script.deal(script.colluders_announcement()), "other holders")
        assert client.respond(script.deal()) == dealing


class TestAccept:
    @pytest.mark.parametrize("name", [HOLDER, NON_HOLDER])
    @pytest.mark.parametrize(
        ("picked", "reason"),
        [
            ([0, 1, 1, 1, 3], "one per member"),
            ([1, 0, 2, 3], "file's order"),
            ([1, 2], "not listed"),
        ],
    )
    def test_the_dealings_must_be_distinct_and_include_ours(self, script, name, picked, reason):
        request = script.accept([script.dealings[index] for index in picked])
        assert_refuses(script.copy(name, "accept")[0], request, reason)

    def test_a_copy_of_a_dealing_under_another_name_is_refused(self, script):
        copied = script.members.sign(COLLUDER, script.deal(), wire.body_of(script.dealings[1][1]))
        request = script.accept([script.dealings[0], (COLLUDER, copied)])
        assert_refuses(script.copy(HOLDER, "accept")[0], request, "m2.*does not know its secret")

    def test_our_dealing_must_be_the_one_that_we_sent(self, script):
        request = script.accept([*script.dealings[:3], (NON_HOLDER, script.dealings[0][1])])
        assert_refuses(script.copy(NON_HOLDER, "accept")[0], request, "not listed")

    def test_the_announcements_must_be_those_dealt_to(self, script):
        request = script.accept(announcements=script.colluders_announcement())
        assert_refuses(script.copy(NON_HOLDER, "accept")[0], request, "announcements have changed")

    def test_another_enrolment_is_refused(self, script):
        request = script.accept(enrolment=os.urandom(32))
        assert_refuses(script.copy(HOLDER, "accept")[0], request, "no open enrolment")

    def test_an_unsigned_dealing_is_refused(self, script):
        unsigned = (COLLUDER, script.dealings[2][1][:-64] + bytes(64))
        request = script.accept([script.dealings[0], unsigned])
        assert_refuses(script.copy(HOLDER, "accept")[0], request, "m2.*not signed")

    @pytest.mark.parametrize(
        ("cheat", "reason"),
        [
            (keys.forget_secret, "does not know its secret"),
            (partial(keys.shift_share, holder=1), "not on its dealer's polynomial"),
        ],
        ids=["unknown secret", "false share"],
    )
    def test_a_holder_checks_dealings_itself_and_decrypts_once(self, script, cheat, reason):
        false = (COLLUDER, script.members.dealing(COLLUDER, script.deal(), cheat))
        request = script.accept([script.dealings[0], false])
        client, store = script.copy(HOLDER, "accept")
        holder_secret = wire.client_state(store.data)["enrolling"]["holder_secret"]
        assert_refuses(client, request, f"m2.*{reason}")
        assert holder_secret not in store.data
        assert_refuses(client, script.accept(), "no open enrolment")

    def test_a_secret_joins_one_epoch(self, script):
        epoch = script.epoch
        client, store = script.copy(HOLDER)
        assert_refuses(client, script.accept(script.dealings[:3]), "no open enrolment")
        state = wire.client_state(store.data)
        assert state["enrolling"] is None
        assert [keys["epoch"] for keys in state["epochs"]] == [epoch]

    def test_a_repeated_accept_resets_no_counter(self, script):
        first, second = script.key_share(), script.key_share([100, 100, 0, 100])
        client, _ = script.copy(HOLDER)
        client.respond(first)
        assert client.respond(script.accept()) == script.members.sign(HOLDER, script.accept(), b"")
        assert_refuses(client, second, "has answered another request")


class TestEncrypt:
    @pytest.mark.parametrize(
        ("fields", "reason"),
        [
            ({"cipher": "auto"}, "unknown cipher"),
            ({"count": 0, "w": []}, "empty, or too large"),
            ({"count": 1_000_001}, "empty, or too large"),
            ({"w": [1000] * 34}, "does not fit the layout"),
            ({"w": [0] * 32}, "zero or too long"),
            ({"w": [2049] * 32}, "zero or too long"),
            ({"w": [-(2**31)] * 32}, "zero or too long"),
            ({"model": bytes(32)}, "global model"),
            ({"epoch": bytes(32)}, "not enrolled"),
        ],
        ids=lambda value: str(value)[:24],
    )
    def test_a_false_request_is_refused_before_training(self, script, fields, reason):
        request = script.ciphertext(**fields)
        assert_refuses(script.copy(HOLDER)[0], request, reason)

    @pytest.mark.parametrize("number", [4, 5])
    def test_a_round_number_is_encrypted_once(self, script, number):
        request = script.ciphertext(5)
        client, _ = script.copy(HOLDER)
        client.respond(request, update=UPDATE)
        assert_refuses(client, script.ciphertext(number, w=[999] * 32), "not after round 5")

    def test_a_request_that_arrives_during_training_uses_up_the_round(self, script):
        request = script.ciphertext()
        client, _ = script.copy(HOLDER)

        def train():
            client.respond(request, update=-UPDATE)
            return UPDATE

        with pytest.raises(InvalidMessage, match="not after round 1"):
            client.respond(request, update=train)


class TestKeyShare:
    @pytest.mark.parametrize(
        ("weights", "reason"),
        [
            ([127, 0, 0, 0], "lopsided"),
            ([127, 127, 63, 63], "lopsided"),
            ([0, 0, 0, 0], "every weight is zero"),
            ([128, 128, 128, 128], "above 127"),
            ([100, 0, 0, 0, 100, 100], "one per dealing"),
            ([100, 100, 100], "one per dealing"),
        ],
        ids=str,
    )
    def test_false_weights_are_refused_and_cost_no_round(self, script, weights, reason):
        request = script.key_share(weights)
        client, _ = script.copy(HOLDER)
        assert_refuses(client, request, reason)
        assert wire.stage_of(client.respond(script.key_share([127, 127, 64, 63]))) == "key-share"

    @pytest.mark.parametrize(
        "change",
        [{"weights": [100, 100, 100, 1]}, {"task": bytes([1] * 32)}, {"number": 4}],
        ids=str,
    )
    def test_a_round_gets_one_answer(self, script, change):
        request = script.key_share(number=5)
        client, _ = script.copy(HOLDER)
        share = wire.body_of(client.respond(request))[:96]
        assert_refuses(client, script.key_share(**{"number": 5} | change), "another request")
        assert wire.body_of(client.respond(request))[:96] == share
        assert wire.body_of(script.members.key_share(HOLDER, request))[:96] == share

    def test_a_member_without_shares_refuses(self, script):
        request = script.key_share()
        assert_refuses(script.copy(NON_HOLDER)[0], request, "holds no shares")

    def test_another_epoch_is_refused(self, script):
        assert script.epoch != bytes(32)
        assert_refuses(script.copy(HOLDER)[0], script.key_share(epoch=bytes(32)), "not enrolled")

    def test_balanced_weights_that_are_too_thin_are_refused(self):
        members = Members(33, holders=HOLDERS, crowd=2)
        last = {}

        def exchange(requests):
            last.update(requests)
            return {name: members.client(name).respond(data) for name, data in requests.items()}

        Server(members.federation).enrol(exchange, members.federation.ids[:12])

        def request(weights):
            epoch = wire.sha256(last[HOLDER])
            return wire.request("key-share", members.digest, epoch, 1, bytes(32), bytes(weights))

        holder = members.client(HOLDER)
        assert_refuses(holder, request([121, *[11] * 11]), "too thin")
        assert wire.stage_of(holder.respond(request([120, *[12] * 10, 0]))) == "key-share"
