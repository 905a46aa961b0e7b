"""Announcements, dealings and key shares."""

import secrets

from reference.groups import CURVE, FORMS, H, P, hash_to_g2, inner, times, total
from reference.transcript import Equation, Transcript
from vfefl.algebra.classgroup import CLASS_GROUP, F, generator


def form_of(data):
    return CLASS_GROUP.decode(bytes(data[:294]))


def announcement(context, holder, secret, *, key=None, nonce_offset=0):
    """The whole transcript. `key` replaces the true public key."""
    key = key or FORMS.combine([generator()], [secret])
    transcript = Transcript("announcement", context, holder)
    transcript.send_all("pk", FORMS, [key])
    transcript.sigma([Equation(FORMS, key, [0], [generator()])], [], [secret], nonce_offset)
    return transcript


def evaluate(polynomial, point):
    return sum(k * point**t for t, k in enumerate(polynomial)) % P


class Dealing:
    """`keys` are by holder number. `cheat` may change the values before any is sent or proven."""

    def __init__(self, context, dealer, keys, quorum, cheat=lambda dealing: None):
        self.polynomial = [secrets.randbelow(P) for _ in range(quorum - 1)]
        self.commitments = [times(H, k) for k in self.polynomial]
        self.values = {j: evaluate(self.polynomial, j) for j in keys}
        omega = secrets.randbits(1024)
        self.ephemeral = FORMS.combine([generator()], [omega])
        self.shares = {j: FORMS.combine([F, keys[j]], [self.values[j], omega]) for j in keys}
        cheat(self)

        transcript = Transcript("dealing", context, dealer)
        transcript.send_all("F", CURVE, self.commitments)
        transcript.send_all("eph", FORMS, [self.ephemeral])
        transcript.send_all("shares", FORMS, self.shares.values())
        knowledge = [Equation(CURVE, point, [t], [H]) for t, point in enumerate(self.commitments)]
        transcript.sigma(knowledge, self.polynomial)
        d = transcript.numbers("d", len(keys))
        at_holders = [inner(d, [j**t for j in keys]) for t in range(quorum - 1)]
        combined_key = FORMS.combine(list(keys.values()), d)
        combined_share = FORMS.combine(list(self.shares.values()), d)
        sharing = [
            Equation(FORMS, self.ephemeral, [1], [generator()]),
            Equation(CURVE, total(self.commitments, at_holders), [0], [H]),
            Equation(FORMS, combined_share, [0, 1], [F, combined_key]),
        ]
        transcript.sigma(sharing, [inner(d, self.values.values()) % P], [omega])
        self.message = transcript.sent


def shift_share(dealing, holder):
    """The holder will decrypt one more than its share."""
    dealing.shares[holder] = FORMS.combine([dealing.shares[holder], F], [1, 1])


def deal_off_polynomial(dealing, holder):
    shift_share(dealing, holder)
    dealing.values[holder] += 1


def forget_secret(dealing):
    dealing.polynomial[0] += 1


def key_share(label, weights, holder, number, dealt, *, secret_shift=0, share_shift=0):
    secret = inner(weights, dealt)
    commitment, secret = times(H, secret), secret + secret_shift
    base = hash_to_g2("round", label) + times(hash_to_g2("weights", label + weights), number)
    share = times(base, secret + share_shift)
    transcript = Transcript("key share", label + weights, holder)
    transcript.send_all("D", CURVE, [share])
    equations = [Equation(CURVE, share, [0], [base]), Equation(CURVE, commitment, [0], [H])]
    transcript.sigma(equations, [secret])
    return transcript.sent
