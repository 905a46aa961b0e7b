"""The command that starts a Flower SuperNode which runs one reviewed app and no other."""

from pathlib import Path
from typing import Annotated

import typer

PASS_OPTIONS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


def supernode(
    context: typer.Context,
    app: Annotated[Path, typer.Option(help="The Flower app that you reviewed: folder or .fab.")],
) -> None:
    """Run flower-supernode, refusing every app but one. Other options go to Flower."""
    from vfefl.flower.pinning import run_pinned_supernode

    run_pinned_supernode(app, context.args)
