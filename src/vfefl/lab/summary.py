"""Runs gathered into the rule-by-attack table."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from vfefl.lab.records import Run

type Cells = dict[tuple[str, str], list[Run]]


def percent(shares: Sequence[float]) -> str:
    """The mean, with the standard deviation over seeds where there are several."""
    mean = f"{100 * statistics.fmean(shares):.1f}"
    return mean if len(shares) < 2 else f"{mean} ± {100 * statistics.stdev(shares):.1f}"


@dataclass(frozen=True)
class Summary:
    rules: list[str]
    """Labels, which say whether a rule ran in plaintext."""
    attacks: list[str]
    cells: Cells

    @classmethod
    def of(cls, runs: Sequence[Run]) -> Summary:
        cells: Cells = {}
        for run in runs:
            cells.setdefault((run.label, run.attack), []).append(run)
        rules, attacks = (list(dict.fromkeys(key[axis] for key in cells)) for axis in (0, 1))
        return cls(rules, attacks, cells)

    def accuracy(self, rule: str, attack: str) -> str:
        runs = self.cells.get((rule, attack))
        return percent([run.accuracy for run in runs]) if runs else ""

    def success(self, rule: str, attack: str) -> str:
        """Empty for an untargeted attack."""
        runs = self.cells.get((rule, attack), [])
        rates = [run.attack_success for run in runs if run.attack_success is not None]
        return percent(rates) if rates else ""

    def cost(self, rule: str) -> tuple[float, float, float, float]:
        """Mean seconds to enrol, then a round's mean seconds, aggregation seconds and bytes."""
        runs = [run for (label, _), cell in self.cells.items() if label == rule for run in cell]
        rounds = [entry for run in runs for entry in run.rounds]
        return (
            statistics.fmean(run.enrolment_seconds for run in runs),
            statistics.fmean(entry.seconds for entry in rounds),
            statistics.fmean(entry.aggregation_seconds for entry in rounds),
            statistics.fmean(entry.bytes_received for entry in rounds),
        )
