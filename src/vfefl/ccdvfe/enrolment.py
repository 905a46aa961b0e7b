"""KeyGen: each client shares its secret among the holders, encrypted in the class group."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from py_arkworks_bls12381 import G2Point

from vfefl.algebra.classgroup import (
    CLASS_GROUP,
    SECRET_BITS,
    F,
    Form,
    compose,
    decode_message,
    generator,
    power,
)
from vfefl.algebra.curve import FIELD, G2, random_scalars, times
from vfefl.algebra.exact import Bytes, split_bytes
from vfefl.proofs import sigma
from vfefl.proofs.claims import Claim
from vfefl.proofs.sigma import Equation, Relation
from vfefl.proofs.transcript import Prover, Transcript, Verifier

ANNOUNCEMENT_SIZE = CLASS_GROUP.size + sigma.proof_size([CLASS_GROUP], 0, 1)


def powers_of(holder: int, count: int) -> list[int]:
    """What a polynomial's coefficients are multiplied by at this holder's point."""
    return [holder**degree for degree in range(count)]


def _key_relation(key: Form) -> Relation:
    reason = "the holder does not know its key"
    return Relation([Equation(reason, CLASS_GROUP, key, [0], [generator()])], 0, 1)


def announce(context: bytes, holder: str) -> tuple[int, bytes]:
    """A holder's secret key for one enrolment, and its announcement."""
    secret = secrets.randbits(SECRET_BITS)
    key = power(generator(), secret)
    prover = Prover("announcement", context, holder)
    prover.send_all("pk", CLASS_GROUP, [key])
    sigma.prove(prover, _key_relation(key), [secret])
    return secret, prover.finish()


def verify_announcement(context: bytes, holder: str, message: Bytes) -> Form:
    verifier = Verifier("announcement", context, holder, message)
    key: Form = verifier.receive_all("pk", CLASS_GROUP, 1)[0]
    sigma.verify(verifier, _key_relation(key))
    verifier.finish()
    return key


def dealing_size(quorum: int, holders: int) -> int:
    knowledge = sigma.proof_size([G2] * (quorum - 1), quorum - 1)
    sharing = sigma.proof_size([CLASS_GROUP, G2, CLASS_GROUP], 1, 1)
    return (quorum - 1) * G2.size + (1 + holders) * CLASS_GROUP.size + knowledge + sharing


def _knowledge(commitments: Sequence[G2Point]) -> Relation:
    equations = [
        Equation("the dealer does not know its secret", G2, commitment, [degree], [G2.generator])
        for degree, commitment in enumerate(commitments)
    ]
    return Relation(equations, len(commitments))


def _sharing(
    transcript: Transcript,
    keys: Mapping[int, Form],
    commitments: Sequence[G2Point],
    ephemeral: Form,
    shares: Sequence[Form],
) -> tuple[Relation, list[int]]:
    """The relation in (m, omega), and the multipliers that take the coefficients to m."""
    d = transcript.challenges("d", len(keys))
    multipliers = [
        FIELD.combine(d, [holder**degree for holder in keys]) for degree in range(len(commitments))
    ]
    equations = [
        Equation("the ephemeral key is malformed", CLASS_GROUP, ephemeral, [1], [generator()]),
        Equation(
            "the shares are not on the committed polynomial",
            G2,
            G2.combine(commitments, multipliers),
            [0],
            [G2.generator],
        ),
        Equation(
            "the shares are not encrypted to the holders",
            CLASS_GROUP,
            CLASS_GROUP.combine(shares, d),
            [0, 1],
            [F, CLASS_GROUP.combine(list(keys.values()), d)],
        ),
    ]
    return Relation(equations, 1, 1), multipliers


def evaluate(polynomial: Sequence[int], holder: int) -> int:
    return FIELD.combine(polynomial, powers_of(holder, len(polynomial)))


def keygen(
    context: bytes, dealer: str, keys: Mapping[int, Form], quorum: int
) -> tuple[list[int], bytes]:
    """A client's secret polynomial and its dealing. `keys` are verified, by holder number."""
    polynomial, omega = random_scalars(quorum - 1), secrets.randbits(SECRET_BITS)
    commitments = [times(G2.generator, coefficient) for coefficient in polynomial]
    ephemeral = power(generator(), omega)
    shares = [
        CLASS_GROUP.combine([F, key], [evaluate(polynomial, holder), omega])
        for holder, key in keys.items()
    ]
    prover = Prover("dealing", context, dealer)
    prover.send_all("F", G2, commitments)
    prover.send_all("eph", CLASS_GROUP, [ephemeral])
    prover.send_all("shares", CLASS_GROUP, shares)
    sigma.prove(prover, _knowledge(commitments), polynomial)
    relation, multipliers = _sharing(prover, keys, commitments, ephemeral, shares)
    sigma.prove(prover, relation, [FIELD.combine(polynomial, multipliers), omega])
    return polynomial, prover.finish()


@dataclass(frozen=True)
class Dealing:
    """A dealing, read as far as its proof of knowledge. Its methods return the open claims."""

    commitments: list[G2Point]
    _ephemeral: Form
    _shares: list[bytes]
    _knowledge: list[Claim]
    _verifier: Verifier

    @classmethod
    def read(
        cls, context: bytes, dealer: str, message: Bytes, quorum: int, holders: int
    ) -> Dealing:
        verifier = Verifier("dealing", context, dealer, message)
        commitments = verifier.receive_all("F", G2, quorum - 1)
        (ephemeral,) = verifier.receive_all("eph", CLASS_GROUP, 1)
        shares = verifier.receive("shares", holders * CLASS_GROUP.size)
        claims = sigma.verify(verifier, _knowledge(commitments))
        return cls(commitments, ephemeral, split_bytes(shares, CLASS_GROUP.size), claims, verifier)

    def verify_sharing(self, keys: Mapping[int, Form]) -> list[Claim]:
        """The server's check, which covers every holder's share."""
        shares = list(map(CLASS_GROUP.decode, self._shares))
        relation, _ = _sharing(self._verifier, keys, self.commitments, self._ephemeral, shares)
        claims = sigma.verify(self._verifier, relation)
        self._verifier.finish()
        return self._knowledge + claims

    def open_share(self, place: int, holder: int, secret: int) -> tuple[int, list[Claim]]:
        """A holder's own share. `place` is its index among the announcements."""
        encrypted = CLASS_GROUP.decode(self._shares[place])
        share = decode_message(compose(encrypted, power(self._ephemeral, -secret)))
        claim = Claim(
            "a share is not on its dealer's polynomial",
            G2,
            [G2.generator, *self.commitments],
            [-share, *powers_of(holder, len(self.commitments))],
        )
        return share, [*self._knowledge, claim]
