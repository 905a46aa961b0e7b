"""The defences that we compare against. Each needs to see every update in plaintext."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vfefl.errors import RoundSkipped

Floats = NDArray[np.floating[Any]]


class Context(NamedTuple):
    """What a plaintext rule may know besides the updates."""

    baseline: Floats
    sizes: NDArray[np.int64]
    """How many examples each sender holds."""
    attackers: int
    """How many attackers to allow for. The rule is told the true number."""


@dataclass(frozen=True)
class PlaintextRule:
    """`combine(updates, context)` returns the step, or a pair of it and each client's weight."""

    name: str
    combine: Callable[[Floats, Context], Floats | tuple[Floats, Floats]]


def cosines(updates: Floats, baseline: Floats) -> Floats:
    """0 for a zero vector."""
    lengths = np.linalg.norm(updates, axis=1) * np.linalg.norm(baseline)
    result: Floats = updates @ baseline / np.where(lengths > 0, lengths, 1)
    return result


def _weighted(updates: Floats, weights: NDArray[Any]) -> tuple[Floats, Floats]:
    shares = (weights / weights.sum()).astype(updates.dtype)
    return shares @ updates, shares


def fedavg(updates: Floats, context: Context) -> tuple[Floats, Floats]:
    """McMahan et al. (2017): the mean, weighted by the number of examples."""
    return _weighted(updates, context.sizes)


def _krum_choice(updates: Floats, attackers: int, keep: int) -> NDArray[np.bool_]:
    """The `keep` updates closest to their n - f - 2 nearest neighbours."""
    wide = updates.astype(np.float64)
    products = wide @ wide.T
    distances = np.diag(products)[:, None] + np.diag(products) - 2 * products
    np.fill_diagonal(distances, np.inf)
    neighbours = max(1, len(updates) - attackers - 2)
    scores = np.sort(distances)[:, :neighbours].sum(axis=1)
    return np.isin(np.arange(len(updates)), np.argsort(scores, kind="stable")[:keep])


def krum(updates: Floats, context: Context) -> tuple[Floats, Floats]:
    """Blanchard et al. (2017): the one most central update."""
    return _weighted(updates, _krum_choice(updates, context.attackers, 1))


def multi_krum(updates: Floats, context: Context) -> tuple[Floats, Floats]:
    """FedAvg of the n - f most central updates."""
    chosen = _krum_choice(updates, context.attackers, max(1, len(updates) - context.attackers))
    return _weighted(updates, chosen * context.sizes)


def _trimmed(updates: Floats, cut: int) -> Floats:
    cut = min(cut, (len(updates) - 1) // 2)
    middle: Floats = np.sort(updates, axis=0)[cut : len(updates) - cut].mean(axis=0)
    return middle


def median(updates: Floats, context: Context) -> Floats:
    """Yin et al. (2018): each coordinate's median."""
    return _trimmed(updates, len(updates))


def trimmed_mean(updates: Floats, context: Context) -> Floats:
    """Yin et al. (2018): each coordinate's mean without its f largest and f smallest values."""
    return _trimmed(updates, context.attackers)


def fltrust(updates: Floats, context: Context) -> tuple[Floats, Floats]:
    """Cao et al. (2021): the mean of the updates at the baseline's norm, weighted by cosine."""
    trust = np.maximum(cosines(updates, context.baseline), 0)
    if not trust.any():
        raise RoundSkipped("no update has a positive cosine with the baseline")
    lengths = np.linalg.norm(updates, axis=1, keepdims=True)
    scales = np.linalg.norm(context.baseline) / np.where(lengths > 0, lengths, 1)
    return _weighted(updates * scales, trust)


BASELINES = {
    rule.name: rule
    for rule in (
        PlaintextRule("fedavg", fedavg),
        PlaintextRule("krum", krum),
        PlaintextRule("multi-krum", multi_krum),
        PlaintextRule("median", median),
        PlaintextRule("trimmed-mean", trimmed_mean),
        PlaintextRule("fltrust", fltrust),
    )
}
