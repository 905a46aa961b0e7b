"""Everything about a run but its data, model, rule and attack."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import Any

from vfefl.errors import InputError, check_type, whole_number

MAX_CLIENTS = 1000
_COUNTS = {
    "clients": (3, MAX_CLIENTS),
    "rounds": (1, 100_000),
    "local_steps": (1, 100_000),
    "batch_size": (2, 65_536),
    "root_size": (2, 1_000_000),
    "evaluate_every": (1, 100_000),
    "threads": (1, 1024),
    "seed": (0, 2**32 - 1),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A run's options. Each named data set has its own defaults for training."""

    clients: int = 10
    malicious: int | None = None
    """How many clients attack, counted from client 0. None means a fifth of them."""
    rounds: int = 8
    local_steps: int = 30
    batch_size: int = 32
    learning_rate: float = 0.2
    momentum: float = 0.0
    weight_decay: float = 0.0
    step_size: float = 1.0
    """What the server multiplies each aggregate by."""
    server_momentum: float = 0.0
    """The server steps by a running mean of the aggregates, which keeps this share each round."""
    root_size: int = 100
    dirichlet: float | None = None
    """The concentration of a split skewed by class. None means an even split."""
    dropout: float = 0.0
    """The chance that a client vanishes at some stage of a round."""
    forgeries: int = 0
    """How many messages with a forged proof are sent in the whole run."""
    cipher: str = "auto"
    plaintext: bool = False
    evaluate_every: int = 1
    device: str = "cpu"
    threads: int = 1
    seed: int = 0
    """Fixes the data and the training, never keys, noise or proofs."""

    def __post_init__(self) -> None:
        check_type("plaintext", self.plaintext, bool, "True or False")
        check_type("device", self.device, str, "a name, such as cpu or cuda")
        for name, (low, high) in _COUNTS.items():
            self._set(name, whole_number(name, getattr(self, name), low, high))
        if self.malicious is not None:
            self._set("malicious", whole_number("malicious", self.malicious, 0, self.clients - 1))
        self._set("forgeries", whole_number("forgeries", self.forgeries, 0, self.rounds))
        for name in ("learning_rate", "step_size", "dirichlet"):
            value = getattr(self, name)
            if name == "dirichlet" and value is None:
                continue
            if not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise InputError(f"{name} must be a positive number, not {value!r}")
            self._set(name, float(value))
        for name in ("momentum", "weight_decay", "server_momentum", "dropout"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 <= float(value) < 1):
                raise InputError(f"{name} must be at least 0 and below 1, not {value!r}")
            self._set(name, float(value))

    def _set(self, name: str, value: float) -> None:
        # NumPy's numbers are accepted, but only Python's can be written as JSON.
        object.__setattr__(self, name, value)

    @property
    def attackers(self) -> int:
        return round(self.clients / 5) if self.malicious is None else self.malicious

    def changed(self, **options: Any) -> Settings:
        """A copy with the options that are not None."""
        if unknown := options.keys() - asdict(self).keys():
            raise InputError(f"there is no option {min(unknown)!r}")
        return replace(self, **{key: value for key, value in options.items() if value is not None})


def choose[Choice](what: str, name: object, choices: Mapping[str, Choice]) -> Choice:
    if not isinstance(name, str) or name not in choices:
        raise InputError(f"{what} must be one of {', '.join(choices)}, not {name!r}")
    return choices[name]


def name_of(thing: object) -> str:
    """What a user's function or object is called in results."""
    return str(getattr(thing, "__name__", type(thing).__name__))
