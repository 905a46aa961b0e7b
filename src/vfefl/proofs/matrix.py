"""The matrix argument: a committed table holds the inner products of committed short rows.

Row 0 is uniform mod p and hides the others. The caller draws its test vectors after the rows are
committed, and adds its own equations about the table to those returned here.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from py_arkworks_bls12381 import G1Point

from vfefl.algebra.bases import ROWS, TABLE
from vfefl.algebra.curve import FIELD, G1, ORDER, ShortCombiner, random_scalar, random_scalars
from vfefl.algebra.exact import (
    Bytes,
    Limbs,
    Operand,
    bytes_of,
    carry_out,
    combinations,
    inner_products,
    integers_of,
    limbs_of,
)
from vfefl.errors import require
from vfefl.parallel import thread_map
from vfefl.proofs.claims import Claim
from vfefl.proofs.sigma import Equation
from vfefl.proofs.transcript import (
    CHALLENGE_SIZE,
    Prover,
    Transcript,
    Verifier,
    decode_all,
    encode_all,
)

PROJECTIONS = 128
MASK_SIZE = 13
PROJECTION_BITS = 8 * MASK_SIZE + 1
PROJECTION_SIZE = 14


@dataclass(frozen=True)
class Table:
    """Where each value lies in the sigma witness. `rows` counts row 0.

    The order is: the blinding, the triangle of <V_a, V_b>, the triangle against the public matrix
    W, and each row's inner products with the test vectors.
    """

    rows: int
    length: int
    tests: int

    @cached_property
    def triangle(self) -> int:
        return self.rows * (self.rows + 1) // 2

    @property
    def size(self) -> int:
        return self.test(self.rows, 0)

    def square(self, row: int) -> int:
        """The position of <V_row, V_row>."""
        return 1 + row * self.rows - row * (row - 1) // 2

    def agreement(self, row: int) -> int:
        """The position of <V_row, W_row>."""
        return self.square(row) + self.triangle

    def test(self, row: int, vector: int) -> int:
        return 1 + 2 * self.triangle + row * self.tests + vector

    @property
    def message_size(self) -> int:
        """The bytes that the argument sends, without the sigma proof."""
        scalars = PROJECTIONS + self.length + 1
        projections = (self.rows - 1) * PROJECTIONS * PROJECTION_SIZE
        return (self.rows + 1) * G1.size + scalars * FIELD.size + projections

    @property
    def row_bases(self) -> list[G1Point]:
        """For the blinding, the masks and then the entries."""
        return ROWS.first(1 + PROJECTIONS + self.length)


def _draw_projection(transcript: Transcript, length: int) -> NDArray[np.uint8]:
    """Pi, transposed."""
    data = transcript.challenge_bytes("Pi", PROJECTIONS * length // 8)
    return np.unpackbits(np.frombuffer(data, dtype=np.uint8)).reshape(PROJECTIONS, length)


def _equations(
    table: Table,
    commitment: G1Point,
    chi: list[int],
    opening: Bytes,
    public: Operand,
    tests: Sequence[Limbs],
) -> list[Equation]:
    z = limbs_of(opening, 1, table.length)
    products = [x * y for a, x in enumerate(chi) for y in chi[a:]]
    doubled = [2 * product for product in products]
    for row in range(table.rows):
        doubled[table.square(row) - 1] //= 2
    agreement = FIELD.combine(chi[1 : 1 + len(public)], inner_products(z, public)[0].tolist())
    tested = [value for vectors in tests for value in inner_products(z, vectors)[0]]
    return [
        Equation(
            "the table's commitment does not open",
            G1,
            commitment,
            range(table.size),
            TABLE.first(table.size),
        ),
        Equation(
            "the rows' inner products are false",
            FIELD,
            inner_products(z, z)[0, 0],
            range(table.square(0), table.agreement(0)),
            doubled,
        ),
        Equation(
            "the inner products with the baseline are false",
            FIELD,
            agreement,
            range(table.agreement(0), table.test(0, 0)),
            products,
        ),
        *(
            Equation(
                "the inner products with a test vector are false",
                FIELD,
                value,
                range(table.test(0, vector), table.size, table.tests),
                chi,
            )
            for vector, value in enumerate(tested)
        ),
    ]


class MatrixProver:
    """Call `commit`, `tabulate` and `open`, in this order. `rows` are rows 1 and up."""

    def __init__(self, prover: Prover, table: Table, rows: NDArray[np.int64]) -> None:
        self._prover, self._table, self._rows = prover, table, rows
        self._hiding = random_scalars(table.length)
        self._hiding_limbs = limbs_of(encode_all(FIELD, self._hiding), 1, table.length)
        self._blindings = random_scalars(table.rows)
        self._masks = [random_scalars(PROJECTIONS)] + [
            integers_of(os.urandom(PROJECTIONS * MASK_SIZE), MASK_SIZE) for _ in rows
        ]

    def row_commitments(self) -> list[G1Point]:
        bases = self._table.row_bases
        mask_bases, entry_bases = bases[: 1 + PROJECTIONS], bases[1 + PROJECTIONS :]
        combiner = ShortCombiner(entry_bases)

        def commitment(row: int) -> G1Point:
            masks = G1.combine(mask_bases, [self._blindings[row], *self._masks[row]])
            if row == 0:
                return masks + G1.combine(entry_bases, self._hiding)
            return masks + combiner.combine(self._rows[row - 1])

        return thread_map(commitment, range(self._table.rows))

    def commit(self, row_commitments: Sequence[G1Point]) -> None:
        self._prover.send_all("A", G1, row_commitments)

    def _against(self, matrix: Operand) -> NDArray[np.object_]:
        """Every row's inner product with every row of `matrix`."""
        return np.vstack([inner_products(m, matrix) for m in (self._hiding_limbs, self._rows)])

    def tabulate(self, public: Operand, tests: Sequence[Limbs]) -> list[int]:
        """Return the table. `public` is W from row 1 on, and W is zero elsewhere."""
        table, prover = self._table, self._prover
        masks = np.array(self._masks, dtype=object)
        projected = self._against(_draw_projection(prover, table.length)) + masks
        prover.send_all("Z0", FIELD, projected[0].tolist())
        prover.send("Z", bytes_of(projected[1:].flat, PROJECTION_SIZE))

        gram, cross = np.zeros((2, table.rows, table.rows), dtype=object)
        gram[0] = self._against(self._hiding_limbs)[:, 0]
        gram[1:, 1:] = inner_products(self._rows, self._rows)
        cross[:, 1 : 1 + len(public)] = self._against(public)
        cross = cross + cross.T - np.diag(cross.diagonal())
        upper = np.triu_indices(table.rows)
        tested = np.hstack([self._against(vectors) for vectors in tests])
        values = [random_scalar(), *gram[upper], *cross[upper], *tested.flat]
        self._commitment = G1.combine(TABLE.first(table.size), values)
        prover.send_all("table", G1, [self._commitment])
        return values

    def open(self, public: Operand, tests: Sequence[Limbs]) -> list[Equation]:
        chi = self._prover.challenges("chi", self._table.rows)
        weights = limbs_of(bytes_of(chi[1:], CHALLENGE_SIZE), 1, len(self._rows))
        short = carry_out(combinations(weights, self._rows))[0]
        z = [chi[0] * hiding + rest for hiding, rest in zip(self._hiding, short, strict=True)]
        opening = encode_all(FIELD, z)
        self._prover.send("z", opening)
        self._prover.send_all("blinding", FIELD, [FIELD.combine(chi, self._blindings)])
        return _equations(self._table, self._commitment, chi, opening, public, tests)


