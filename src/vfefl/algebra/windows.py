"""Signed-window recodings, and fixed-base multiplication in any group."""

from collections import defaultdict
from collections.abc import Callable, Sequence


def _centred_low_bits(number: int, width: int) -> int:
    half = 1 << (width - 1)
    return ((number + half) & (2 * half - 1)) - half


def sliding_digits(number: int, width: int) -> dict[int, int]:
    """Odd signed digits by bit position, at least `width` apart."""
    digits, position = {}, 0
    while number:
        zeros = (number & -number).bit_length() - 1
        number >>= zeros
        position += zeros
        digits[position] = _centred_low_bits(number, width)
        number -= digits[position]
    return digits


def table_length(bits: int, width: int) -> int:
    """How many entries `fixed_base` needs for multipliers of this many bits."""
    return (bits + 1) // width + 1


def fixed_base[Element](
    table: Sequence[Element],
    width: int,
    multiplier: int,
    *,
    zero: Element,
    add: Callable[[Element, Element], Element],
    negate: Callable[[Element], Element],
) -> Element:
    """Yao's method: `multiplier * table[0]`, where `table[i] = 2^(width * i) * table[0]`."""
    buckets = defaultdict(list)
    index = 0
    while multiplier:
        digit = _centred_low_bits(multiplier, width)
        buckets[abs(digit)].append(table[index] if digit >= 0 else negate(table[index]))
        multiplier = (multiplier - digit) >> width
        index += 1
    running = total = zero
    for digit in range(max(buckets, default=0), 0, -1):
        for entry in buckets[digit]:
            running = add(running, entry)
        total = add(total, running)
    return total
