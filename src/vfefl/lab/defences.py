"""One interface over our protocol and the plaintext baselines."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from vfefl.errors import InputError, RoundSkipped
from vfefl.lab.baselines import BASELINES, Context, Floats, PlaintextRule, cosines
from vfefl.lab.faults import Faults
from vfefl.lab.settings import Settings, choose, name_of
from vfefl.local import LocalFederation
from vfefl.updates.encoding import MAX_WEIGHT, SCORE_UNIT
from vfefl.updates.rules import RULES, Rule, Tracked, assign_weights, unshared
from vfefl.updates.tally import NO_REPLY, RoundResult

type RuleChoice = str | Rule | PlaintextRule
ALL_RULES: dict[str, Rule | PlaintextRule] = {**RULES, **BASELINES}


def resolve_rule(rule: RuleChoice) -> tuple[str, Rule | PlaintextRule]:
    if isinstance(rule, PlaintextRule):
        return rule.name, rule
    return (name_of(rule), rule) if callable(rule) else (rule, choose("rule", rule, ALL_RULES))


class Defence(Protocol):
    def aggregate(self, updates: Floats, baseline: Floats, faults: Faults) -> RoundResult[int]:
        """One round. `updates` has a row for each client, absent or not."""

    def preview(self, updates: Floats, baseline: Floats) -> Floats:
        """An attacker's estimate of the step. Raises RoundSkipped if there would be none."""


class ProtocolDefence:
    def __init__(self, federation: LocalFederation, rule: Rule) -> None:
        """`rule` is the attackers' copy. It hears the same scores as the server's."""
        self._federation, self._rule = federation, rule
        self._crowd = federation.federation.crowd

    def aggregate(self, updates: Floats, baseline: Floats, faults: Faults) -> RoundResult[int]:
        def intercept(stage: str, client: int, data: bytes) -> bytes | None:
            if stage == "ciphertext" and client == faults.forger:
                return self._federation.forge_proof(client, data)
            return None if stage == "key-share" and client in faults.leaving else data

        sent = [None if client in faults.absent else row for client, row in enumerate(updates)]
        result = self._federation.aggregate(sent, baseline=baseline, intercept=intercept)
        if isinstance(self._rule, Tracked) and len(result.scores) >= self._crowd:
            self._rule(np.array(list(result.scores.values())), result.scores)
        return result

    def preview(self, updates: Floats, baseline: Floats) -> Floats:
        scores = np.floor(np.nan_to_num(cosines(updates, baseline)) * SCORE_UNIT).astype(int)
        weights = assign_weights(unshared(self._rule), dict(enumerate(scores)), self._crowd)
        lengths = np.linalg.norm(updates, axis=1)
        factors = np.array(list(weights.values()), np.float32) / np.where(lengths > 0, lengths, 1)
        total: Floats = factors @ updates
        return total * float(np.linalg.norm(baseline) / (np.linalg.norm(total) or 1))


class PlaintextDefence:
    """A baseline has no proofs and no key shares, so only absence affects it."""

    def __init__(self, rule: PlaintextRule, sizes: NDArray[np.int64], attackers: int) -> None:
        self._rule, self._sizes, self._attackers = rule, sizes, attackers

    def _combine(
        self, updates: Floats, baseline: Floats, sizes: NDArray[np.int64]
    ) -> tuple[Floats, Floats | None]:
        combined = self._rule.combine(updates, Context(baseline, sizes, self._attackers))
        step, shares = combined if isinstance(combined, tuple) else (combined, None)
        if np.shape(step) != baseline.shape or (shares is not None and len(shares) != len(sizes)):
            raise InputError(
                f"the rule {self._rule.name!r} must return a step of shape {baseline.shape}, "
                "alone or with one weight for each update"
            )
        return np.asarray(step, np.float32), shares

    def aggregate(self, updates: Floats, baseline: Floats, faults: Faults) -> RoundResult[int]:
        result = RoundResult[int](excluded=dict.fromkeys(sorted(faults.absent), NO_REPLY))
        for client in np.flatnonzero(~np.isfinite(updates).all(axis=1)).tolist():
            result.excluded.setdefault(client, "the update holds a NaN or an infinity")
        present = [client for client in range(len(updates)) if client not in result.excluded]
        updates = updates[present]
        result.bytes_received = updates.nbytes
        with result.recording_skip():
            if not present:
                raise RoundSkipped("no client sent a usable update")
            scores = np.nan_to_num(cosines(updates, baseline))
            result.scores = dict(zip(present, scores.tolist(), strict=True))
            result.update, shares = self._combine(updates, baseline, self._sizes[present])
            if shares is not None:
                weights = np.rint(MAX_WEIGHT * np.divide(shares, max(shares) or 1)).astype(int)
                result.weights = dict(zip(present, weights.tolist(), strict=True))
        return result

    def preview(self, updates: Floats, baseline: Floats) -> Floats:
        return self._combine(updates, baseline, self._sizes)[0]


@contextmanager
def open_defence(
    rule: Rule | PlaintextRule, settings: Settings, sizes: NDArray[np.int64], workers: int | None
) -> Iterator[Defence]:
    """For our rules, this enrols the clients."""
    if isinstance(rule, PlaintextRule):
        yield PlaintextDefence(rule, sizes, settings.attackers)
        return
    with LocalFederation(
        clients=settings.clients,
        rule=unshared(rule),
        cipher=settings.cipher,
        workers=workers,
        plaintext=settings.plaintext,
    ) as federation:
        yield ProtocolDefence(federation, unshared(rule))