class MatrixVerifier:
    """The same three steps as `MatrixProver`."""

    def __init__(self, verifier: Verifier, table: Table) -> None:
        self._verifier, self._table = verifier, table

    def commit(self) -> None:
        self._row_commitments = self._verifier.receive_all("A", G1, self._table.rows)

    def tabulate(self) -> None:
        verifier, table = self._verifier, self._table
        self._projection = _draw_projection(verifier, table.length)
        hiding = verifier.receive_all("Z0", FIELD, PROJECTIONS)
        data = verifier.receive("Z", (table.rows - 1) * PROJECTIONS * PROJECTION_SIZE)
        short = integers_of(data, PROJECTION_SIZE)
        # Short projections mean short entries, so no sum of squares wraps around p.
        require(max(short) < 1 << PROJECTION_BITS, "the witness is not short")
        self._projected = hiding + short
        (self._commitment,) = verifier.receive_all("table", G1, 1)

    def open(self, public: Operand, tests: Sequence[Limbs]) -> tuple[list[Equation], Claim]:
        verifier, table = self._verifier, self._table
        chi = verifier.challenges("chi", table.rows)
        opening = verifier.receive("z", table.length * FIELD.size)
        z = decode_all(FIELD, opening)
        (blinding,) = verifier.receive_all("blinding", FIELD, 1)
        projected_z = inner_products(limbs_of(opening, 1, table.length), self._projection)[0]
        masks = [
            (FIELD.combine(chi, self._projected[column::PROJECTIONS]) - projected_z[column]) % ORDER
            for column in range(PROJECTIONS)
        ]
        claim = Claim(
            "the rows' commitments do not open",
            G1,
            table.row_bases + self._row_commitments,
            [blinding, *masks, *z, *(-x for x in chi)],
        )
        return _equations(table, self._commitment, chi, opening, public, tests), claim
