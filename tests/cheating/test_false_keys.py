"""Each check of announcements, dealings and key shares, against a prover that passes the others."""

import secrets
from functools import partial

import pytest
from gmpy2 import mpz
from reference import keys
from reference.groups import FORMS, H, P, times
from reference.sizes import label_of

from vfefl import InvalidMessage, ccdvfe
from vfefl.algebra.classgroup import SECOND_PRIME, compose, generator, power
from vfefl.ccdvfe import enrolment
from vfefl.ccdvfe.keyshare import SHARE_SIZE, weighted_commitments
from vfefl.proofs.claims import settle

CONTEXT, QUORUM = bytes(range(32)), 3
# The numbers have a gap, as when a holder did not announce.
SECRETS = {number: secrets.randbits(1024) for number in (1, 2, 4)}


@pytest.fixture(scope="module")
def holder_keys():
    return {number: power(generator(), secret) for number, secret in SECRETS.items()}


@pytest.fixture(scope="module")
def dealing(holder_keys):
    return keys.Dealing(CONTEXT, "dealer", holder_keys, QUORUM)


def refused(reason):
    return pytest.raises(InvalidMessage, match=f"^{reason}$")


def verify_announcement(message):
    return enrolment.verify_announcement(CONTEXT, "holder", message)


def read(message):
    return enrolment.Dealing.read(CONTEXT, "dealer", message, QUORUM, len(SECRETS))


def test_a_true_announcement_is_accepted_without_extra_bytes(holder_keys):
    message = keys.announcement(CONTEXT, "holder", SECRETS[1]).sent
    assert len(message) == enrolment.ANNOUNCEMENT_SIZE
    assert verify_announcement(message) == holder_keys[1]
    with refused("the proof has extra bytes"):
        verify_announcement(message + b"\0")


def test_a_key_built_from_other_keys_is_refused(holder_keys):
    rogue = FORMS.combine([holder_keys[1], holder_keys[2]], [2, -1])
    with refused("the holder does not know its key"):
        verify_announcement(keys.announcement(CONTEXT, "holder", SECRETS[4], key=rogue).sent)


def test_a_response_past_its_range_is_refused():
    message = keys.announcement(CONTEXT, "holder", SECRETS[1], nonce_offset=2**1233).sent
    with refused("a response is too large"):
        verify_announcement(message)


def test_a_key_with_a_component_of_order_two_is_refused(holder_keys):
    cube = mpz(P) ** 3
    key = compose(holder_keys[1], (cube, cube, (cube + SECOND_PRIME) // 4))
    attempts = iter(lambda: keys.announcement(CONTEXT, "holder", SECRETS[1], key=key), None)
    # An even challenge hides the component from the proof.
    message = next(attempt.sent for attempt in attempts if attempt.challenge % 2 == 0)
    with refused("a form is not a square"):
        verify_announcement(message)


def test_a_true_dealing_verifies_and_opens(holder_keys, dealing):
    assert len(dealing.message) == enrolment.dealing_size(QUORUM, len(SECRETS))
    settle(read(dealing.message).verify_sharing(holder_keys))
    for place, (number, secret) in enumerate(SECRETS.items()):
        share, claims = read(dealing.message).open_share(place, number, secret)
        settle(claims)
        assert share == keys.evaluate(dealing.polynomial, number)


def test_a_dealing_with_extra_bytes_is_refused(holder_keys, dealing):
    with refused("the proof has extra bytes"):
        read(dealing.message + b"\0").verify_sharing(holder_keys)


def change_ephemeral_key(dealing):
    dealing.ephemeral = compose(dealing.ephemeral, generator())


@pytest.mark.parametrize(
    ("cheat", "reason"),
    [
        (keys.forget_secret, "the dealer does not know its secret"),
        (change_ephemeral_key, "the ephemeral key is malformed"),
        (partial(keys.shift_share, holder=4), "the shares are not encrypted to the holders"),
        (
            partial(keys.deal_off_polynomial, holder=4),
            "the shares are not on the committed polynomial",
        ),
    ],
    ids=["unknown secret", "ephemeral key", "encryption", "polynomial"],
)
def test_a_false_dealing_fails_one_check(holder_keys, cheat, reason):
    message = keys.Dealing(CONTEXT, "dealer", holder_keys, QUORUM, cheat).message
    with refused(reason):
        settle(read(message).verify_sharing(holder_keys))


def test_a_share_for_another_key_does_not_decrypt(dealing):
    with refused("a share does not decrypt"):
        read(dealing.message).open_share(0, 1, SECRETS[2])


class TestKeyShare:
    weights, number = bytes([127, 0, 90]), 2
    polynomials = tuple([secrets.randbelow(P) for _ in range(QUORUM - 1)] for _ in weights)

    def share(self, weights=weights, round_number=1, holder="holder", **cheats):
        dealt = [keys.evaluate(polynomial, self.number) for polynomial in self.polynomials]
        label = label_of(CONTEXT, round_number, CONTEXT)
        return keys.key_share(label, weights, holder, self.number, dealt, **cheats)

    def verify(self, message):
        dealings = [[times(H, k) for k in polynomial] for polynomial in self.polynomials]
        commitments = weighted_commitments(dealings, self.weights)
        parameters = ccdvfe.setup(CONTEXT, 1, CONTEXT)
        share, claims = ccdvfe.verify_dk(
            parameters, self.weights, "holder", self.number, commitments, message
        )
        settle(claims)
        return share

    def test_a_true_share_is_accepted(self):
        message = self.share()
        assert len(message) == SHARE_SIZE
        assert self.verify(message).to_compressed_bytes() == message[:96]

    @pytest.mark.parametrize(
        ("cheat", "reason"),
        [
            ({"share_shift": 1}, "the share is malformed"),
            ({"secret_shift": 1}, "the share is not from the dealt keys"),
            ({"weights": bytes([127, 1, 90])}, "the share is malformed"),
            ({"round_number": 2}, "the share is malformed"),
            ({"holder": "another"}, "the share is malformed"),
        ],
        ids=["share", "secret", "weights", "round", "holder"],
    )
    def test_a_false_share_is_refused(self, cheat, reason):
        with refused(reason):
            self.verify(self.share(**cheat))

    def test_extra_bytes_are_refused(self):
        with refused("the proof has extra bytes"):
            self.verify(self.share() + b"\0")
