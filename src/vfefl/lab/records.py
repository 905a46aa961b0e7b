"""What a run leaves behind, and its form on disk."""

from pathlib import Path
from typing import Any

import msgspec

from vfefl.errors import StorageError

VERSION = 1


class Round(msgspec.Struct, kw_only=True):
    round: int
    accuracy: float | None
    """On the test set. None in a round that `evaluate_every` passes over."""
    attack_success: float | None
    scores: dict[int, float]
    weights: dict[int, int]
    excluded: dict[int, str]
    skipped: str | None
    """Why the model was left unchanged."""
    seconds: float
    aggregation_seconds: float
    bytes_received: int


class Setup(msgspec.Struct, kw_only=True, frozen=True):
    """What runs must have in common to be compared."""

    dataset: str
    data_fingerprint: str
    train_size: int
    test_size: int
    class_names: tuple[str, ...]
    feature_names: tuple[str, ...]
    model: str
    model_fingerprint: str
    parameters: int
    settings: dict[str, Any]
    """Every field of Settings but the seed."""


class Run(msgspec.Struct, kw_only=True):
    """One rule against one attack with one seed. This is the content of result.json."""

    version: int = VERSION
    rule: str
    attack: str
    seed: int
    encrypted: bool
    accuracy: float = 0.0
    attack_success: float | None = None
    """For a targeted attack, the share of its test inputs that get the label it wants."""
    fedavg_accuracy: float | None = None
    """From `simulate`: plain FedAvg under the same attack."""
    complete: bool = False
    attackers: list[int]
    enrolment_seconds: float = 0.0
    setup: Setup
    rounds: list[Round] = []

    @property
    def seconds(self) -> float:
        return self.enrolment_seconds + sum(entry.seconds for entry in self.rounds)

    @property
    def label(self) -> str:
        return self.rule if self.encrypted else f"{self.rule} (plaintext)"

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"

    @classmethod
    def load(cls, path: str | Path) -> Run:
        try:
            content = Path(path).read_bytes()
            version = msgspec.json.decode(content, type=dict[str, Any]).get("version")
            if version != VERSION:
                raise StorageError(
                    f"{path} is a version {version} result, and this release reads {VERSION}"
                )
            return msgspec.json.decode(content, type=cls)
        except OSError as error:
            raise StorageError(f"cannot read {path}: {error.strerror}") from error
        except msgspec.DecodeError as error:
            raise StorageError(f"{path} is damaged, or is not a result: {error}") from None
