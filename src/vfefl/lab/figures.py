"""The report's charts, as SVG."""

import io
import math
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vfefl.lab.records import Run
from vfefl.lab.summary import Summary
from vfefl.updates.encoding import MAX_WEIGHT

# Users' names are shown as typed, and never read as formulas.
_STYLE: dict[Any, Any] = {"text.parse_math": False, "svg.fonttype": "none", "font.size": 9}
_ATTACKER = "#c0262d"
_MOST_CLIENT_TICKS = 20


def _panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    columns = min(count, 3)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(10, 0.6 + height * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for axes in panels:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        axes.set_xlabel("round")
    return figure, panels


def _svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def accuracy_curves(summary: Summary) -> bytes:
    """A panel for each attack: each rule's mean over seeds, in a band from worst to best."""
    with matplotlib.rc_context(_STYLE):
        figure, panels = _panels(len(summary.attacks), 2.6)
        lines = {}
        for (rule, attack), runs in summary.cells.items():
            axes, colour = panels[summary.attacks.index(attack)], f"C{summary.rules.index(rule)}"
            rounds = [entry.round for entry in runs[0].rounds if entry.accuracy is not None]
            curves = 100 * np.array(
                [[e.accuracy for e in run.rounds if e.accuracy is not None] for run in runs]
            )
            (lines[rule],) = axes.plot(rounds, curves.mean(axis=0), ".-", color=colour)
            axes.fill_between(rounds, curves.min(0), curves.max(0), color=colour, alpha=0.15, lw=0)
            axes.set(title=f"attack: {attack}", ylabel="test accuracy (%)")
            axes.grid(alpha=0.3)
        figure.legend(lines.values(), lines, loc="outside upper center", ncols=4, frameon=False)
        return _svg(figure)


def client_weights(runs: Sequence[Run]) -> bytes:
    """A panel for each run: clients down, rounds across, and a cross where one was excluded."""
    with matplotlib.rc_context(_STYLE):
        figure, panels = _panels(len(runs), 2.3)
        for axes, run in zip(panels, runs, strict=True):
            clients = range(run.setup.settings["clients"])
            weights = [[entry.weights.get(client, 0) for entry in run.rounds] for client in clients]
            extent = (0.5, len(run.rounds) + 0.5, len(clients) - 0.5, -0.5)
            image = axes.imshow(
                weights, "Blues", aspect="auto", interpolation="none", extent=extent
            )
            image.set_clim(0, MAX_WEIGHT)
            excluded = [(entry.round, client) for entry in run.rounds for client in entry.excluded]
            if excluded:
                axes.plot(*zip(*excluded, strict=True), "x", color="darkorange")
            ticks = clients[:: math.ceil(len(clients) / _MOST_CLIENT_TICKS)]
            roles = ["attacker" if client in run.attackers else "client" for client in ticks]
            axes.set_yticks(ticks, [f"{role} {at}" for role, at in zip(roles, ticks, strict=True)])
            for text in axes.get_yticklabels()[: roles.count("attacker")]:
                text.set(color=_ATTACKER, fontweight="bold")
            if run.attackers:
                axes.axhline(len(run.attackers) - 0.5, color=_ATTACKER)
            axes.set_title(run.label)
        figure.colorbar(image, ax=panels, label="weight", aspect=30, fraction=0.03, pad=0.01)
        return _svg(figure)
