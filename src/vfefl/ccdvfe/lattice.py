"""The lattice cipher: block b of v is sent as a_b*x + v_b mod Q, and v's noise is the error."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vfefl.algebra import ring
from vfefl.algebra.exact import Limbs, combinations
from vfefl.parallel import pieces, thread_map
from vfefl.updates.encoding import RING_DEGREE, RING_MODULUS

_BLOCKS_AT_ONCE = 16
_ROWS_AT_ONCE = 32


def _key_stream(part: slice, key: NDArray[np.int64]) -> NDArray[np.int64]:
    return ring.multiply(ring.public_elements(part.start, part.stop - part.start), key)


def encrypt(rows: NDArray[np.int64], key: NDArray[np.int64]) -> memoryview:
    blocks = rows.reshape(-1, RING_DEGREE)
    encrypted = np.empty((*blocks.shape, ring.ENTRY_SIZE // 2), dtype="<u2")

    def fill(part: slice) -> None:
        digits = _key_stream(part, key)
        digits[0] += blocks[part]
        encrypted[part] = ring.pack(ring.reduce(digits))

    thread_map(fill, pieces(len(blocks), _BLOCKS_AT_ONCE))
    return encrypted.data.cast("B")


def decrypt(
    ciphertexts: Sequence[Limbs], weights: Sequence[int], key: NDArray[np.int64]
) -> NDArray[np.int64]:
    """The weighted sum of the updates, given the same sum of their keys."""
    blocks = [c.reshape(-1, RING_DEGREE, c.shape[-1]) for c in ciphertexts]
    total = np.empty(blocks[0].shape[:2], dtype=np.int64)

    def fill(part: slice) -> None:
        # The limits on clients and weights keep these sums of limbs below 2^35.
        limbs = np.zeros(blocks[0][part].shape, dtype=np.int64)
        for weight, encrypted in zip(weights, blocks, strict=True):
            limbs += encrypted[part] * np.uint32(weight)
        digits = _key_stream(part, -key)
        digits[: ring.ENTRY_SIZE // 2] += np.moveaxis(limbs, -1, 0)
        digits[0] += RING_MODULUS // 2
        total[part] = ring.reduce(digits) - RING_MODULUS // 2

    thread_map(fill, pieces(len(total), _BLOCKS_AT_ONCE))
    return total.reshape(ciphertexts[0].shape[:2])


def key_tests(alpha: Limbs, rho: Limbs) -> Limbs:
    """kappa, for which <kappa_t, x> = <rho_t, sum_b alpha_tb * (row b of a*x)> mod Q."""
    (tests, rows, _), length = alpha.shape, rho.shape[1]
    per_row = length // RING_DEGREE

    def combined(part: slice) -> NDArray[np.int64]:
        count = part.stop - part.start
        elements = ring.public_elements(part.start * per_row, count * per_row)
        return ring.reduce(combinations(alpha[:, part], elements.reshape(count, length, -1)))

    mixed = np.sum(thread_map(combined, pieces(rows, _ROWS_AT_ONCE)), axis=0) % RING_MODULUS
    products = ring.multiply(
        ring.conjugate(mixed.reshape(tests, per_row, RING_DEGREE)),
        rho.reshape(tests, per_row, RING_DEGREE, -1),
    )
    return ring.pack(ring.reduce(products.sum(axis=2)))
