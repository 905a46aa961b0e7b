"""The ring Z_Q[X]/(X^N + 1). An element is the last axis of an array, or the last before limbs."""

import hashlib

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from vfefl.algebra.exact import LIMB_BITS, Digits, Limbs, Operand, limb_count, limbs_of, planes
from vfefl.updates.encoding import RING_DEGREE, RING_MODULUS

ENTRY_SIZE = 6
_HALF = RING_DEGREE // 2
_OVERFLOW = 2 ** (8 * ENTRY_SIZE) - RING_MODULUS
_TWIST = np.exp(1j * np.pi * np.arange(_HALF) / RING_DEGREE)
_EXPANSION_KEY = hashlib.sha256(b"vfefl ring elements 1").digest()


def public_elements(first: int, count: int) -> Limbs:
    """a_first and those after it: the AES-256-CTR stream of a fixed key, 6 bytes an entry.

    No entry within the limit on parameters reaches Q (a test looks), so none needs rejecting.
    """
    size = RING_DEGREE * ENTRY_SIZE
    counter = modes.CTR((first * size // 16).to_bytes(16))
    stream = Cipher(algorithms.AES(_EXPANSION_KEY), counter).encryptor()
    return limbs_of(stream.update(bytes(count * size)), count, RING_DEGREE)


def reduce(digits: Digits) -> NDArray[np.int64]:
    """The numbers mod Q, by Horner's rule with 2^48 = 59."""
    total = digits[-1]
    for digit in digits[-2::-1]:
        total = (total >> 32) * _OVERFLOW + ((total & 0xFFFFFFFF) << LIMB_BITS) + digit
    return np.asarray(total - total // RING_MODULUS * RING_MODULUS)  # faster than NumPy's %


def pack(entries: NDArray[np.int64]) -> Limbs:
    return np.ascontiguousarray(entries, dtype="<i8")[..., None].view("<u2")[..., :3]


def all_reduced(entries: Limbs) -> bool:
    """Whether every entry is below Q."""
    near_top = entries[entries[..., 2] == 0xFFFF]
    return not ((near_top[:, 1] == 0xFFFF) & (near_top[:, 0] > 0xFFFF - _OVERFLOW)).any()


def conjugate(elements: NDArray[np.int64]) -> NDArray[np.int64]:
    """X -> 1/X, which turns a product into its transpose."""
    return np.concatenate([elements[..., :1], -elements[..., :0:-1]], axis=-1)


def _spectra(elements: Operand) -> NDArray[np.complex128]:
    limbs = planes(elements, limb_count(elements))
    folded = np.empty((*limbs.shape[:-1], _HALF), dtype=np.complex128)
    folded.real, folded.imag = limbs[..., :_HALF], limbs[..., _HALF:]
    folded *= _TWIST
    return np.fft.fft(folded, out=folded)


def multiply(left: Operand, right: Operand) -> Digits:
    """The products over the integers. `right` is one element, or as many as `left`.

    A digit sums at most three products of 16-bit limbs, so the FFT's error stays far below 1/2.
    """
    a, b = _spectra(left), _spectra(right)
    spectra = np.zeros((len(a) + len(b) - 1, *a.shape[1:]), dtype=np.complex128)
    for place, limb in enumerate(b):
        spectra[place : place + len(a)] += a * limb
    folded = np.fft.ifft(spectra, out=spectra)
    folded *= _TWIST.conj()
    digits = np.empty((*folded.shape[:-1], RING_DEGREE), dtype=np.int64)
    np.rint(folded.real, out=digits[..., :_HALF], casting="unsafe")
    np.rint(folded.imag, out=digits[..., _HALF:], casting="unsafe")
    return digits
