"""What the server keeps of a run, so that another can go on from its last finished round."""

import os
from pathlib import Path
from typing import Self

import msgspec
from flwr.app import Array, ArrayRecord, MetricRecord
from flwr.serverapp.strategy import Result

from vfefl.errors import StorageError
from vfefl.storage import read_private, seal, unseal, write_atomically

CHECKPOINT_FILE = "checkpoint"
LOG_FILE = "rounds.jsonl"
_FORMAT = ("checkpoint", 1)

Metrics = dict[str, int | float | list[int | float]]


class RoundReport(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """One round, as a line of the log has it."""

    round: int
    reason: str | None = None
    """Why the model is unchanged, or None if the round's update was applied."""
    scores: dict[str, float] = {}
    weights: dict[str, int] = {}
    excluded: dict[str, str] = {}
    """Reasons by member id, or by `node NUMBER` for a node that proved no membership."""
    seconds: float = 0.0
    """From the baseline's training to the new model."""
    bytes_received: int = 0
    train_metrics: Metrics | None = None
    evaluate_metrics: Metrics | None = None
    server_metrics: Metrics | None = None

    def metrics(self) -> MetricRecord:
        """The nodes' training metrics, and the round's outcome under `vfefl/`."""
        theirs = {k: v for k, v in (self.train_metrics or {}).items() if not k.startswith("vfefl/")}
        return _record(
            {
                **theirs,
                "vfefl/applied": int(self.reason is None),
                **{f"vfefl/score/{member}": score for member, score in self.scores.items()},
                **{f"vfefl/weight/{member}": weight for member, weight in self.weights.items()},
                **{f"vfefl/excluded/{member}": 1 for member in self.excluded},
            }
        )


class _Tensor(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """Flower's own form of a tensor, which keeps every dtype. `data` is an .npy file."""

    dtype: str
    shape: tuple[int, ...]
    stype: str
    data: bytes


class Checkpoint(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The global model after the last finished round, and every round's report."""

    app: str
    settings: str
    """A hash of the code and configuration of the run that wrote it."""
    tensors: dict[str, _Tensor] = {}
    initial_metrics: Metrics | None = None
    reports: list[RoundReport] = []

    def __repr__(self) -> str:
        return f"Checkpoint(app={self.app!r}, rounds={len(self.reports)})"

    @classmethod
    def load(cls, state_dir: str | os.PathLike[str]) -> Self:
        path = Path(state_dir, CHECKPOINT_FILE)
        try:
            return msgspec.msgpack.decode(unseal(*_FORMAT, read_private(path), path), type=cls)
        except msgspec.DecodeError, UnicodeError:
            raise StorageError(f"{path} is damaged") from None

    def save(self, state_dir: Path) -> None:
        """Replace the checkpoint, then add its last round to the log."""
        write_atomically(state_dir / CHECKPOINT_FILE, seal(*_FORMAT, msgspec.msgpack.encode(self)))
        try:
            with (state_dir / LOG_FILE).open("ab") as file:
                file.write(msgspec.json.Encoder().encode_lines(self.reports[-1:]))
        except OSError as error:
            raise StorageError(f"cannot write {state_dir / LOG_FILE}: {error.strerror}") from error

    def restore_log(self, state_dir: Path) -> None:
        """Make the log match the checkpoint: a crash can leave it a line short, or half of one."""
        write_atomically(state_dir / LOG_FILE, msgspec.json.Encoder().encode_lines(self.reports))

    @property
    def arrays(self) -> ArrayRecord:
        return ArrayRecord(
            {name: Array(*msgspec.structs.astuple(t)) for name, t in self.tensors.items()}
        )

    def add(self, report: RoundReport, arrays: ArrayRecord) -> None:
        self.reports.append(report)
        self.set_arrays(arrays)

    def set_arrays(self, arrays: ArrayRecord) -> None:
        self.tensors = {n: _Tensor(a.dtype, a.shape, a.stype, a.data) for n, a in arrays.items()}

    def result(self) -> Result:
        """Flower's result for all the rounds, those of earlier runs included."""
        result = Result(self.arrays)
        if self.initial_metrics is not None:
            result.evaluate_metrics_serverapp[0] = _record(self.initial_metrics)
        for report in self.reports:
            result.train_metrics_clientapp[report.round] = report.metrics()
            if report.evaluate_metrics is not None:
                result.evaluate_metrics_clientapp[report.round] = _record(report.evaluate_metrics)
            if report.server_metrics is not None:
                result.evaluate_metrics_serverapp[report.round] = _record(report.server_metrics)
        return result


def plain(metrics: MetricRecord | None) -> Metrics | None:
    """The metrics in built-in types: a MetricRecord also takes NumPy's float64."""
    if metrics is None:
        return None
    converted: Metrics = msgspec.to_builtins(dict(metrics), enc_hook=float)
    return converted


def _record(metrics: Metrics) -> MetricRecord:
    return MetricRecord(dict(metrics))
