"""The files in an output folder."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import safetensors.torch
import torch
from torch import nn

from vfefl.errors import InputError, StorageError, path_of
from vfefl.lab.records import Run
from vfefl.storage import write_atomically

RESULT, MODEL, RUNS = "result.json", "model.safetensors", "runs"
REPORTS = ("summary.csv", "rounds.csv", "clients.csv", "report.html")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Row = dict[str, Any]


@contextmanager
def claim(out: str | os.PathLike[str], must_lack: Iterable[str]) -> Iterator[Path]:
    """Make the folder and keep other runs out of it. Earlier results are never replaced."""
    folder = path_of("out", out)
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another run is writing to {folder}") from None
    except OSError as error:
        raise StorageError(f"cannot write to {folder}: {error.strerror}") from error
    try:
        if taken := [name for name in must_lack if (folder / name).exists()]:
            raise InputError(f"{folder / taken[0]} already exists; choose another --out folder")
        yield folder
    finally:
        lock.release()


def _write(path: Path, content: bytes) -> None:
    write_atomically(path, content, mode=0o644)


def write_run(path: Path, run: Run) -> None:
    _write(path, run.to_json())


def write_model(path: Path, model: nn.Module) -> None:
    # Copies, because safetensors refuses tied weights and other memory layouts.
    tensors = {
        name: tensor.cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in model.state_dict().items()
    }
    _write(path, safetensors.torch.save(tensors))


def _as_text(value: object) -> object:
    """Stop a spreadsheet from running a name as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def _csv(rows: list[Row]) -> bytes:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(rows[0])
    writer.writerows(map(_as_text, row.values()) for row in rows)
    return buffer.getvalue().encode()


def _fields(record: object, *names: str) -> Row:
    return {name: getattr(record, name) for name in names}


def _tables(runs: Sequence[Run]) -> tuple[list[Row], list[Row], list[Row]]:
    summary, rounds, clients = [], [], []
    for run in runs:
        key = _fields(run, "rule", "encrypted", "attack", "seed")
        summary.append(key | _fields(run, "accuracy", "attack_success", "complete", "seconds"))
        for entry in run.rounds:
            rounds.append(
                key
                | _fields(entry, "round", "accuracy", "attack_success", "skipped")
                | _fields(entry, "seconds", "aggregation_seconds", "bytes_received")
            )
            clients += [
                {
                    **key,
                    "round": entry.round,
                    "client": client,
                    "attacker": client in run.attackers,
                    "score": entry.scores.get(client),
                    "weight": entry.weights.get(client),
                    "excluded": entry.excluded.get(client),
                }
                for client in range(run.setup.settings["clients"])
            ]
    return summary, rounds, clients


def write_reports(folder: Path, runs: Sequence[Run]) -> None:
    from vfefl.lab.report import render  # Matplotlib is slow to import, and workers never need it

    if runs := [run for run in runs if run.rounds]:
        contents = (*map(_csv, _tables(runs)), render(runs).encode())
        for name, content in zip(REPORTS, contents, strict=True):
            _write(folder / name, content)
