"""`vfefl bench`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from vfefl.lab.bench import Report


def bench(
    params: Annotated[int, typer.Option(help="The model's size.")] = 100_000,
    clients: Annotated[int, typer.Option(help="Clients in the round.")] = 10,
    cipher: Annotated[str, typer.Option(help="auto, pairing or lattice.")] = "auto",
    shape: Annotated[str, typer.Option(help="gaussian, heavy-tailed or one-hot.")] = "gaussian",
    tensors: Annotated[int, typer.Option(help="Tensors that the parameters fill.")] = 1,
    workers: Annotated[
        int | None, typer.Option(help="Threads for each role.", show_default="all cores")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Time real rounds per role and phase, and check their result."""
    from rich.console import Console

    from vfefl.lab.bench import benchmark

    with Console(stderr=True).status("starting") as status:
        report = benchmark(
            params,
            clients,
            cipher=cipher,
            shape=shape,
            tensors=tensors,
            workers=workers,
            progress=status.update,
        )
    if as_json:
        print(json.dumps(asdict(report) | {"ratios": report.ratios}, indent=2))
    else:
        _show(report)


def _show(report: Report) -> None:
    ratios = report.ratios
    print(
        f"{report.parameters:,} parameters, {report.clients} clients, {report.cipher} cipher, "
        f"{report.workers} threads\n"
        f"U = {report.unit:.4g} s, at {report.multiplication * 1e6:.0f} us a G1 multiplication\n\n"
        f"{'':32}{'CPU s':>9}{'wall s':>9}{'CPU / U':>10}"
    )
    for role, phases in (("client", report.client), ("server", report.server)):
        for phase, cost in phases.items():
            share = cost.cpu / report.unit
            print(f"{role:7}{phase:25}{cost.cpu:9.3f}{cost.wall:9.3f}{share:10.4f}")
    print(
        f"\nclient: U / {ratios['u_over_client']:.3g} a round, "
        f"wall {ratios['client_wall_over_cpu']:.2f} of CPU, "
        f"peak memory {report.client_memory / 1e6:,.0f} MB\n"
        f"server: {ratios['server_over_u']:.3g} U a round, "
        f"wall {ratios['server_wall_over_cpu']:.2f} of CPU, "
        f"peak memory {report.server_memory / 1e6:,.0f} MB, received {report.received:,} bytes\n"
        f"upload: {report.upload:,} bytes a client, {ratios['upload_per_parameter']:.2f} a "
        f"parameter; download: {report.download:,} bytes\n"
        f"enrolment: {ratios['enrolment_multiplications']:,.0f} multiplications' time a holder\n"
        f"result: checked, {report.error:.2%} from the weighted sum in floating point"
    )
