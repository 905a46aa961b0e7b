"""The `vfefl` command. Each command imports what it needs when it runs, so `--help` is quick."""

import sys

import typer

from vfefl.cli import bench, federation, lab, supernode
from vfefl.errors import VfeflError

_LAB_MODULES = {"jinja2", "matplotlib", "pooch", "safetensors", "sklearn", "torch"}

app = typer.Typer(
    help="Federated learning that is private and robust at once.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can print local variables, and so secrets
)
app.command()(lab.simulate)
app.command()(lab.compare)
app.command()(bench.bench)
app.command()(federation.keygen)
app.add_typer(federation.app, name="federation")
app.command(context_settings=supernode.PASS_OPTIONS_ON)(supernode.supernode)


def main() -> None:
    try:
        app()
    except VfeflError as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _LAB_MODULES:
            raise
        sys.exit(
            f"error: this command needs the lab extra ({error.name} is missing). "
            'In the vfefl checkout, run: pip install ".[lab]"'
        )
