"""Verified aggregation on Flower: a strategy for the ServerApp and a mod for the ClientApp."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if find_spec("flwr") is None:
    raise ModuleNotFoundError(
        'vfefl.flower needs the flower extra. In the vfefl checkout, run: pip install ".[flower]"',
        name="flwr",
    )

if TYPE_CHECKING:
    from vfefl.flower.checkpoint import Checkpoint, RoundReport
    from vfefl.flower.mod import vfefl_mod
    from vfefl.flower.strategy import VerifiedStrategy

__all__ = ["Checkpoint", "RoundReport", "VerifiedStrategy", "vfefl_mod"]

# Loaded on first use: Flower starts a process for each message, and a node needs only the mod.
_HOMES = {
    "Checkpoint": "checkpoint",
    "RoundReport": "checkpoint",
    "VerifiedStrategy": "strategy",
    "vfefl_mod": "mod",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vfefl.flower' has no attribute {name!r}")
    return getattr(import_module(f"vfefl.flower.{_HOMES[name]}"), name)
