"""One sigma protocol for every set of linear equations in secret values."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vfefl.algebra.classgroup import NONCE_BITS, RESPONSE_BITS
from vfefl.algebra.curve import FIELD, Curve, random_scalars
from vfefl.algebra.exact import bytes_of, integers_of
from vfefl.errors import require
from vfefl.proofs.claims import Claim
from vfefl.proofs.transcript import Group, Prover, Transcript, Verifier, encode_all

EXPONENT_SIZE = -(-RESPONSE_BITS // 8)


@dataclass(frozen=True)
class Equation:
    """`image` is the sum of `witness[position] * base`. `reason` says what its failure means."""

    reason: str
    group: Group
    image: Any
    positions: Sequence[int]
    bases: Sequence[Any]

    def picked(self, values: Sequence[int]) -> list[int]:
        return [values[position] for position in self.positions]


@dataclass(frozen=True)
class Relation:
    """The witness is `scalars` numbers mod p, then `exponents` integers for the class group."""

    equations: Sequence[Equation]
    scalars: int
    exponents: int = 0


def proof_size(groups: Sequence[Group], scalars: int, exponents: int = 0) -> int:
    """For one equation in each of `groups`."""
    return sum(group.size for group in groups) + scalars * FIELD.size + exponents * EXPONENT_SIZE


def _absorb_statement(transcript: Transcript, relation: Relation) -> None:
    transcript.absorb("witness size", bytes_of([relation.scalars, relation.exponents], 4))
    for equation in relation.equations:
        transcript.absorb("positions", np.array(equation.positions, dtype="<u4").tobytes())
        transcript.absorb("bases", encode_all(equation.group, equation.bases))
        transcript.absorb("image", equation.group.encode(equation.image))


def prove(prover: Prover, relation: Relation, witness: Sequence[int]) -> None:
    _absorb_statement(prover, relation)
    nonces = random_scalars(relation.scalars)
    nonces += [secrets.randbits(NONCE_BITS) for _ in range(relation.exponents)]
    for equation in relation.equations:
        commitment = equation.group.combine(equation.bases, equation.picked(nonces))
        prover.send_all("commitment", equation.group, [commitment])
    (challenge,) = prover.challenges("sigma", 1)
    responses = [nonce + challenge * value for nonce, value in zip(nonces, witness, strict=True)]
    prover.send_all("scalars", FIELD, responses[: relation.scalars])
    prover.send("exponents", bytes_of(responses[relation.scalars :], EXPONENT_SIZE))


def verify(verifier: Verifier, relation: Relation) -> list[Claim]:
    """Check the proof, except for the returned claims, which the caller must settle."""
    _absorb_statement(verifier, relation)
    commitments = [
        verifier.receive_all("commitment", equation.group, 1)[0] for equation in relation.equations
    ]
    (challenge,) = verifier.challenges("sigma", 1)
    responses = verifier.receive_all("scalars", FIELD, relation.scalars)
    data = verifier.receive("exponents", relation.exponents * EXPONENT_SIZE)
    exponents = integers_of(data, EXPONENT_SIZE)
    require(all(n < 1 << RESPONSE_BITS for n in exponents), "a response is too large")
    responses += exponents
    claims, false = [], []
    for equation, commitment in zip(relation.equations, commitments, strict=True):
        bases = [*equation.bases, equation.image]
        multipliers = [*equation.picked(responses), -challenge]
        if isinstance(equation.group, Curve):
            claims.append(
                Claim(equation.reason, equation.group, [*bases, commitment], [*multipliers, -1])
            )
        elif equation.group.combine(bases, multipliers) != commitment:
            false.append(equation.reason)
    # A changed statement changes the challenge, and then no one equation is to blame.
    changed = len(false) > 1 and len(false) + len(claims) == len(commitments)
    require(
        not false, "it was made for other values" if changed else "; ".join(dict.fromkeys(false))
    )
    return claims
