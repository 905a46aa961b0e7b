"""The Castagnos-Laguillaumie class group: reduced binary quadratic forms (a, b, c)."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import count
from typing import Any

import gmpy2
from gmpy2 import divexact, gcdext, mpz, xmpz

from vfefl.algebra.curve import ORDER
from vfefl.algebra.windows import fixed_base, sliding_digits, table_length
from vfefl.errors import require

type Form = tuple[Any, Any, Any]

SECRET_BITS = 1024
NONCE_BITS = 1232
RESPONSE_BITS = 1233


def prime_search_start() -> int:
    low, high = -(-(2**1826) // ORDER), 2**1827 // ORDER
    seed = hashlib.shake_256(b"vfefl class group 1").digest(256)
    return low + int.from_bytes(seed) % (high - low)


# The first suitable prime above the start. A test repeats the search.
SECOND_PRIME = mpz(prime_search_start() + 13391)
DISCRIMINANT = -(mpz(ORDER) ** 3) * SECOND_PRIME

_COEFFICIENT_SIZE = (DISCRIMINANT.bit_length() // 2 + 9) // 8
_COFACTOR_BITS = DISCRIMINANT.bit_length() // 4 + 8
_COFACTOR_HALF = mpz(1) << (_COFACTOR_BITS - 1)
_EUCLID_BOUND = xmpz(1) << (DISCRIMINANT.bit_length() // 4 + _COFACTOR_BITS)
_TABLE_WIDTH = 6


def _reduced(a: Any, b: Any) -> Form:
    c = divexact(b * b - DISCRIMINANT, a << 2)
    while True:
        if not -a < b <= a:
            shift = (a - b) // (a << 1)
            half = b + shift * a
            b, c = half + half - b, c + shift * half
        if a < c or (a == c and b >= 0):
            return a, b, c
        a, b, c = c, -b, a


IDENTITY = _reduced(mpz(1), mpz(1))


def invert(form: Form) -> Form:
    a, b, c = form
    return form if b == a or a == c else (a, -b, c)


def compose(first: Form, second: Form) -> Form:
    """NUCOMP: reduce half-way with Euclid before the product's large coefficients exist."""
    if first[0] < second[0]:
        first, second = second, first
    a1, b1, _ = first
    a2, b2, c2 = second
    if a2 == 1:
        return first
    mean = (b1 + b2) >> 1
    gap = b1 - mean
    if first is second:
        common, inverse, _ = gcdext(b1, a1)
        k = -inverse * c2
    else:
        common, inverse, _ = gcdext(a2, a1)
        k = gap * inverse
        if common != 1:
            common, of_mean, of_common = gcdext(mean, common)
            k = k * of_common - of_mean * c2
    if common != 1:
        a1, a2, c2 = divexact(a1, common), divexact(a2, common), c2 * common
    # The product takes the values (a2*r^2 + b2*r*y + c2*y^2) / a1 on the lattice r = k*y mod a1.
    # Each vector (r, y) is packed into one integer, so that a step of Euclid is one operation.
    u, v = xmpz(a1 << _COFACTOR_BITS), xmpz((k % a1 << _COFACTOR_BITS) + 1)
    bound = _EUCLID_BOUND
    while v > bound:
        u %= v
        if u <= bound:
            break
        v %= u
    r0, r1 = (u + _COFACTOR_HALF) >> _COFACTOR_BITS, (v + _COFACTOR_HALF) >> _COFACTOR_BITS
    y0, y1 = u - (r0 << _COFACTOR_BITS), v - (r1 << _COFACTOR_BITS)
    m1, m2 = divexact(a2 * r1 - gap * y1, a1), divexact(mean * r1 + c2 * y1, a1)
    return _reduced(r1 * m1 + y1 * m2, -((r0 * m1 + y0 * m2) << 1) - b1)


