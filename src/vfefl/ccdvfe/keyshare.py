"""DKeyGenShare, VerifyDK and DKeyComb: a key that opens one weighted sum of one round."""

import math
from collections.abc import Mapping, Sequence

from py_arkworks_bls12381 import G2Point

from vfefl.algebra.curve import FIELD, G2, ORDER, times
from vfefl.algebra.exact import Bytes
from vfefl.ccdvfe.enrolment import powers_of
from vfefl.ccdvfe.parameters import RoundParameters
from vfefl.proofs import sigma
from vfefl.proofs.claims import Claim
from vfefl.proofs.sigma import Equation, Relation
from vfefl.proofs.transcript import Prover, Verifier

SHARE_SIZE = G2.size + sigma.proof_size([G2, G2], 1)


def _share_base(parameters: RoundParameters, weights: bytes, number: int) -> G2Point:
    # The second term cancels only among shares for the same weights.
    return parameters.base + times(G2.hash("weights", parameters.label + weights), number)


def _relation(share: G2Point, base: G2Point, commitment: G2Point) -> Relation:
    equations = [
        Equation("the share is malformed", G2, share, [0], [base]),
        Equation("the share is not from the dealt keys", G2, commitment, [0], [G2.generator]),
    ]
    return Relation(equations, 1)


def dkeygen_share(
    parameters: RoundParameters, weights: bytes, holder: str, number: int, dealt: Sequence[int]
) -> bytes:
    """`dealt` holds this holder's share of each dealer's secret, and `number` is its point."""
    secret, base = FIELD.combine(weights, dealt), _share_base(parameters, weights, number)
    share = times(base, secret)
    prover = Prover("key share", parameters.label + weights, holder)
    prover.send_all("D", G2, [share])
    sigma.prove(prover, _relation(share, base, times(G2.generator, secret)), [secret])
    return prover.finish()


def weighted_commitments(dealings: Sequence[Sequence[G2Point]], weights: bytes) -> list[G2Point]:
    """The commitments to the weighted sum of the dealers' polynomials."""
    return [G2.combine(column, weights) for column in zip(*dealings, strict=True)]


def verify_dk(
    parameters: RoundParameters,
    weights: bytes,
    holder: str,
    number: int,
    commitments: Sequence[G2Point],
    message: Bytes,
) -> tuple[G2Point, list[Claim]]:
    """The share is valid only if the returned claims hold. See `weighted_commitments`."""
    verifier = Verifier("key share", parameters.label + weights, holder, message)
    (share,) = verifier.receive_all("D", G2, 1)
    commitment = G2.combine(commitments, powers_of(number, len(commitments)))
    base = _share_base(parameters, weights, number)
    claims = sigma.verify(verifier, _relation(share, base, commitment))
    verifier.finish()
    return share, claims


def dkey_comb(
    envelopes: Sequence[G2Point], weights: Sequence[int], shares: Mapping[int, G2Point]
) -> G2Point:
    """The round's key, from a quorum of shares by holder number."""
    lagrange = [
        math.prod(other * pow(other - number, -1, ORDER) for other in shares if other != number)
        for number in shares
    ]
    return G2.combine(envelopes, weights) - G2.combine(list(shares.values()), lagrange)
