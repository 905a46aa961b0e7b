"""Run `vfefl bench` over sizes and client counts, then print the table and draw the plots.

    python benchmarks/sweep.py RESULTS_FOLDER FIGURE.png

Finished cases are kept in the folder, so an interrupted sweep goes on where it stopped.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

Report = dict[str, Any]

CASES = [
    "--params 100000 --clients 10",
    "--params 1000000 --clients 10",
    "--params 100000 --clients 100",
    "--params 100000 --clients 3",
    "--params 100000 --clients 30",
    "--params 30 --clients 3 --cipher pairing",
    "--params 1000 --clients 3 --cipher pairing",
    "--params 5000 --clients 3 --cipher pairing",
    "--params 30 --clients 3 --cipher lattice",
    "--params 5000 --clients 3 --cipher lattice",
    "--params 1000000 --clients 3",
    "--params 1000000 --clients 3 --shape heavy-tailed",
    "--params 1000000 --clients 3 --shape one-hot",
    "--params 1000000 --clients 3 --tensors 500",
    "--params 3000000 --clients 3",
    "--params 11000000 --clients 3",
    "--params 100000 --clients 200",
]


def measured(case: str, folder: Path) -> Report:
    path = folder / (case.replace("--", "").replace(" ", "-") + ".json")
    if not path.exists():
        command = [sys.executable, "-m", "vfefl", "bench", "--json", *case.split()]
        path.write_bytes(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    report: Report = json.loads(path.read_bytes())
    return report


def is_usual(report: Report) -> bool:
    return bool(report["shape"] == "gaussian" and report["tensors"] == 1)


def table_row(report: Report) -> str:
    client, server = report["client"]["round"], report["server"]["round"]
    notes = [report["cipher"]]
    if not is_usual(report):
        notes.append(f"{report['tensors']} tensors" if report["tensors"] > 1 else report["shape"])
    cells = [
        f"{report['parameters']:,}",
        report["clients"],
        ", ".join(notes),
        f"{client['cpu']:.3g}",
        f"{server['cpu']:.3g}",
        f"{report['ratios']['u_over_client']:.3g}",
        f"{report['ratios']['server_over_u']:.3g}",
        f"{report['upload'] / 1e6:.3g}",
        f"{report['client_memory'] / 1e6:,.0f}",
        f"{report['server_memory'] / 1e6:,.0f}",
    ]
    return "| " + " | ".join(map(str, cells)) + " |"


def draw(reports: list[Report], path: str) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    by_size, by_clients = figure.subplots(1, 2)
    usual = [report for report in reports if is_usual(report)]
    for role, colour in (("client", "tab:blue"), ("server", "tab:orange")):
        for cipher, style in (("lattice", "o-"), ("pairing", "s--")):
            points = sorted(
                (r["parameters"], r[role]["round"]["cpu"])
                for r in usual
                if r["cipher"] == cipher and r["clients"] == 3
            )
            label = f"{role}, {cipher}"
            by_size.loglog(*zip(*points, strict=True), style, color=colour, label=label)
        points = sorted(
            (r["clients"], r[role]["round"]["cpu"]) for r in usual if r["parameters"] == 100_000
        )
        by_clients.loglog(*zip(*points, strict=True), "o-", color=colour, label=role)
    by_size.set(xlabel="parameters", title="3 clients")
    by_clients.set(xlabel="clients", title="100,000 parameters")
    for axes in (by_size, by_clients):
        axes.set_ylabel("CPU seconds a round")
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path, dpi=100)


def main(folder: str, figure: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    reports = [measured(case, Path(folder)) for case in CASES]
    for report in sorted(reports, key=lambda r: (r["cipher"], r["parameters"], r["clients"])):
        print(table_row(report))
    draw(reports, figure)


if __name__ == "__main__":
    main(*sys.argv[1:])
