"""The groups, their encodings and the public bases."""

import hashlib
from collections import namedtuple
from functools import cache

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from gmpy2 import mpz
from py_arkworks_bls12381 import G1Point, G2Point, Scalar

from vfefl.algebra.classgroup import CLASS_GROUP

P = 0x73EDA753299D7D483339D80809A1D80553BDA402FFFE5BFEFFFFFFFF00000001
COFACTOR = 0xD201000000010001
Q = 2**48 - 59
N = 2048
G, H = G1Point(), G2Point()

Group = namedtuple("Group", "combine encode")


def little(numbers, size, signed=False):
    return b"".join(int(n).to_bytes(size, "little", signed=signed) for n in numbers)


def numbers_of(data, size, signed=False):
    parts = (data[start : start + size] for start in range(0, len(data), size))
    return [int.from_bytes(part, "little", signed=signed) for part in parts]


def inner(left, right):
    """The shorter vector counts as padded with zeros."""
    return sum(a * b for a, b in zip(left, right, strict=False))


def times(point, number):
    return point * Scalar.from_le_bytes(little([number % P], 32))


def total(points, numbers):
    terms = [(p if n > 0 else -p, abs(n) % P) for p, n in zip(points, numbers, strict=True) if n]
    scalars = [Scalar.from_le_bytes(little([n], 32)) for _, n in terms]
    return type(points[0]).multiexp_unchecked([p for p, _ in terms], scalars)


FIELD = Group(lambda bases, numbers: inner(bases, numbers) % P, lambda n: little([n % P], 32))
CURVE = Group(total, lambda point: point.to_compressed_bytes())
FORMS = Group(CLASS_GROUP.combine, lambda form: little(form[:2], 147, signed=True))


def _tag(family, group):
    return f"VFEFL-V1-{family}-with-BLS12381{group}_XMD:SHA-256_SSWU_RO_".encode()


def hash_to_g2(family, message):
    return G2Point.hash_to_curve(message, _tag(family, "G2"))


@cache
def _base(family, index):
    return G1Point.hash_to_curve(index.to_bytes(8, "big"), _tag(family, "G1"))


def bases(family, count):
    return [_base(family, index) for index in range(count)]


def off_subgroup_point(seed=0):
    """A point of G1's curve, other than the identity, whose order divides the cofactor."""
    for x in range(1000 * seed + 1, 1000 * seed + 1000):
        try:
            point = G1Point.from_compressed_bytes_unchecked((x | 1 << 383).to_bytes(48))
        except ValueError:
            continue
        return double_and_add(point, P)
    raise AssertionError("half of all x are on the curve")


def double_and_add(point, number):
    """`number * point` from the group law alone, so that it holds off the subgroup too."""
    result = type(point).identity()
    for bit in bin(number)[2:]:
        result += result
        if bit == "1":
            result += point
    return result


def ring_elements(count):
    key = hashlib.sha256(b"vfefl ring elements 1").digest()
    stream = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()
    return [numbers_of(stream.update(bytes(6 * N)), 6) for _ in range(count)]


def ring_product(left, right):
    """The product mod X^N + 1 over the integers, read off one product of huge integers."""
    size, half = 16, 1 << 127

    def at_huge_point(element):
        positive, negative = ([max(sign * n, 0) for n in element] for sign in (1, -1))
        return mpz(int.from_bytes(little(positive, size), "little")) - int.from_bytes(
            little(negative, size), "little"
        )

    offset = int.from_bytes(little([half] * 2 * N, size), "little")
    product = at_huge_point(left) * at_huge_point(right) + offset
    terms = numbers_of(little([product], 2 * N * size), size)
    return [low - high for low, high in zip(terms[:N], terms[N:], strict=True)]
