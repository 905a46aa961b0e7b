"""How many members train and evaluate in a round, by the options of Flower's FedAvg."""

import random
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Real

from vfefl.errors import InputError, whole_number
from vfefl.protocol.federation import MAX_MEMBERS, Federation


@dataclass(frozen=True)
class Sampling:
    fraction_train: float
    fraction_evaluate: float
    min_train_nodes: int
    min_evaluate_nodes: int
    min_available_nodes: int

    def __post_init__(self) -> None:
        if not (_is_fraction(self.fraction_train) and self.fraction_train > 0):
            raise InputError(
                f"fraction_train must be above 0 and at most 1, not {self.fraction_train!r}"
            )
        if not _is_fraction(self.fraction_evaluate):
            raise InputError(
                f"fraction_evaluate must be from 0 (none) to 1, not {self.fraction_evaluate!r}"
            )
        self._check_counts(MAX_MEMBERS)

    def check(self, federation: Federation) -> None:
        self._check_counts(len(federation.members))
        if (size := self.round_size(len(federation.members))) < federation.crowd:
            raise InputError(
                f"fraction_train and min_train_nodes sample {size} members a round, and the "
                f"federation's crowd is {federation.crowd}: sample more, or create the federation "
                "with --clients-per-round"
            )

    def _check_counts(self, most: int) -> None:
        for name in ("min_train_nodes", "min_evaluate_nodes", "min_available_nodes"):
            whole_number(name, getattr(self, name), 1, most)

    @property
    def members_needed(self) -> int:
        return max(self.min_available_nodes, self.min_train_nodes)

    def round_size(self, members: int) -> int:
        return max(int(members * self.fraction_train), self.min_train_nodes)

    def trainers(self, members: Collection[str], crowd: int) -> list[str]:
        # With members away, the fraction alone could fall short of the crowd.
        return _sample(members, max(self.round_size(len(members)), crowd))

    def evaluators(self, members: Collection[str]) -> list[str]:
        size = max(int(len(members) * self.fraction_evaluate), self.min_evaluate_nodes)
        return _sample(members, size if self.fraction_evaluate else 0)


def _is_fraction(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= 1


def _sample(members: Collection[str], size: int) -> list[str]:
    return sorted(random.sample(sorted(members), min(size, len(members))))
