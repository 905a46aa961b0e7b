"""Unit vectors as bounded integers, and the sizes that follow from a model's size."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfefl.errors import InputError
from vfefl.parallel import pieces

RING_DEGREE = 2048
RING_MODULUS = 2**48 - 59
MAX_WEIGHT = 127
SCORE_UNIT = 1024
CIPHERS = ("auto", "pairing", "lattice")
MAX_PARAMETERS = {"pairing": 1_000_000, "lattice": 130_000_000}
ENTRIES_AT_ONCE = 1 << 16
"""Arithmetic goes in slices of this length, so that no temporary is as large as the model."""
_LARGEST_AUTO_PAIRING = 1024


def check_cipher(cipher: str) -> str:
    if cipher not in CIPHERS:
        raise InputError(f"cipher must be one of {', '.join(CIPHERS)}, not {cipher!r}")
    return cipher


@dataclass(frozen=True)
class Encoding:
    """How `parameters` numbers fill `rows` rows of `length` integers."""

    parameters: int
    cipher: str

    @classmethod
    def choose(cls, parameters: int, cipher: str, clients: int = 1) -> Encoding:
        """Resolve `auto`, and refuse sizes past the limits."""
        if check_cipher(cipher) == "auto":
            cipher = "pairing" if parameters <= _LARGEST_AUTO_PAIRING else "lattice"
        if not 1 <= parameters <= MAX_PARAMETERS[cipher]:
            raise InputError(
                f"the {cipher} cipher takes 1 to {MAX_PARAMETERS[cipher]:,} parameters, "
                f"not {parameters:,}"
            )
        encoding = cls(parameters, cipher)
        # The weighted sum must not wrap around the ring's modulus.
        most = (RING_MODULUS // 2) // (MAX_WEIGHT * encoding.bound)
        if encoding.lattice and clients > most:
            raise InputError(
                f"a round with {parameters:,} parameters takes at most {most:,} clients, "
                f"not {clients:,}"
            )
        return encoding

    @property
    def lattice(self) -> bool:
        return self.cipher == "lattice"

    @cached_property
    def length(self) -> int:
        """L. About (d/2)^(1/3) rows balance the proof's cost per row against that per column."""
        rows = max(1, round((self.parameters / 2) ** (1 / 3)))
        length = max(16, -(-self.parameters // rows))
        return length + -length % RING_DEGREE if self.lattice else length

    @property
    def rows(self) -> int:
        return -(-self.parameters // self.length)

    @property
    def size(self) -> int:
        """M, the number of entries with padding."""
        return self.rows * self.length

    @property
    def sigma(self) -> int:
        """The noise's deviation. For Ring-LWE it must be at least 8 times the largest weight."""
        return 1024 if self.lattice else 64

    @property
    def _root(self) -> int:
        return math.isqrt(self.size - 1) + 1

    @property
    def bound(self) -> int:
        """R, the proven bound on an encoded update's norm."""
        return 512 * self.sigma * self._root

    @property
    def scale(self) -> int:
        """S, which leaves room under R for rounding and noise."""
        return self.bound - (self.sigma + 1) * (self._root + 10)

    @property
    def baseline_norm(self) -> float:
        return SCORE_UNIT * math.sqrt(self.size)

    def _rounded(self, unit: NDArray[np.float64], norm: float, dtype: str) -> NDArray[Any]:
        padded = np.zeros(self.size, dtype=dtype)
        for part in pieces(self.parameters, ENTRIES_AT_ONCE):
            np.rint(unit[part] * norm, out=padded[part], casting="unsafe")
        return padded.reshape(self.rows, self.length)

    def encode_update(self, unit: NDArray[np.float64]) -> NDArray[np.int64]:
        """The rows of v before noise."""
        return self._rounded(unit, self.scale, "int64")

    def encode_baseline(self, unit: NDArray[np.float64]) -> NDArray[np.int32]:
        """The rows of w."""
        return self._rounded(unit, self.baseline_norm, "<i4")


def dot(a: NDArray[Any], b: NDArray[Any]) -> int:
    """The inner product of two matrices, where it is known to fit 63 bits."""
    return int(np.einsum("ij,ij", a, b, dtype=np.int64))


@dataclass(frozen=True, eq=False)
class Yardstick:
    """The integer baseline that scores are measured against."""

    encoding: Encoding
    baseline: NDArray[np.int32]

    @cached_property
    def step(self) -> int:
        norm = math.isqrt(dot(self.baseline, self.baseline))
        return self.encoding.bound * norm // SCORE_UNIT + 1

    def score(self, update: NDArray[np.int64]) -> int:
        """The cosine with the baseline, in units of 1/1024, rounded down."""
        return dot(update, self.baseline) // self.step
