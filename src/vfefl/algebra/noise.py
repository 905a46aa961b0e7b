"""Rounded Gaussian noise. Every bit comes from the operating system, so there is no seed."""

import os

import numpy as np
from numpy.typing import NDArray


def gaussian(count: int, sigma: int) -> NDArray[np.int64]:
    """Box-Muller on 53-bit uniform numbers, which reaches 8.5 deviations."""
    pairs = -(-count // 2)
    words = np.frombuffer(os.urandom(16 * pairs), dtype=np.uint64).reshape(2, pairs)
    uniform = ((words >> 11) + 1) * 2.0**-53
    radius, angle = sigma * np.sqrt(-2 * np.log(uniform[0])), 2 * np.pi * uniform[1]
    samples = np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])
    return np.asarray(np.rint(samples[:count]), dtype=np.int64)
