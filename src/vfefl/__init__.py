"""Federated learning that is private and robust at once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vfefl.errors import EnrolmentError, InputError, InvalidMessage, StorageError, VfeflError

if TYPE_CHECKING:
    from vfefl.local import LocalFederation
    from vfefl.protocol.client import Client
    from vfefl.protocol.federation import Federation
    from vfefl.protocol.identity import Identity, Member
    from vfefl.protocol.messages import stage_of
    from vfefl.protocol.server import Server
    from vfefl.updates.tally import RoundResult

__all__ = [
    "Client",
    "EnrolmentError",
    "Federation",
    "Identity",
    "InputError",
    "InvalidMessage",
    "LocalFederation",
    "Member",
    "RoundResult",
    "Server",
    "StorageError",
    "VfeflError",
    "stage_of",
]

# Loaded on first use, so that the command starts without NumPy or the curve.
_HOMES = {
    "Client": "protocol.client",
    "Federation": "protocol.federation",
    "Identity": "protocol.identity",
    "LocalFederation": "local",
    "Member": "protocol.identity",
    "RoundResult": "updates.tally",
    "Server": "protocol.server",
    "stage_of": "protocol.messages",
}


def __getattr__(name: str) -> Any:
    if name in ("flower", "lab"):
        return import_module(f"vfefl.{name}")
    if name in _HOMES:
        return getattr(import_module(f"vfefl.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'vfefl' has no attribute {name!r}")
