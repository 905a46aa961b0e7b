"""BLS12-381: the scalar field and the groups G1 and G2, with strict decoding."""

import os
from collections.abc import Sequence
from operator import mul

import gmpy2
import numpy as np
from numpy.typing import NDArray
from py_arkworks_bls12381 import G1Point, G2Point, Scalar

from vfefl.algebra.exact import integers_of, split_bytes
from vfefl.errors import InvalidMessage, require
from vfefl.parallel import thread_map, thread_shares

ORDER = 0x73EDA753299D7D483339D80809A1D80553BDA402FFFE5BFEFFFFFFFF00000001
SCALAR_SIZE = 32
# RFC 9380's h_eff: multiplying by it maps the whole curve onto G1.
COFACTOR = 0xD201000000010001
_PRIME = gmpy2.mpz((COFACTOR**2 * ORDER) // 3 - COFACTOR + 1)
_X_MASK = (1 << 381) - 1
_LARGER_Y_FLAG = 0x20


def scalar(number: int) -> Scalar:
    # Much faster than the constructor for large numbers.
    return Scalar.from_le_bytes((number % ORDER).to_bytes(SCALAR_SIZE, "little"))


def random_scalars(count: int) -> list[int]:
    # With 129 spare bits, the bias of the remainder is below 2^-129.
    return [number % ORDER for number in integers_of(os.urandom(48 * count), 48)]


def random_scalar() -> int:
    return random_scalars(1)[0]


def times[Point: (G1Point, G2Point)](point: Point, number: int) -> Point:
    """`number * point`. A short negative number stays short by negating the point."""
    return point * scalar(number) if number >= 0 else -point * scalar(-number)


class Field:
    """The integers mod p under addition, as the sigma engine sees them."""

    size = SCALAR_SIZE

    def combine(self, bases: Sequence[int], multipliers: Sequence[int]) -> int:
        return int(sum(map(mul, bases, multipliers, strict=True)) % ORDER)

    def encode(self, element: int) -> bytes:
        return (element % ORDER).to_bytes(SCALAR_SIZE, "little")

    def decode(self, data: bytes) -> int:
        element = int.from_bytes(data, "little")
        require(element < ORDER, "a scalar is not below the group order")
        return element


class Curve[Point: (G1Point, G2Point)]:
    def __init__(self, point_type: type[Point], suite: str) -> None:
        self._type: type[Point] = point_type
        self._suite = suite
        self.generator: Point = point_type()
        self.identity: Point = point_type.identity()
        self.size = len(self.encode(self.generator))

    def hash(self, family: str, message: bytes) -> Point:
        tag = f"VFEFL-V1-{family}-with-BLS12381{self._suite}_XMD:SHA-256_SSWU_RO_"
        return self._type.hash_to_curve(message, tag.encode())

    def combine(self, bases: Sequence[Point], multipliers: Sequence[int]) -> Point:
        """The sum of `multiplier * base`. The cost follows the multipliers' length."""
        points = [b if m >= 0 else -b for b, m in zip(bases, multipliers, strict=True)]

        def partial_sum(share: slice) -> Point:
            scalars = list(map(scalar, map(abs, multipliers[share])))
            return self._type.multiexp_unchecked(points[share], scalars)

        return sum(thread_map(partial_sum, thread_shares(len(points), 1024)), self.identity)

    def encode(self, point: Point) -> bytes:
        return point.to_compressed_bytes()

    def decode_on_curve(self, data: bytes) -> Point:
        """A canonical point that may lie outside the subgroup."""
        try:
            point = self._type.from_compressed_bytes_unchecked(data)
        except ValueError:
            raise InvalidMessage("a point is not on the curve") from None
        # The library accepts malformed encodings of the identity.
        require(point.to_compressed_bytes() == data, "a point is not canonical")
        return point

    def decode(self, data: bytes) -> Point:
        point = self.decode_on_curve(data)
        require(point.is_in_subgroup(), "a point is outside the subgroup")
        return point


FIELD = Field()
G1 = Curve(G1Point, "G1")
G2 = Curve(G2Point, "G2")


def decode_many_on_curve(encodings: Sequence[bytes]) -> list[G1Point]:
    """`G1.decode_on_curve` for each. The library's square roots hold the GIL, and GMP's do not."""
    xs = [gmpy2.mpz(int.from_bytes(data) & _X_MASK) % _PRIME for data in encodings]
    squares = [(x**3 + 4) % _PRIME for x in xs]
    roots = gmpy2.powmod_base_list(squares, (_PRIME + 1) // 4, _PRIME)
    points = []
    for data, x, square, y in zip(encodings, xs, squares, roots, strict=True):
        point = G1.identity
        if y * y % _PRIME == square:
            y = max(y, _PRIME - y) if data[0] & _LARGER_Y_FLAG else min(y, _PRIME - y)
            point = G1Point.from_xy_bytes_unchecked_be(x.to_bytes(G1.size) + y.to_bytes(G1.size))
        # Whatever does not encode back is left to the strict decoder.
        points.append(point if G1.encode(point) == data else G1.decode_on_curve(data))
    return points


class ShortCombiner:
    """`G1.combine` for many rows of machine integers over the same bases."""

    def __init__(self, bases: Sequence[G1Point]) -> None:
        self._signed = np.array([bases, [-base for base in bases]], dtype=object)

    def combine(self, row: NDArray[np.int64]) -> G1Point:
        columns = np.flatnonzero(row)
        entries = row[columns]
        words = np.zeros((len(entries), SCALAR_SIZE // 8), dtype="<i8")
        words[:, 0] = np.abs(entries)
        scalars = list(map(Scalar.from_le_bytes, split_bytes(words, SCALAR_SIZE)))
        points = self._signed[(entries < 0).astype(np.intp), columns].tolist()
        return G1Point.multiexp_unchecked(points, scalars)
