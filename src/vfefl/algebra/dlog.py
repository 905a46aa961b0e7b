"""Bounded discrete logs to the base e(g, h), by baby steps and giant steps outward from 0."""

import math
from functools import lru_cache

from py_arkworks_bls12381 import GT

from vfefl.algebra.curve import G1, G2, times

_MOST_BABY_STEPS = 1 << 18  # about 180 MB


def _power(exponent: int) -> GT:
    return GT.pairing(times(G1.generator, exponent), G2.generator)


class LogTable:
    def __init__(self, size: int) -> None:
        self._size = size
        self._down, self._up = _power(-size), _power(size)
        self._logs: dict[GT, int] = {}
        element, base = _power(-(size // 2)), _power(1)
        for log in range(-(size // 2), size - size // 2):
            self._logs[element] = log
            element *= base

    def log(self, element: GT, bound: int) -> int | None:
        """The log, or None. Every log up to `bound` in absolute value is found."""
        find, lowered, raised = self._logs.get, element, element
        for offset in range(0, bound + self._size, self._size):
            if (log := find(lowered)) is not None:
                return log + offset
            if (log := find(raised)) is not None:
                return log - offset
            lowered *= self._down
            raised *= self._up
        return None


_cached_table = lru_cache(maxsize=2)(LogTable)


def log_table(total_search: int) -> LogTable:
    """A table for logs whose absolute values add up to about `total_search`."""
    return _cached_table(min(_MOST_BABY_STEPS, 2 << math.isqrt(total_search).bit_length()))
