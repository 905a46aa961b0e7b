"""The class group against PARI."""

import hashlib
import json
import math
import random
import subprocess
import sys
from importlib.util import find_spec
from itertools import count, islice, product

import gmpy2
import pytest
from gmpy2 import mpz

from vfefl import InvalidMessage
from vfefl.algebra.classgroup import (
    CLASS_GROUP,
    DISCRIMINANT,
    IDENTITY,
    SECOND_PRIME,
    F,
    compose,
    decode_message,
    encode_message,
    generator,
    invert,
    power,
)
from vfefl.algebra.curve import ORDER

# cypari takes over SIGINT and needs the main thread, so it gets a process of its own.
PARI = """
import json, sys
from cypari import pari
forms = (pari(f"Vec(qfbred({line}))") for line in sys.stdin)
json.dump([[int(n) for n in form] for form in forms], sys.stdout)
"""
CUBE = mpz(ORDER) ** 3
ORDER_TWO = (CUBE, CUBE, (CUBE + SECOND_PRIME) // 4)


def pari(expressions):
    if not find_spec("cypari"):
        pytest.skip("cypari is not installed")
    text = "\n".join(expressions)
    run = subprocess.run(
        [sys.executable, "-c", PARI], input=text, text=True, capture_output=True, check=True
    )
    return [tuple(map(mpz, form)) for form in json.loads(run.stdout)]


def qfb(form):
    return "Qfb({},{},{})".format(*form)


def split_primes():
    return (n for n in count(2) if gmpy2.is_prime(n) and gmpy2.kronecker(DISCRIMINANT, n) == 1)


@pytest.fixture(scope="module")
def forms():
    """Generic forms, and forms whose first coefficients are small or share factors."""
    q, r, s = (f"qfbprimeform({DISCRIMINANT},{prime})" for prime in islice(split_primes(), 3))
    generic = f"{q}^{3**900}"
    expressions = [q, r, s, f"{q}^2*{r}", f"{q}^-1*{r}^3", f"{q}^40*{s}^-9", f"{q}^-45*{s}^-7"]
    expressions += [f"{q}^300", f"{q}^-250*{r}^30", generic, f"{generic}*{q}", f"{r}^{5**700}"]
    expressions += [f"{qfb(F)}*{q}", f"{qfb(F)}^12345*{r}^9"]
    found = [*pari(expressions), IDENTITY, F, encode_message(-7), ORDER_TWO]
    return found + [invert(form) for form in found]


def test_the_second_prime_is_the_first_that_fits():
    low, high = -(-(2**1826) // ORDER), 2**1827 // ORDER
    seed = int.from_bytes(hashlib.shake_256(b"vfefl class group 1").digest(256))
    sieve = gmpy2.primorial(20_000)
    candidates = (n for n in count(low + seed % (high - low)) if ORDER * n % 4 == 3)
    suitable = (n for n in candidates if gmpy2.jacobi(ORDER, n) == -1 and gmpy2.gcd(n, sieve) == 1)
    assert next(filter(gmpy2.is_prime, suitable)) == SECOND_PRIME
    assert (ORDER * SECOND_PRIME).bit_length() == 1827
    assert DISCRIMINANT == -CUBE * SECOND_PRIME


def test_the_generator_comes_from_the_smallest_split_prime():
    prime = next(split_primes())
    b = min(b for b in range(1, 2 * prime) if (b * b - DISCRIMINANT) % (4 * prime) == 0)
    form = qfb((prime, b, (b * b - DISCRIMINANT) // (4 * prime)))
    assert [generator()] == pari([f"{form}^{2 * ORDER}"])


def test_composition_agrees_with_pari(forms):
    pairs = list(product(forms, repeat=2))
    shared_factors = {math.gcd(x[0], y[0], (x[1] + y[1]) // 2) > 1 for x, y in pairs if x != y}
    assert shared_factors == {False, True}
    expected = pari(f"qfbcomp({qfb(x)},{qfb(y)})" for x, y in pairs)
    assert [compose(x, y) for x, y in pairs] == expected


def test_equal_forms_compose_as_a_square_does(forms):
    assert [compose(x, (*x,)[:2] + x[2:]) for x in forms] == [compose(x, x) for x in forms]


def test_the_inverse_is_reduced_and_cancels(forms):
    assert [invert(form) for form in forms] == pari(f"{qfb(form)}^-1" for form in forms)
    assert {compose(form, invert(form)) for form in forms} == {IDENTITY}


def test_powers_agree_with_pari(forms):
    draw = random.Random(0).getrandbits
    short = [0, 1, -1, 2, 31, 32, -33, 2**128 - 1, -draw(128)]
    cases = list(product([generator(), F, forms[9], IDENTITY], short))
    # The generator's table ends at 1233 bits.
    cases += [(generator(), n) for n in (2**1233 - 1, -(2**1233) + 1, 2**1233, draw(1024))]
    cases += [(forms[9], draw(1233)), (forms[11], -draw(513)), (F, draw(1233)), (F, ORDER)]
    assert [power(x, n) for x, n in cases] == pari(f"{qfb(x)}^({n})" for x, n in cases)


def test_a_product_of_powers_agrees_with_pari(forms):
    bases = [F, generator(), forms[9], forms[11], forms[0], forms[9]]
    exponents = [3**100, -(7**40), 5**300, -(2**127), 0, 11]
    terms = (f"{qfb(x)}^({n})" for x, n in zip(bases, exponents, strict=True))
    assert [CLASS_GROUP.combine(bases, exponents)] == pari(["*".join(terms)])


@pytest.mark.parametrize("message", [0, 1, 2, ORDER - 1, ORDER, -5, 3**150])
def test_a_message_decodes_and_adds(message):
    assert decode_message(encode_message(message)) == message % ORDER
    assert compose(encode_message(message), F) == encode_message(message + 1)


def test_only_messages_decode():
    with pytest.raises(InvalidMessage, match="does not decrypt"):
        decode_message(compose(generator(), F))


def test_squares_survive_encoding(forms):
    squares = [compose(form, form) for form in forms]
    assert [CLASS_GROUP.decode(CLASS_GROUP.encode(form)) for form in squares] == squares


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        (0, 1, "not positive"),
        (-1, 1, "not positive"),
        (4, 2, "another discriminant"),
        (1, -1, "not reduced"),
        (1, 3, "not reduced"),
        (ORDER**2, ORDER + 2 * ORDER**2, "not reduced"),
        (ORDER**2, ORDER**2, "not primitive"),
        (CUBE, CUBE, "not a square"),
    ],
    ids=range(8),
)
def test_a_false_form_is_refused(a, b, reason):
    with pytest.raises(InvalidMessage, match=reason):
        CLASS_GROUP.decode(CLASS_GROUP.encode((a, b)))


def test_a_form_with_its_ends_swapped_is_refused():
    a, b, c = next(x for n in count(1) if (x := power(generator(), n))[2].bit_length() < 1175)
    assert a < c
    with pytest.raises(InvalidMessage, match="not reduced"):
        CLASS_GROUP.decode(CLASS_GROUP.encode((c, -b)))
