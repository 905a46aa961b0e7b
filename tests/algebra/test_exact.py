"""Products on float64 limbs against Python's integers."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vfefl.algebra.exact import bytes_of, carry_out, combinations, inner_products, limbs_of
from vfefl.parallel import using_threads
from vfefl.updates.encoding import MAX_PARAMETERS, Encoding

# Machine integers by their range, and wide numbers by their size in bytes.
KINDS = [("u1", 0, 1), ("i4", -(2**31), 2**31 - 1), *(("wide", 0, 256**n - 1) for n in (6, 16, 32))]
KINDS += [("i8", -(2**bits), 2**bits - (bits == 63)) for bits in (0, 15, 16, 32, 47, 48, 63)]


def operand(kind, rows, columns, seed):
    """A matrix as the package takes it and as Python's integers, with many extreme entries."""
    (dtype, low, high), draw = kind, random.Random(seed)
    pool = [low, high, 0, *(draw.randint(low, high) for _ in range(5))]
    numbers = np.array(draw.choices(pool, k=rows * columns), dtype=object).reshape(rows, columns)
    if dtype == "wide":
        return limbs_of(bytes_of(numbers.flat, high.bit_length() // 8), rows, columns), numbers
    return numbers.astype(dtype), numbers


kinds, heights = st.sampled_from(KINDS), st.integers(1, 4)


@settings(max_examples=120)
@given(kinds, kinds, heights, heights, st.integers(1, 40), st.integers(1, 40), st.integers())
def test_inner_products_are_exact(left_kind, right_kind, m, n, left_width, right_width, seed):
    left, a = operand(left_kind, m, left_width, seed)
    right, b = operand(right_kind, n, right_width, seed + 1)
    width = min(left_width, right_width)
    assert inner_products(left, right).tolist() == (a[:, :width] @ b[:, :width].T).tolist()
    assert inner_products(left, left).tolist() == (a @ a.T).tolist()


@settings(max_examples=120)
@given(kinds, kinds, heights, st.integers(1, 20), st.integers(1, 20), st.integers())
def test_combinations_are_exact(left_kind, right_kind, m, rows, columns, seed):
    left, a = operand(left_kind, m, rows, seed)
    right, b = operand(right_kind, rows, columns, seed + 1)
    assert carry_out(combinations(left, right)).tolist() == (a @ b).tolist()


@pytest.mark.parametrize("threads", [1, 3])
def test_products_that_span_many_pieces_are_exact(threads):
    (wide, a), (short, b) = operand(KINDS[4], 2, 30_001, 0), operand(KINDS[-3], 2, 30_001, 1)
    coefficients, c = operand(KINDS[3], 1, 2, 2)
    with using_threads(threads):
        assert inner_products(wide, short).tolist() == (a @ b.T).tolist()
        assert carry_out(combinations(coefficients, short)).tolist() == (c @ b).tolist()


def test_the_longest_row_of_the_largest_limbs_is_exact():
    length = max(Encoding(count, cipher).length for cipher, count in MAX_PARAMETERS.items())
    assert length < 2**21
    row = np.full((1, length, 16), 0xFFFF, dtype=np.uint16)
    assert inner_products(row, row)[0, 0] == length * (2**256 - 1) ** 2
