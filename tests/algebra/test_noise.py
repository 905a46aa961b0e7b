"""The sampler's distribution. Each bound is 6 deviations or more, as the noise has no seed."""

import math

import numpy as np
import pytest

from vfefl.algebra import noise

COUNT = 1_000_000


@pytest.fixture(scope="module", params=[64, 1024])
def drawn(request):
    return request.param, noise.gaussian(COUNT, request.param)


def test_the_distribution_is_a_rounded_gaussian(drawn):
    sigma, samples = drawn
    edges = np.arange(-4 * sigma, 4 * sigma + 1, sigma // 16) + 0.5
    below = [0, *(math.erfc(-edge / sigma / math.sqrt(2)) / 2 for edge in edges), 1]
    expected = COUNT * np.diff(below)
    found = np.bincount(np.searchsorted(edges, samples), minlength=len(expected))
    assert ((found - expected) ** 2 / expected).sum() < 270  # 129 degrees of freedom


def test_the_moments_are_right(drawn):
    sigma, samples = drawn
    assert abs(samples.mean()) < 6.5 * sigma / math.sqrt(COUNT)
    assert abs(samples.std() / sigma - 1) < 6.5 / math.sqrt(2 * COUNT)


def test_the_low_bits_are_uniform(drawn):
    share = COUNT / 16
    assert np.abs(np.bincount(drawn[1] & 15) - share).max() < 7 * math.sqrt(share)


@pytest.mark.parametrize("lag", [1, 2, COUNT // 2])
@pytest.mark.parametrize("power", [1, 2])
def test_samples_are_independent(drawn, lag, power):
    # Box-Muller makes its samples in pairs, half the array apart.
    values = drawn[1].astype(float) ** power
    assert abs(np.corrcoef(values[:-lag], values[lag:])[0, 1]) < 6.5 / math.sqrt(COUNT - lag)


@pytest.mark.parametrize("count", [0, 1, 2, 7])
def test_any_count_is_drawn(count):
    samples = noise.gaussian(count, 64)
    assert (samples.shape, samples.dtype) == ((count,), np.int64)


@pytest.mark.parametrize(("byte", "first"), [(0, 8777), (255, 0)])
def test_extreme_random_bytes_give_finite_noise(monkeypatch, byte, first):
    monkeypatch.setattr(noise.os, "urandom", lambda size: bytes([byte]) * size)
    assert noise.gaussian(2, 1024).tolist() == [first, 0]
