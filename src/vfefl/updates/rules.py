"""Rules turn the accepted clients' cosines with the baseline into weights."""

import copy
from collections.abc import Callable, Hashable, Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vfefl.errors import InputError, RoundSkipped
from vfefl.updates.crowd import capped
from vfefl.updates.encoding import MAX_WEIGHT, SCORE_UNIT

type Rule = Callable[[NDArray[np.float64]], ArrayLike]
"""Cosines in, one non-negative weight each out. Only the weights' ratios matter."""


def paper(cosines: NDArray[np.float64]) -> NDArray[np.float64]:
    """The paper's rule: the cosine, or zero where it is negative."""
    return np.maximum(cosines, 0.0)


def banded(cosines: NDArray[np.float64]) -> NDArray[np.float64]:
    """No client outweighs the median one, because an attacker can pick its own cosine."""
    high = max(0.0, float(np.sort(cosines)[(len(cosines) - 1) // 2]))
    low = min(0.0, high - 0.5)
    ceiling = high + 0.25
    weights = np.clip((cosines - low) / (high - low), 0.0, 1.0)
    return weights * ceiling / np.maximum(cosines, ceiling)


class Tracked:
    """`banded`, less for a client whose mean cosine over all rounds lags the best clients'.

    The yardstick is the upper quartile, which stays honest when most clients are not. Use one
    instance for one training run. Its memory is not stored, so a restarted server begins afresh.
    """

    def __init__(self) -> None:
        self._history: dict[Hashable, tuple[float, int]] = {}

    def __call__(
        self, cosines: NDArray[np.float64], clients: Iterable[Hashable] | None = None
    ) -> NDArray[np.float64]:
        """Record a round and weigh it. Without `clients`, they are known by position."""
        means = np.empty(len(cosines))
        for place, client in enumerate(range(len(cosines)) if clients is None else clients):
            total, rounds = self._history.get(client, (0.0, 0))
            total, rounds = self._history[client] = total + float(cosines[place]), rounds + 1
            means[place] = total / rounds
        enough = float(np.quantile(means, 0.75)) / 2
        return banded(cosines) * (np.clip(means / enough, 0.0, 1.0) if enough > 0 else 1.0)


RULES: dict[str, Rule] = {"banded": banded, "paper": paper, "tracked": Tracked()}


def unshared(rule: Rule) -> Rule:
    """A rule with a memory must not carry it from one run into another."""
    return copy.deepcopy(rule) if isinstance(rule, Tracked) else rule


def resolve_rule(rule: str | Rule) -> Rule:
    if callable(rule):
        return rule
    if not isinstance(rule, str) or rule not in RULES:
        raise InputError(f"rule must be {', '.join(RULES)} or a function, not {rule!r}")
    return unshared(RULES[rule])


def assign_weights[Key](rule: Rule, scores: Mapping[Key, int], crowd: int) -> dict[Key, int]:
    """Integer weights, clipped so that no client holds more than 1/crowd of their sum."""
    if len(scores) < crowd:
        raise RoundSkipped(f"{len(scores)} updates were accepted, and the crowd is {crowd}")
    cosines = np.array(list(scores.values())) / SCORE_UNIT
    chosen = rule(cosines, scores) if isinstance(rule, Tracked) else rule(cosines)
    raw = np.asarray(chosen, dtype=np.float64)
    if raw.shape != (len(scores),) or not np.isfinite(raw).all() or (raw < 0).any():
        raise InputError("the rule must return one finite, non-negative weight for each cosine")
    weights = np.rint(raw / (raw.max() or 1.0) * MAX_WEIGHT).astype(int)
    if (positive := np.count_nonzero(weights)) < crowd:
        raise RoundSkipped(f"{positive} clients have a positive weight, and the crowd is {crowd}")
    return dict(zip(scores, capped(weights.tolist(), crowd), strict=True))
