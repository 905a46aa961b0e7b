"""Encrypt and VerifyCT: a ciphertext with one proof of its form, its norm and its score."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from py_arkworks_bls12381 import G1Point, G2Point

from vfefl.algebra import ring
from vfefl.algebra.bases import CIPHER, LINK
from vfefl.algebra.curve import G1, G2, random_scalar, times
from vfefl.algebra.exact import Bytes, Limbs, bytes_of, inner_products, integers_of, limbs_of
from vfefl.algebra.noise import gaussian
from vfefl.ccdvfe import lattice, pairing, statement
from vfefl.ccdvfe.parameters import RoundParameters
from vfefl.ccdvfe.statement import INTEGER_SIZE, LINKS, Challenges, Shape
from vfefl.errors import require
from vfefl.parallel import alongside, pieces, thread_map
from vfefl.proofs import sigma
from vfefl.proofs.claims import Claim
from vfefl.proofs.matrix import MatrixProver, MatrixVerifier
from vfefl.proofs.transcript import Prover, Verifier
from vfefl.updates.encoding import RING_DEGREE, RING_MODULUS, SCORE_UNIT, Yardstick, dot


@dataclass(frozen=True, repr=False)
class Ciphertext:
    score: int
    points: list[G1Point]
    """What `pairing.decode` gives for C."""
    envelope: G2Point
    """E, which ties C's key to the client's enrolled key."""
    blocks: Limbs
    """c, which is empty under the pairing cipher."""


def _squared_norm(rows: NDArray[np.int64]) -> int:
    """Exact beyond 63 bits, for entries below 2^34."""
    total = 0
    for row in rows:
        high, low = row >> 16, row & 0xFFFF
        total += (int(high @ high) << 32) + (int(high @ low) << 17) + int(low @ low)
    return total


def _fill_slack(row: NDArray[np.int64], gap: int) -> None:
    column = 0
    while gap > 0:
        row[column] = root = math.isqrt(gap)
        gap, column = gap - root * root, column + 1


def witness_rows(update: NDArray[np.int64], yardstick: Yardstick) -> tuple[NDArray[np.int64], int]:
    """Rows 1 and up of the witness, with fresh noise and a fresh lattice key, and the score."""
    encoding = yardstick.encoding
    shape = Shape(encoding)
    rows = np.zeros((shape.table.rows - 1, encoding.length), dtype=np.int64)
    noisy, flat = rows[: encoding.rows], rows.reshape(-1)

    def add_noise(part: slice) -> None:
        flat[part] = update.reshape(-1)[part] + gaussian(part.stop - part.start, encoding.sigma)

    thread_map(add_noise, pieces(encoding.size, 1 << 15))
    score, remainder = divmod(dot(noisy, yardstick.baseline), yardstick.step)
    gaps = [encoding.bound**2 - _squared_norm(noisy), remainder, yardstick.step - 1 - remainder]
    if encoding.lattice:
        rows[encoding.rows, :RING_DEGREE] = key = gaussian(RING_DEGREE, encoding.sigma)
        gaps.append(shape.paired_bound - int(key @ key))
    for row, gap in zip(shape.slack_rows, gaps, strict=True):
        _fill_slack(rows[row - 1], gap)
    return rows, score


def _weighted(witness: Sequence[int], positions: Sequence[int], multipliers: Sequence[int]) -> int:
    return sum(witness[p] * m for p, m in zip(positions, multipliers, strict=True))


def encrypt(
    parameters: RoundParameters,
    yardstick: Yardstick,
    client: str,
    secret: int,
    update: NDArray[np.int64],
) -> bytes:
    """`update` is encoded, without noise. Call this once per round number, and never again."""
    shape = Shape(yardstick.encoding)
    rows, score = witness_rows(update, yardstick)
    paired = rows[shape.paired_rows.start - 1 : shape.paired_rows.stop - 1, : shape.paired_length]
    s, public_key = random_scalar(), times(G2.generator, secret)
    envelope = G2.combine([G2.generator, parameters.base], [s, secret])

    prover = Prover("ciphertext", parameters.label, client)
    matrix = MatrixProver(prover, shape.table, rows)
    points, row_commitments = alongside(
        lambda: pairing.encrypt(paired.reshape(-1), s), matrix.row_commitments
    )
    prover.absorb("F0", G2.encode(public_key))
    prover.send("score", bytes_of([score], INTEGER_SIZE, signed=True))
    prover.send("C", points)
    prover.send_all("E", G2, [envelope])
    link_secrets = []
    if shape.links:
        prover.send("c", lattice.encrypt(rows[: shape.encoding.rows], paired[0]))
        masks = [secrets.randbits(statement.LINK_MASK_BITS) for _ in range(LINKS)]
        link_secrets = [random_scalar(), *masks]
        link_commitment = G1.combine(LINK.first(1 + LINKS), link_secrets)
        prover.send_all("mu", G1, [link_commitment])
    matrix.commit(row_commitments)

    challenges = Challenges(prover, shape)
    witness = [*matrix.tabulate(yardstick.baseline, challenges.tests), s, secret, *link_secrets]
    equations = statement.bound_equations(shape, score, yardstick.step)
    if shape.links:
        zeta = [
            _weighted(witness, *statement.link_terms(shape, challenges, link))
            for link in range(LINKS)
        ]
        prover.send("zeta", bytes_of(zeta, INTEGER_SIZE, signed=True))
        equations += statement.link_equations(shape, challenges, link_commitment, zeta)
    equations += matrix.open(yardstick.baseline, challenges.tests)

    combined_base = G1.combine(CIPHER.first(shape.paired_size), challenges.paired)
    tested = _weighted(witness, *statement.cipher_terms(shape, challenges))
    equations += statement.cipher_equations(
        shape,
        challenges,
        combined=G1.combine([combined_base, G1.generator], [s, tested]),
        combined_base=combined_base,
        envelope=envelope,
        round_base=parameters.base,
        public_key=public_key,
    )
    sigma.prove(prover, sigma.Relation(equations, len(witness)), witness)
    return prover.finish()


def _check_link(challenges: Challenges, blocks: Limbs, zeta: Sequence[int]) -> None:
    by_row = inner_products(challenges.rho, blocks)
    for link, value in enumerate(zeta):
        # The sigma proof fixes zeta only mod p. Its range makes that a fact about integers.
        require(0 <= value < 1 << statement.ZETA_BITS, "zeta is out of range")
        alpha = np.array(integers_of(challenges.alpha[link], ring.ENTRY_SIZE), dtype=object)
        matches = (value - alpha @ by_row[link]) % RING_MODULUS == 0
        require(matches, "it does not match the lattice ciphertext")


def verify_ct(
    parameters: RoundParameters,
    yardstick: Yardstick,
    client: str,
    public_key: G2Point,
    message: Bytes,
) -> tuple[Ciphertext, list[Claim]]:
    """The ciphertext is valid only if the returned claims hold too."""
    encoding = yardstick.encoding
    shape = Shape(encoding)
    verifier = Verifier("ciphertext", parameters.label, client, message)
    verifier.absorb("F0", G2.encode(public_key))
    (score,) = integers_of(verifier.receive("score", INTEGER_SIZE), INTEGER_SIZE, signed=True)
    require(-SCORE_UNIT - 1 <= score <= SCORE_UNIT, "the score is out of range")
    points = pairing.decode(verifier.receive("C", shape.paired_size * G1.size))
    (envelope,) = verifier.receive_all("E", G2, 1)
    blocks: Limbs = np.empty(0, dtype=np.uint16)
    if shape.links:
        data = verifier.receive("c", encoding.size * ring.ENTRY_SIZE)
        blocks = limbs_of(data, encoding.rows, encoding.length)
        require(ring.all_reduced(blocks), "a ring entry is not below the modulus")
        (link_commitment,) = verifier.receive_all("mu", G1, 1)
    matrix = MatrixVerifier(verifier, shape.table)
    matrix.commit()

    challenges = Challenges(verifier, shape)
    matrix.tabulate()
    equations = statement.bound_equations(shape, score, yardstick.step)
    if shape.links:
        data = verifier.receive("zeta", LINKS * INTEGER_SIZE)
        zeta = integers_of(data, INTEGER_SIZE, signed=True)
        _check_link(challenges, blocks, zeta)
        equations += statement.link_equations(shape, challenges, link_commitment, zeta)
    table_equations, opening = matrix.open(yardstick.baseline, challenges.tests)

    equations += table_equations + statement.cipher_equations(
        shape,
        challenges,
        combined=pairing.combine(points, challenges.paired),
        combined_base=G1.combine(CIPHER.first(shape.paired_size), challenges.paired),
        envelope=envelope,
        round_base=parameters.base,
        public_key=public_key,
    )
    claims = sigma.verify(verifier, sigma.Relation(equations, shape.link_positions.stop))
    verifier.finish()
    return Ciphertext(score, points, envelope, blocks), [*claims, opening]
