"""Experiments: data sets, models, attacks, baselines, runs and reports. Needs the `lab` extra."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vfefl.lab.attacks import Attack, View
    from vfefl.lab.baselines import PlaintextRule
    from vfefl.lab.data.examples import Data, Examples
    from vfefl.lab.data.sources import load_data
    from vfefl.lab.grid import compare
    from vfefl.lab.records import Run
    from vfefl.lab.settings import Settings
    from vfefl.lab.simulation import simulate

__all__ = [
    "Attack",
    "Data",
    "Examples",
    "PlaintextRule",
    "Run",
    "Settings",
    "View",
    "compare",
    "load_data",
    "simulate",
]

# Loaded on first use, so that the benchmark runs without torch.
_HOMES = {
    "Attack": "attacks",
    "Data": "data.examples",
    "Examples": "data.examples",
    "PlaintextRule": "baselines",
    "Run": "records",
    "Settings": "settings",
    "View": "attacks",
    "compare": "grid",
    "load_data": "data.sources",
    "simulate": "simulation",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
