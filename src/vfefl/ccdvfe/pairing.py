"""The pairing cipher: C_j = s*U_j + x_j*g, for a vector x of short integers.

A message carries a point P_j of the curve that stands for C_j = COFACTOR * P_j. That product is in
G1 whatever P_j is, so one multiplication of a sum replaces a subgroup check of each term.
"""

from collections.abc import Sequence
from operator import add, neg

import numpy as np
from numpy.typing import NDArray
from py_arkworks_bls12381 import GT, G1Point, G2Point

from vfefl.algebra.bases import CIPHER, CIPHER_WINDOWS, WINDOW, WINDOWS
from vfefl.algebra.curve import COFACTOR, G1, G2, ORDER, decode_many_on_curve, scalar, times
from vfefl.algebra.dlog import log_table
from vfefl.algebra.exact import Bytes, split_bytes
from vfefl.algebra.windows import fixed_base
from vfefl.errors import RoundSkipped
from vfefl.parallel import pieces, thread_map
from vfefl.updates.encoding import RING_DEGREE

_INVERSE_COFACTOR = pow(COFACTOR, -1, ORDER)
_MOST_TABLES = RING_DEGREE  # each takes 5 kB on disk and 9 kB of memory


def _masks(count: int, multiplier: int) -> list[G1Point]:
    """`multiplier * U_j`. All tables follow the same digits, so they are added as vectors."""
    tabled = min(count, _MOST_TABLES)
    points = CIPHER_WINDOWS.first(tabled)
    masks = fixed_base(
        [points[window::WINDOWS] for window in range(WINDOWS)],
        WINDOW,
        multiplier,
        zero=[G1.identity] * tabled,
        add=lambda left, right: list(map(add, left, right, strict=True)),
        negate=lambda vector: list(map(neg, vector)),
    )
    return masks + [times(base, multiplier) for base in CIPHER.first(count)[tabled:]]


def encrypt(vector: NDArray[np.int64], secret: int) -> bytes:
    unit = times(G1.generator, _INVERSE_COFACTOR)
    masks = _masks(len(vector), secret * _INVERSE_COFACTOR % ORDER)
    return b"".join(
        G1.encode(mask + times(unit, entry))
        for mask, entry in zip(masks, vector.tolist(), strict=True)
    )


def decode(data: Bytes) -> list[G1Point]:
    return decode_many_on_curve(split_bytes(data, G1.size))


def combine(points: Sequence[G1Point], multipliers: Sequence[int]) -> G1Point:
    """The sum of `multiplier * C_j`."""
    return times(G1.combine(points, multipliers), COFACTOR)


def decrypt(
    ciphertexts: Sequence[Sequence[G1Point]],
    weights: Sequence[int],
    key: G2Point,
    *,
    typical: int,
    bound: int,
) -> NDArray[np.int64]:
    """The weighted sum of the vectors. Its entries are about `typical`, and at most `bound`."""
    count = len(ciphertexts[0])
    bases, logs = CIPHER.first(count), log_table(count * typical)
    multipliers, right = list(map(scalar, weights)), [G2.generator, -key]

    def entries(part: slice) -> list[int]:
        found = []
        for base, *column in zip(bases[part], *(c[part] for c in ciphertexts), strict=True):
            total = times(G1Point.multiexp_unchecked(column, multipliers), COFACTOR)
            log = logs.log(GT.multi_pairing([total, base], right), bound)
            if log is None:
                raise RoundSkipped("the key does not decrypt this sum")
            found.append(log)
        return found

    return np.concatenate(thread_map(entries, pieces(count, 16)), dtype=np.int64)
