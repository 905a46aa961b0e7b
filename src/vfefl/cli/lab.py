"""`vfefl simulate` and `vfefl compare`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from vfefl import lab
from vfefl.errors import InputError

_RULES = (
    "banded, paper, tracked, or a plaintext baseline: fedavg, krum, multi-krum, median, "
    "trimmed-mean, fltrust"
)
_ATTACKS = (
    "none, gaussian, scaling, label-flip, adaptive, adaptive-level, adaptive-above, "
    "adaptive-high, little-is-enough, backdoor"
)

# An option left out is None here, and takes its default from the data set.
_SHARED: dict[str, dict[str, tuple[Any, str]]] = {
    "Data": {
        "dataset": (
            str,
            "digits (default), breast-cancer, mnist, fashion-mnist, cifar10, or a CSV file.",
        ),
        "data_dir": (Path, "Read the image files from this folder instead of downloading them."),
        "label": (str, "The CSV column that holds the classes."),
        "ignore": (list[str], "A CSV column to leave out. May be repeated."),
        "dirichlet": (float, "Skew the clients' classes with this concentration. Default: even."),
        "root_size": (int, "How many examples the server keeps, which no client holds."),
    },
    "Federation": {
        "clients": (int, "How many clients. Default: 10."),
        "malicious": (int, "How many of them attack. Default: a fifth."),
        "dropout": (float, "The chance that a client vanishes during a round. Default: 0."),
        "forgeries": (int, "Forged proofs in a run. Default: 1 in simulate under attack, else 0."),
        "cipher": (str, "auto (default), pairing or lattice."),
        "plaintext": (bool, "The same rule without cryptography, for quick sweeps."),
    },
    "Training (each data set has its own defaults)": {
        "model": (str, "mlp, small-cnn, cnn or deep-cnn."),
        "rounds": (int, "How many rounds."),
        "local_steps": (int, "SGD steps by each client in a round."),
        "batch_size": (int, "Examples in a step."),
        "learning_rate": (float, "The first round's rate, which falls to a twentieth."),
        "momentum": (float, "SGD momentum within a round."),
        "weight_decay": (float, "SGD weight decay, for the clients and the server alike."),
        "step_size": (float, "What the server multiplies each aggregate by."),
        "server_momentum": (float, "The share of its last step that the server keeps."),
        "evaluate_every": (int, "Test the model every this many rounds. Default: 1."),
    },
    "Machine": {
        "device": (str, "Where to train: cpu (default), cuda, mps, ..."),
        "workers": (int, "Processes to use. Default: one for each core."),
        "threads": (int, "Threads for training in each process. Default: 1."),
    },
}


def _with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the shared options in place of `**options`."""
    *parameters, _ = inspect.signature(command).parameters.values()
    for panel, options in _SHARED.items():
        for name, (kind, text) in options.items():
            option = typer.Option(f"--{name.replace('_', '-')}", help=text, rich_help_panel=panel)
            parameters.append(
                inspect.Parameter(
                    name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=None,
                    annotation=Annotated[kind | None, option],
                )
            )
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _take_data(options: dict[str, Any]) -> Any:
    given = {name: options.pop(name) for name in ("dataset", "data_dir", "label", "ignore")}
    return lab.load_data(**{name: value for name, value in given.items() if value is not None})


def _listed(text: str) -> list[str]:
    return text.replace(",", " ").split()


@_with_shared_options
def simulate(
    rule: Annotated[str, typer.Option(help=f"{_RULES}.")] = "banded",
    attack: Annotated[str, typer.Option(help=f"{_ATTACKS}.")] = "scaling",
    seed: Annotated[int, typer.Option(help="Fixes data and training, never keys or noise.")] = 0,
    out: Annotated[
        Path | None, typer.Option(help="A folder for the model, result.json, CSV and report.html.")
    ] = None,
    **options: Any,
) -> None:
    """Train a model under encryption while some clients cheat, and compare with FedAvg."""
    data = _take_data(options)
    if options["forgeries"] is None:
        options["forgeries"] = int(attack != "none" and options["malicious"] != 0)
    lab.simulate(data, rule=rule, attack=attack, seed=seed, out=out, verbose=True, **options)


@_with_shared_options
def compare(
    rules: Annotated[
        str, typer.Option(help=f"With commas between them: {_RULES}.")
    ] = "banded,paper,fedavg",
    attacks: Annotated[
        str, typer.Option(help=f"With commas between them: {_ATTACKS}.")
    ] = "none,gaussian,scaling,label-flip,adaptive",
    seeds: Annotated[str, typer.Option(help="With commas between them.")] = "0,1,2",
    out: Annotated[
        Path, typer.Option(help="A folder for the runs, CSV and report.html. Reuse it to resume.")
    ] = Path("comparison"),
    **options: Any,
) -> None:
    """Run a grid of rules, attacks and seeds on all cores. Add --plaintext for a quick sweep."""
    try:
        numbers = list(map(int, _listed(seeds)))
    except ValueError:
        raise InputError(f"seeds must be whole numbers, such as 0,1,2, not {seeds!r}") from None
    data = _take_data(options)
    options.update(rules=_listed(rules), attacks=_listed(attacks), seeds=numbers)
    lab.compare(data, out=out, verbose=True, **options)
