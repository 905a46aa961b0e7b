"""Signed-window recodings, in the group of the integers."""

from itertools import pairwise
from operator import add, neg

from hypothesis import given
from hypothesis import strategies as st

from vfefl.algebra.windows import fixed_base, sliding_digits, table_length

near_powers = st.builds(
    lambda bits, offset, sign: sign * (2**bits + offset),
    st.integers(0, 300),
    st.integers(-2, 2),
    st.sampled_from([1, -1]),
)
numbers, widths = st.integers(-(2**300), 2**300) | near_powers, st.integers(2, 7)


@given(numbers, widths)
def test_sliding_digits_are_odd_short_and_apart(number, width):
    digits = sliding_digits(number, width)
    assert sum(digit << position for position, digit in digits.items()) == number
    assert all(digit % 2 and abs(digit) < 2 ** (width - 1) for digit in digits.values())
    assert all(high - low >= width for low, high in pairwise(digits))


@given(numbers, widths)
def test_a_table_of_the_stated_length_gives_the_multiple(number, width):
    table = [7 << width * index for index in range(table_length(number.bit_length(), width))]
    assert fixed_base(table, width, number, zero=0, add=add, negate=neg) == 7 * number
