"""One HTML page that needs no other file and no network."""

import base64
from collections.abc import Sequence

import jinja2

from vfefl.lab import figures
from vfefl.lab.records import Run
from vfefl.lab.summary import Summary

_MOST_INCIDENTS = 200


def _incidents(runs: Sequence[Run]) -> list[tuple[Run, int, str]]:
    incidents = []
    for run in runs:
        for entry in run.rounds:
            texts = [f"client {c} excluded: {reason}" for c, reason in entry.excluded.items()]
            texts += [f"round skipped: {entry.skipped}"] if entry.skipped else []
            incidents += [(run, entry.round, text) for text in texts]
    return incidents


def _data_url(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def render(runs: Sequence[Run]) -> str:
    summary = Summary.of(runs)
    weighted: dict[str, list[Run]] = {}
    for (_, attack), (first, *_) in summary.cells.items():
        if any(entry.weights for entry in first.rounds):
            weighted.setdefault(attack, []).append(first)
    incidents = _incidents(runs)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("vfefl.lab", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("report.html.jinja").render(
        setup=runs[0].setup,
        attackers=max(len(run.attackers) for run in runs),
        seeds=sorted({run.seed for run in runs}),
        unfinished=[run for run in runs if not run.complete],
        summary=summary,
        curves=_data_url(figures.accuracy_curves(summary)),
        weights={key: _data_url(figures.client_weights(group)) for key, group in weighted.items()},
        incidents=incidents[:_MOST_INCIDENTS],
        incident_count=len(incidents),
    )
