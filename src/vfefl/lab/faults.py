"""Dropouts and forged proofs, drawn from the seed so that every rule meets the same ones."""

from dataclasses import dataclass

import numpy as np

from vfefl.lab.settings import Settings


@dataclass(frozen=True)
class Faults:
    """The clients that misbehave in one round."""

    absent: frozenset[int] = frozenset()
    leaving: frozenset[int] = frozenset()
    """These send their update, and vanish before their key share."""
    forger: int | None = None

    @classmethod
    def draw(
        cls, settings: Settings, attackers: int, round_number: int, rng: np.random.Generator
    ) -> Faults:
        # Forgeries come from otherwise honest clients in turn, one a round, in mid-run.
        turn = round_number - 1 - (settings.rounds - settings.forgeries) // 2
        honest = range(attackers, settings.clients)
        forger = honest[turn % len(honest)] if 0 <= turn < settings.forgeries else None
        luck = rng.random(settings.clients)
        dropped = {int(client) for client in np.flatnonzero(luck < settings.dropout)}
        absent = {c for c in dropped if luck[c] < settings.dropout / 2 and c != forger}
        return cls(frozenset(absent), frozenset(dropped - absent), forger)
