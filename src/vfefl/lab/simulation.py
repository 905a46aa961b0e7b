"""One run, beside plain FedAvg under the same attack."""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from torch import nn

from vfefl.lab import outputs
from vfefl.lab.attacks import AttackChoice
from vfefl.lab.console import Display
from vfefl.lab.data.examples import Data
from vfefl.lab.data.sources import as_data
from vfefl.lab.defences import RuleChoice
from vfefl.lab.experiment import Experiment
from vfefl.lab.models import Model
from vfefl.lab.records import Run

_OWN_FILES = (outputs.RESULT, outputs.MODEL, outputs.RUNS, *outputs.REPORTS)


def simulate(
    data: Data | str = "digits",
    *,
    model: Model | None = None,
    rule: RuleChoice = "banded",
    attack: AttackChoice = "scaling",
    out: str | os.PathLike[str] | None = None,
    against_fedavg: bool = True,
    workers: int | None = None,
    verbose: bool = False,
    **options: Any,
) -> tuple[Run, nn.Module]:
    """Train, and return the record and the trained model. `options` are fields of Settings.

    `out` gets the model and result.json after every round, so an interruption loses only one.
    """
    data = as_data(data)
    settings = data.settings.changed(**options)
    experiment = Experiment(data, model, rule, attack, settings, workers)
    run, display = experiment.run, Display(quiet=not verbose)
    runs = [run]
    with nullcontext() if out is None else outputs.claim(out, _OWN_FILES) as folder:
        try:
            _play_and_save(experiment, folder, display)
            if against_fedavg and rule != "fedavg":
                reference = Experiment(data, model, "fedavg", attack, settings)
                with display.progress("FedAvg", settings.rounds) as advance:
                    reference.play(lambda _: advance())
                runs.append(reference.run)
                run.fedavg_accuracy = reference.run.accuracy
        finally:
            if folder and run.rounds:
                outputs.write_run(folder / outputs.RESULT, run)
                outputs.write_reports(folder, runs)
                display.say(f"\nSaved {len(run.rounds)} rounds. Open {folder / 'report.html'}")
    display.say("\nFinal test accuracy", "bold")
    for finished in runs:
        display.outcome(finished)
    return run, experiment.trainer.model.eval()


def _play_and_save(experiment: Experiment, folder: Path | None, display: Display) -> None:
    display.introduce(experiment.run)
    with display.progress("rounds", experiment.settings.rounds) as advance:

        def on_round(run: Run) -> None:
            if folder:
                outputs.write_model(folder / outputs.MODEL, experiment.trainer.model)
                outputs.write_run(folder / outputs.RESULT, run)
            display.last_round(run)
            advance()

        experiment.play(on_round)
