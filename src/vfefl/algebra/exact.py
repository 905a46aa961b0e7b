"""Exact integer matrix products on float64 BLAS.

Numbers are cut into 16-bit limbs, so a sum of up to 2^21 products of limbs is exact. An operand is
an array of machine integers or, for wider numbers, of uint16 with the limbs on an extra last axis.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfefl.parallel import pieces, thread_map, thread_shares

type Bytes = bytes | memoryview
type Limbs = NDArray[np.uint16]
type Operand = NDArray[Any]
type Digits = NDArray[np.int64]
"""Numbers as `sum(digits[i] << 16 * i)`, before any carry."""

LIMB_BITS = 16
_LIMB_MASK = (1 << LIMB_BITS) - 1
_CARRY_LIMBS = 4
_FLOATS_IN_CACHE = 1 << 17


def limbs_of(data: Bytes, *shape: int) -> Limbs:
    """View little-endian numbers of one even width as an array of this shape."""
    return np.frombuffer(data, dtype="<u2").reshape(*shape, -1)


def bytes_of(numbers: Iterable[int], size: int, *, signed: bool = False) -> bytes:
    return b"".join([number.to_bytes(size, "little", signed=signed) for number in numbers])


def split_bytes(data: Bytes | NDArray[Any], size: int) -> list[bytes]:
    parts: list[bytes] = np.frombuffer(data, dtype=f"V{size}").tolist()
    return parts


def integers_of(data: Bytes | NDArray[Any], size: int, *, signed: bool = False) -> list[int]:
    return [int.from_bytes(part, "little", signed=signed) for part in split_bytes(data, size)]


def limb_count(operand: Operand) -> int:
    if operand.dtype == np.uint16:
        return int(operand.shape[-1])
    bits = max(int(operand.max()), -int(operand.min()), 1).bit_length()
    return -(-bits // LIMB_BITS)


def planes(operand: Operand, count: int) -> NDArray[np.float64]:
    """The `count` limbs as floats, along a new first axis. The top one carries the sign."""
    if operand.dtype == np.uint16:
        return np.ascontiguousarray(np.moveaxis(operand, -1, 0), dtype=np.float64)
    result = np.empty((count, *operand.shape))
    for plane in result[:-1]:
        np.bitwise_and(operand, _LIMB_MASK, out=plane, casting="unsafe")
        operand = operand >> LIMB_BITS
    result[-1] = operand
    return result


def _digits(products: NDArray[np.float64]) -> Digits:
    """Add up the products of limbs, indexed by the first two axes, that have the same place."""
    left, right, *shape = products.shape
    digits = np.zeros((left + right - 1, *shape), dtype=np.int64)
    for place, row in enumerate(products):
        digits[place : place + right] += row.astype(np.int64)
    return digits


def carry_out(digits: Digits) -> NDArray[np.object_]:
    """The numbers as Python integers."""
    limbs = np.empty((*digits.shape[1:], len(digits) + _CARRY_LIMBS), dtype="<u2")
    carry = np.zeros(digits.shape[1:], dtype=np.int64)
    for place in range(limbs.shape[-1]):
        if place < len(digits):
            carry += digits[place]
        limbs[..., place] = carry & _LIMB_MASK
        carry >>= LIMB_BITS
    numbers = integers_of(limbs, 2 * limbs.shape[-1], signed=True)
    return np.array(numbers, dtype=object).reshape(digits.shape[1:])


def _column_pieces(columns: int, floats_per_column: int) -> list[slice]:
    return pieces(columns, max(512, _FLOATS_IN_CACHE // floats_per_column))


def inner_products(left: Operand, right: Operand) -> NDArray[np.object_]:
    """`left @ right.T`. The narrower matrix counts as padded with zeros."""
    columns = min(left.shape[1], right.shape[1])
    left_limbs, right_limbs = limb_count(left[:, :columns]), limb_count(right[:, :columns])
    height, width = left_limbs * len(left), right_limbs * len(right)
    parts = _column_pieces(columns, height + width)

    def partial_sum(share: slice) -> NDArray[np.float64]:
        total = np.zeros((height, width))
        for part in parts[share]:
            a = planes(left[:, part], left_limbs).reshape(height, -1)
            b = a if right is left else planes(right[:, part], right_limbs).reshape(width, -1)
            total += a @ b.T
        return total

    total = np.sum(thread_map(partial_sum, thread_shares(len(parts), 4)), axis=0)
    by_limb = total.reshape(left_limbs, len(left), right_limbs, len(right))
    return carry_out(_digits(by_limb.swapaxes(1, 2)))


def combinations(coefficients: Operand, matrix: Operand) -> Digits:
    """`coefficients @ matrix`, for few rows of coefficients."""
    left, limbs = planes(coefficients, limb_count(coefficients)), limb_count(matrix)
    flat = left.reshape(-1, len(matrix))

    def piece(part: slice) -> Digits:
        products = flat @ planes(matrix[:, part], limbs)
        return _digits(products.reshape(limbs, *left.shape[:2], -1))

    parts = _column_pieces(matrix.shape[1], limbs * (len(matrix) + len(flat)))
    return np.concatenate(list(map(piece, parts)), axis=-1)
