"""FFT ring products and reduction against Python's integers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference.groups import N, Q, inner, little, numbers_of, ring_elements, ring_product

from vfefl.algebra import ring
from vfefl.algebra.exact import carry_out, limbs_of
from vfefl.updates.encoding import MAX_PARAMETERS, Encoding

TOP = 2**48 - 1
_rng = np.random.default_rng(0)
PATTERNS = {
    "constant": np.ones(N, dtype=np.int64),
    "alternating": (-1) ** np.arange(N),
    # All its weight lies at one root of X^N + 1, where the FFT's values are largest.
    "resonant": np.where(np.cos(np.pi * 5 * np.arange(N) / N) > 0, 1, -1),
    "random": _rng.choice([-1, 1], N),
}


def as_limbs(numbers):
    return limbs_of(little(numbers, 6), 1, len(numbers))


def test_the_oracle_is_the_schoolbook_product():
    a, b = _rng.integers(-TOP, TOP, (2, N)).tolist()
    product = ring_product(a, b)
    for k in (0, 1, 1000, N - 1):
        assert product[k] == sum(a[i] * b[k - i] * (1 if i <= k else -1) for i in range(N))


@pytest.mark.parametrize("right", PATTERNS)
@pytest.mark.parametrize("left", PATTERNS)
def test_products_are_exact_at_the_largest_magnitudes(left, right):
    unsigned, signed = (TOP * (PATTERNS[left] > 0)).tolist(), TOP * PATTERNS[right][None]
    expected = ring_product(unsigned, signed[0].tolist())
    digits = ring.multiply(as_limbs(unsigned), signed)
    assert carry_out(digits)[0].tolist() == expected
    assert ring.reduce(digits)[0].tolist() == [n % Q for n in expected]


@pytest.mark.parametrize("bits", [0, 13, 16, 17, 34])
def test_one_key_multiplies_many_elements(bits):
    key = _rng.integers(-(2**bits), 2**bits + 1, N)
    products = ring.reduce(ring.multiply(ring.public_elements(0, 2), key))
    expected = [[n % Q for n in ring_product(a, key.tolist())] for a in ring_elements(2)]
    assert products.tolist() == expected


@settings(max_examples=200)
@given(st.lists(st.integers(-(2**61), 2**61) | st.sampled_from([Q, -Q, 0]), min_size=1, max_size=8))
def test_reduction_is_the_remainder(digits):
    expected = sum(digit << 16 * place for place, digit in enumerate(digits)) % Q
    assert ring.reduce(np.array(digits, dtype=np.int64)[:, None]).tolist() == [expected]


def test_conjugation_transposes_a_product():
    a, x, y = _rng.integers(-1000, 1000, (3, N))
    forward, back = ring_product(a.tolist(), x.tolist()), ring.conjugate(a).tolist()
    assert inner(forward, y.tolist()) == inner(x.tolist(), ring_product(back, y.tolist()))


@pytest.mark.parametrize("entry", [0, Q - 2**16, Q - 2**32 + 58, Q - 1, Q, Q + 1, TOP])
def test_entries_are_reduced_exactly_below_the_modulus(entry):
    packed = ring.pack(np.array([[5, entry, Q - 1]]))
    assert numbers_of(packed.tobytes(), 6) == [5, entry, Q - 1]
    assert ring.all_reduced(packed) == (entry < Q)


def test_a_public_element_depends_on_its_index_alone():
    expected = [entry for element in ring_elements(5)[3:] for entry in element]
    assert numbers_of(ring.public_elements(3, 2).tobytes(), 6) == expected


def test_no_public_entry_reaches_the_modulus():
    # Padding adds less than a row, and rows grow with the model.
    limit = MAX_PARAMETERS["lattice"]
    blocks = (limit + 2 * Encoding(limit, "lattice").length) // N
    for first in range(0, blocks, 128):
        assert ring.all_reduced(ring.public_elements(first, 128))
