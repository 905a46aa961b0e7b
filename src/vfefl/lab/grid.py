"""Every rule against every attack with every seed, resumable."""

import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from vfefl.errors import InputError, path_of
from vfefl.lab import outputs
from vfefl.lab.attacks import AttackChoice, resolve_attack
from vfefl.lab.console import Display
from vfefl.lab.data.examples import Data
from vfefl.lab.data.sources import as_data
from vfefl.lab.defences import RuleChoice, resolve_rule
from vfefl.lab.experiment import Experiment
from vfefl.lab.models import Model
from vfefl.lab.pool import results_of
from vfefl.lab.records import Run, Setup
from vfefl.lab.settings import Settings

Key = tuple[str, str, int]

MAX_RUNS = 10_000


@dataclass(frozen=True)
class _Cell:
    rule: RuleChoice
    attack: AttackChoice
    settings: Settings


def _play(data: Data, model: Model | None, cell: _Cell) -> Run:
    experiment = Experiment(data, model, cell.rule, cell.attack, cell.settings, workers=1)
    experiment.play(lambda _: None)
    return experiment.run


def _by_name[Choice](
    what: str, choices: Iterable[Choice], name: Callable[[Choice], Any]
) -> dict[Any, Choice]:
    if isinstance(choices, str) or not isinstance(choices, Iterable):
        raise InputError(f"{what} must be a list, not {choices!r}")
    named: dict[Any, Choice] = {}
    for choice in itertools.islice(choices, MAX_RUNS + 1):
        if name(choice) in named:
            raise InputError(f"{what} has {name(choice)!r} twice")
        named[name(choice)] = choice
    if not named:
        raise InputError(f"{what} is empty")
    return named


def _cells(
    rules: Iterable[RuleChoice],
    attacks: Iterable[AttackChoice],
    seeds: Iterable[int],
    settings: Settings,
) -> dict[Key, _Cell]:
    by_rule = _by_name("rules", rules, lambda rule: resolve_rule(rule)[0])
    by_attack = _by_name("attacks", attacks, lambda attack: resolve_attack(attack).name)
    by_seed = _by_name("seeds", seeds, lambda seed: settings.changed(seed=seed).seed)
    if len(by_rule) * len(by_attack) * len(by_seed) > MAX_RUNS:
        raise InputError(f"a grid takes at most {MAX_RUNS:,} runs")
    # Seed by seed, so that an interrupted grid already has a whole table.
    return {
        (rule, attack, seed): _Cell(by_rule[rule], by_attack[attack], settings.changed(seed=seed))
        for seed, attack, rule in itertools.product(by_seed, by_attack, by_rule)
    }


def _key(run: Run) -> Key:
    return run.rule, run.attack, run.seed


def _file_name(run: Run) -> str:
    """Readable, safe whatever a user's names hold, and distinct where only that would differ."""
    readable = re.sub(r"[^A-Za-z0-9-]+", "_", f"{run.rule} {run.attack} {run.seed}")[:100]
    return f"{readable}_{hashlib.sha256(repr(_key(run)).encode()).hexdigest()[:8]}.json"


def _stored_runs(folder: Path, setup: Setup) -> dict[Key, Run]:
    runs = [Run.load(path) for path in sorted((folder / outputs.RUNS).glob("[!.]*.json"))]
    wanted = setup.settings | msgspec.structs.asdict(setup)
    for run in runs:
        found = run.setup.settings | msgspec.structs.asdict(run.setup)
        if name := next((name for name in wanted if found.get(name) != wanted[name]), None):
            raise InputError(
                f"{folder} holds runs with {name} {found.get(name)!r}, and this grid has "
                f"{wanted[name]!r}; choose another --out folder"
            )
    return {_key(run): run for run in runs}


def compare(
    data: Data | str = "digits",
    *,
    model: Model | None = None,
    rules: Iterable[RuleChoice] = ("banded", "paper", "fedavg"),
    attacks: Iterable[AttackChoice] = ("none", "gaussian", "scaling", "label-flip", "adaptive"),
    seeds: Iterable[int] = (0, 1, 2),
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    verbose: bool = False,
    **options: Any,
) -> Sequence[Run]:
    """Run the grid on `workers` processes (default: all cores). `options` are fields of Settings.

    Each finished run is kept in `out` and is not repeated. Runs are recognised by name, so
    rename a rule or an attack whose code has changed.
    """
    if "seed" in options:
        raise InputError("compare takes seeds, not seed")
    data = as_data(data)
    cells = _cells(rules, attacks, seeds, data.settings.changed(**options))
    first = next(iter(cells.values()))
    setup = Experiment(data, model, first.rule, first.attack, first.settings, workers).run.setup
    display = Display(quiet=not verbose)
    resuming = out is not None and (path_of("out", out) / outputs.RUNS).is_dir()
    must_lack = [outputs.RESULT, *(() if resuming else outputs.REPORTS)]
    with nullcontext() if out is None else outputs.claim(out, must_lack) as folder:
        done = _stored_runs(folder, setup) if folder else {}
        waiting = [cell for key, cell in cells.items() if key not in done]
        display.say(f"{len(cells)} runs on {data.name}; {len(waiting)} still to do", "bold")
        try:
            with (
                display.progress("runs", len(waiting)) as advance,
                results_of(partial(_play, data, model), waiting, workers) as finished,
            ):
                for run in finished:
                    if folder:
                        outputs.write_run(folder / outputs.RUNS / _file_name(run), run)
                    done[_key(run)] = run
                    display.outcome(run)
                    advance()
        finally:
            if folder and done:
                # The reports keep the folder's earlier runs, after those asked for now.
                outputs.write_reports(folder, [done[key] for key in cells | done if key in done])
                display.say(f"\nSaved {len(done)} runs. Open {folder / 'report.html'}")
    runs = [done[key] for key in cells]
    display.table(runs)
    return runs
