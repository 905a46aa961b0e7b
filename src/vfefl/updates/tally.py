"""What a round decides, the same way with and without cryptography."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from vfefl.errors import InputError, RoundSkipped
from vfefl.updates.encoding import SCORE_UNIT, Encoding, Yardstick
from vfefl.updates.rules import Rule, assign_weights
from vfefl.updates.tensors import (
    Direction,
    ServerOwned,
    Tensors,
    UnusableTensors,
    as_arrays,
    direction_of,
    layout_of,
    outlines,
    restore,
)

NO_REPLY = "sent no update"


@dataclass
class RoundResult[Key]:
    """One round's outcome, keyed by client."""

    update: Tensors | None = field(default=None, repr=False)
    """The step to add to the global model, or None when the round was skipped."""
    reason: str | None = None
    """Why the round was skipped."""
    scores: dict[Key, float] = field(default_factory=dict)
    """Each accepted update's cosine with the baseline."""
    weights: dict[Key, int] = field(default_factory=dict)
    """Each accepted update's weight, from 0 to 127."""
    excluded: dict[Key, str] = field(default_factory=dict)
    """Clients whose update or key share was not used, and why."""
    round: int = 0
    bytes_received: int = 0

    @contextmanager
    def recording_skip(self) -> Iterator[None]:
        try:
            yield
        except RoundSkipped as skipped:
            self.reason = str(skipped)

    def weigh(self, rule: Rule, scores: dict[Key, int], crowd: int) -> None:
        self.scores = {client: max(-1.0, score / SCORE_UNIT) for client, score in scores.items()}
        self.weights = dict.fromkeys(scores, 0)  # what stands if the crowd is not met
        self.weights = assign_weights(rule, scores, crowd)

    def rekeyed[Other](self, key: Callable[[Key], Other]) -> RoundResult[Other]:
        return RoundResult(
            self.update,
            self.reason,
            {key(client): score for client, score in self.scores.items()},
            {key(client): weight for client, weight in self.weights.items()},
            {key(client): reason for client, reason in self.excluded.items()},
            self.round,
            self.bytes_received,
        )


def check_quorum(shares: int, quorum: int) -> None:
    if shares < quorum:
        raise RoundSkipped(f"{shares} holders gave a valid key share, and the quorum is {quorum}")


class Baseline:
    """The server's own update, which sets the round's layout, scores and step length."""

    def __init__(
        self, tensors: Tensors, *, cipher: str, clients: int, server_owned: ServerOwned
    ) -> None:
        if tensors is None:
            raise InputError("a baseline is required: the server's own update on its root data")
        self._tensors = tensors
        self.layout = layout_of(outlines(tensors), server_owned)
        self.encoding = Encoding.choose(self.layout.parameters, cipher, clients)
        arrays = as_arrays(tensors)
        try:
            direction = direction_of(arrays, self.layout)
        except UnusableTensors as error:
            raise RoundSkipped(f"the baseline is unusable: {error}") from None
        self.yardstick = Yardstick(self.encoding, self.encoding.encode_baseline(direction.unit))
        self._length, self._peak = direction.length, direction.peak

    def rescale(self, total: NDArray[np.int64], weights: list[int]) -> Tensors:
        """The weighted sum at the baseline's norm, in the baseline's structure."""
        entries = total.reshape(-1)[: self.encoding.parameters]
        length = math.sqrt(np.einsum("i,i", entries, entries, dtype=np.float64))
        noise = self.encoding.sigma * math.sqrt(len(entries) * sum(y * y for y in weights))
        if length <= 4 * noise:
            raise RoundSkipped("the updates cancel, and their sum is no longer than its noise")
        step = Direction(entries, self._length / length, self._peak)
        return restore(step, self.layout, self._tensors)
