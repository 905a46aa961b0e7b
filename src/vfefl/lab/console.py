"""Progress and results in a terminal."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from vfefl.lab.records import Run
from vfefl.lab.summary import Summary

_CLIENTS_IN_A_ROW = 10
_MOST_CLIENTS_SHOWN = 30


def _accuracy(accuracy: float, attack_success: float | None) -> str:
    success = "" if attack_success is None else f", attack success {attack_success:.1%}"
    return f"accuracy {accuracy:.1%}{success}"


class Display:
    """Prints nothing when `quiet`. Markup is off, because names come from the user."""

    def __init__(self, *, quiet: bool) -> None:
        self._console = Console(quiet=quiet, markup=False, highlight=False, emoji=False)

    def say(self, text: str, style: str | None = None) -> None:
        self._console.print(text, style=style, soft_wrap=True)

    @contextmanager
    def progress(self, what: str, total: int) -> Iterator[Callable[[], None]]:
        """A bar, and the function that advances it."""
        columns = TextColumn(what), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        hidden = self._console.quiet or not self._console.is_terminal
        with Progress(*columns, console=self._console, transient=True, disable=hidden) as bar:
            task = bar.add_task(what, total=total)
            yield lambda: bar.advance(task)

    def introduce(self, run: Run) -> None:
        setup, clients = run.setup, run.setup.settings["clients"]
        self.say(
            f"{setup.dataset}: {setup.train_size:,} training examples, {clients} clients, "
            f"model {setup.model} with {setup.parameters:,} parameters",
            "bold",
        )
        mode = "encrypted and verified" if run.encrypted else "in PLAINTEXT"
        attackers = f"{len(run.attackers)} of {clients} clients (*)"
        attack = f"{run.attack} by {attackers}" if run.attackers else "none"
        self.say(f"Rule: {run.rule}, {mode}. Attack: {attack}.")
        if run.encrypted:
            self.say(f"Enrolling {clients} clients, with no trusted party...")

    def last_round(self, run: Run) -> None:
        entry, settings = run.rounds[-1], run.setup.settings
        measured = [] if entry.accuracy is None else [_accuracy(entry.accuracy, run.attack_success)]
        facts = ", ".join([*measured, f"{entry.seconds:.1f} s"])
        self.say(f"\nRound {entry.round}/{settings['rounds']}: {facts}", "bold")
        shown = range(min(settings["clients"], _MOST_CLIENTS_SHOWN) if entry.scores else 0)
        for start in shown[::_CLIENTS_IN_A_ROW]:
            clients = shown[start : start + _CLIENTS_IN_A_ROW]
            for name, cells in {
                "client": [f"{'*' * (c in run.attackers)}{c}" for c in clients],
                "score": [f"{entry.scores[c]:.2f}" if c in entry.scores else "-" for c in clients],
                "weight": [str(entry.weights.get(c, "-")) for c in clients],
            }.items():
                self.say(f"  {name:<6}" + "".join(f"{cell:>7}" for cell in cells))
        if shown and settings["clients"] > len(shown):
            self.say("  (--out writes every client's score and weight to clients.csv)")
        for client, reason in entry.excluded.items():
            self.say(f"  excluded client {client}: {reason}", "yellow")
        if entry.skipped:
            self.say(f"  the model is unchanged: {entry.skipped}", "red")

    def outcome(self, run: Run) -> None:
        mode = "encrypted" if run.encrypted else "plaintext"
        self.say(
            f"{run.rule} ({mode}), attack {run.attack}, seed {run.seed}: "
            f"{_accuracy(run.accuracy, run.attack_success)}, {run.seconds:.1f} s"
        )

    def table(self, runs: Sequence[Run]) -> None:
        summary = Summary.of(runs)
        table = Table("attack", box=box.SIMPLE_HEAD, pad_edge=False, padding=0)
        for rule in summary.rules:
            table.add_column(rule.replace(" (", "\n("), justify="right")
        for attack in summary.attacks:
            table.add_row(attack, *(summary.accuracy(rule, attack) for rule in summary.rules))
            if any(rates := [summary.success(rule, attack) for rule in summary.rules]):
                table.add_row("  its success", *rates)
        self.say("\nTest accuracy in percent (mean ± standard deviation over seeds)", "bold")
        # A narrow terminal should wrap the lines, never cut the figures.
        unbounded = self._console.options.update(width=10_000)
        table.width = self._console.measure(table, options=unbounded).maximum
        self._console.print(table, crop=False)