def encode_message(message: int) -> Form:
    """f^message, in the subgroup of order p where discrete logs are easy."""
    if not message % ORDER:
        return IDENTITY
    odd = pow(message, -1, ORDER)
    return _reduced(mpz(ORDER) ** 2, mpz(odd if odd % 2 else odd - ORDER) * ORDER)


def decode_message(form: Form) -> int:
    if form == IDENTITY:
        return 0
    require(form[0] == ORDER**2, "a share does not decrypt")
    return pow(int(form[1]) // ORDER, -1, ORDER)


F = encode_message(1)


def _interleaved(bases: Sequence[Form], exponents: Sequence[int]) -> Form:
    """One chain of squarings for all the bases."""
    factors = defaultdict(list)
    for base, exponent in zip(bases, exponents, strict=True):
        width = 6 if exponent.bit_length() > 512 else 4
        square, odd_powers = compose(base, base), [base]
        while len(odd_powers) < 1 << (width - 2):
            odd_powers.append(compose(odd_powers[-1], square))
        for position, digit in sliding_digits(exponent, width).items():
            factor = odd_powers[abs(digit) // 2]
            factors[position].append(factor if digit > 0 else invert(factor))
    result = IDENTITY
    for position in range(max(factors, default=-1), -1, -1):
        result = compose(result, result)
        for factor in factors.get(position, ()):
            result = compose(result, factor)
    return result


@cache
def generator() -> Form:
    """gamma: the form of the smallest split prime, raised to 2p."""
    prime = next(n for n in count(2) if gmpy2.is_prime(n) and gmpy2.kronecker(DISCRIMINANT, n) == 1)
    b = next(b for b in count(1) if (b * b - DISCRIMINANT) % (4 * prime) == 0)
    return _interleaved([_reduced(mpz(prime), mpz(b))], [2 * ORDER])


@cache
def _generator_table() -> list[Form]:
    table = [generator()]
    while len(table) < table_length(RESPONSE_BITS, _TABLE_WIDTH):
        form = table[-1]
        for _ in range(_TABLE_WIDTH):
            form = compose(form, form)
        table.append(form)
    return table


class ClassGroup:
    """The group as the sigma engine sees it."""

    size: int = 2 * _COEFFICIENT_SIZE

    def combine(self, bases: Sequence[Form], exponents: Sequence[int]) -> Form:
        """The product of `base^exponent`."""
        result, other_bases, other_exponents = IDENTITY, [], []
        for base, exponent in zip(bases, exponents, strict=True):
            if base == F:
                result = compose(result, encode_message(exponent))
            elif base == generator() and exponent.bit_length() <= RESPONSE_BITS:
                factor = fixed_base(
                    _generator_table(),
                    _TABLE_WIDTH,
                    exponent,
                    zero=IDENTITY,
                    add=compose,
                    negate=invert,
                )
                result = compose(result, factor)
            else:
                other_bases.append(base)
                other_exponents.append(exponent)
        return compose(result, _interleaved(other_bases, other_exponents))

    def encode(self, form: Form) -> bytes:
        return b"".join(int(n).to_bytes(_COEFFICIENT_SIZE, "little", signed=True) for n in form[:2])

    def decode(self, data: bytes) -> Form:
        a = mpz(int.from_bytes(data[:_COEFFICIENT_SIZE], "little", signed=True))
        b = mpz(int.from_bytes(data[_COEFFICIENT_SIZE:], "little", signed=True))
        require(a > 0, "a form is not positive")
        c, remainder = divmod(b * b - DISCRIMINANT, 4 * a)
        require(remainder == 0, "a form has another discriminant")
        require(-a < b <= a and (a < c or (a == c and b >= 0)), "a form is not reduced")
        require(gmpy2.gcd(a, b, c) == 1, "a form is not primitive")
        # Non-squares have a component of order 2, which a proof would miss half the time.
        require(gmpy2.jacobi(a, SECOND_PRIME) == 1, "a form is not a square")
        return a, b, c


CLASS_GROUP = ClassGroup()


def power(base: Form, exponent: int) -> Form:
    return CLASS_GROUP.combine([base], [exponent])
