"""What the ciphertext proof states. The prover and the verifier build it with the same code."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from py_arkworks_bls12381 import G1Point, G2Point

from vfefl.algebra.bases import LINK
from vfefl.algebra.curve import FIELD, G1, G2
from vfefl.algebra.exact import Limbs, integers_of
from vfefl.algebra.ring import ENTRY_SIZE
from vfefl.ccdvfe import lattice
from vfefl.proofs import sigma
from vfefl.proofs.matrix import Table
from vfefl.proofs.sigma import Equation
from vfefl.proofs.transcript import CHALLENGE_SIZE, Group, Transcript
from vfefl.updates.encoding import RING_DEGREE, RING_MODULUS, Encoding

LINKS = 3
LINK_MASK_BITS = 170
ZETA_BITS = 219
INTEGER_SIZE = 40
"""The width of the score and of each zeta, which are signed."""


@dataclass(frozen=True)
class Shape:
    """The witness for one encoding.

    The matrix's rows are: the hiding row, v, the lattice key, and a slack row for each inequality.
    The sigma witness is: the table, s, k(0), and then the link's blinding and masks.
    """

    encoding: Encoding

    @property
    def links(self) -> int:
        return LINKS if self.encoding.lattice else 0

    @property
    def update_rows(self) -> range:
        return range(1, 1 + self.encoding.rows)

    @property
    def paired_rows(self) -> range:
        """The rows of x, which the pairing cipher encrypts."""
        key_row = self.update_rows.stop
        return range(key_row, key_row + 1) if self.encoding.lattice else self.update_rows

    @property
    def paired_length(self) -> int:
        return RING_DEGREE if self.encoding.lattice else self.encoding.length

    @property
    def paired_size(self) -> int:
        return len(self.paired_rows) * self.paired_length

    @property
    def paired_bound(self) -> int:
        """The proven bound on |x|^2."""
        encoding = self.encoding
        return 3 * encoding.sigma**2 * RING_DEGREE // 2 if encoding.lattice else encoding.bound**2

    @property
    def slack_rows(self) -> range:
        """For the norm, the score from below and from above, and the lattice key."""
        return range(self.paired_rows.stop, self.paired_rows.stop + 3 + self.encoding.lattice)

    @cached_property
    def table(self) -> Table:
        """The test vectors are r, then each rho, then each kappa."""
        return Table(self.slack_rows.stop, self.encoding.length, 1 + 2 * self.links)

    @property
    def link_positions(self) -> range:
        start = self.table.size + 2
        return range(start, start + (1 + LINKS) * self.encoding.lattice)

    @cached_property
    def message_size(self) -> int:
        field_equations = 2 + self.table.tests + len(self.slack_rows) + self.links
        groups: list[Group] = [G1, G1, G2, G2, *[FIELD] * field_equations]
        size = INTEGER_SIZE + self.paired_size * G1.size + G2.size + self.table.message_size
        if self.encoding.lattice:
            groups.append(G1)
            size += self.encoding.size * ENTRY_SIZE + G1.size + LINKS * INTEGER_SIZE
        return size + sigma.proof_size(groups, self.link_positions.stop)


class Challenges:
    """Those drawn once the ciphertexts and the rows are fixed, apart from Pi."""

    def __init__(self, transcript: Transcript, shape: Shape) -> None:
        encoding = shape.encoding
        r = transcript.challenge_matrix("r", 1, shape.paired_length, CHALLENGE_SIZE)
        self.tests: list[Limbs] = [r]
        if encoding.lattice:
            self.beta = [1]
            self.alpha = transcript.challenge_matrix("alpha", LINKS, encoding.rows, ENTRY_SIZE)
            self.rho = transcript.challenge_matrix("rho", LINKS, encoding.length, ENTRY_SIZE)
            self.tests += [self.rho, lattice.key_tests(self.alpha, self.rho)]
        else:
            self.beta = transcript.challenges("beta", encoding.rows)
        columns = integers_of(r, CHALLENGE_SIZE)
        self.paired = [row * column for row in self.beta for column in columns]
        """The multiplier of each C_j."""


def bound_equations(shape: Shape, score: int, step: int) -> list[Equation]:
    table = shape.table
    slack = [table.square(row) for row in shape.slack_rows]
    norm = [table.square(row) for row in shape.update_rows]
    agreement = [table.agreement(row) for row in shape.update_rows]
    ones = [1] * len(norm)
    radius, low, high = shape.encoding.bound**2, score * step, (score + 1) * step - 1
    equations = [
        Equation("the norm is too large", FIELD, radius, [*norm, slack[0]], [*ones, 1]),
        Equation("the score is too high", FIELD, low, [*agreement, slack[1]], [*ones, -1]),
        Equation("the score is too low", FIELD, high, [*agreement, slack[2]], [*ones, 1]),
    ]
    if shape.encoding.lattice:
        key = [table.square(shape.paired_rows[0]), slack[3]]
        equations.append(
            Equation("the lattice key is too long", FIELD, shape.paired_bound, key, [1, 1])
        )
    return equations


def cipher_terms(shape: Shape, challenges: Challenges) -> tuple[list[int], list[int]]:
    """The positions and multipliers whose sum is <r, x>."""
    return [shape.table.test(row, 0) for row in shape.paired_rows], challenges.beta


def cipher_equations(
    shape: Shape,
    challenges: Challenges,
    *,
    combined: G1Point,
    combined_base: G1Point,
    envelope: G2Point,
    round_base: G2Point,
    public_key: G2Point,
) -> list[Equation]:
    """`combined` and `combined_base` are the challenged sums of the C_j and of the U_j."""
    s, k = shape.table.size, shape.table.size + 1
    positions, multipliers = cipher_terms(shape, challenges)
    units = [G1.combine([G1.generator], [multiplier]) for multiplier in multipliers]
    return [
        Equation("C is malformed", G1, combined, [s, *positions], [combined_base, *units]),
        Equation("E is malformed", G2, envelope, [s, k], [G2.generator, round_base]),
        Equation("the key is not the enrolled one", G2, public_key, [k], [G2.generator]),
    ]


def link_terms(shape: Shape, challenges: Challenges, link: int) -> tuple[list[int], list[int]]:
    """The positions and multipliers whose sum, over the integers, is zeta."""
    table = shape.table
    positions = [table.test(row, 1 + link) for row in shape.update_rows]
    positions += [
        table.test(shape.paired_rows[0], 1 + LINKS + link),
        shape.link_positions[1 + link],
    ]
    return positions, [*integers_of(challenges.alpha[link], ENTRY_SIZE), 1, RING_MODULUS]


def link_equations(
    shape: Shape, challenges: Challenges, commitment: G1Point, zeta: Sequence[int]
) -> list[Equation]:
    bases = LINK.first(1 + LINKS)
    return [
        Equation("the link masks do not open", G1, commitment, shape.link_positions, bases),
        *(
            Equation("zeta is false", FIELD, value, *link_terms(shape, challenges, link))
            for link, value in enumerate(zeta)
        ),
    ]
