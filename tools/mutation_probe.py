"""What `mutate.py` wraps around each check, and the pytest plugin that reports to it."""

import json
import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from vfefl.errors import InvalidMessage

_REMOVED = os.environ["MUTATION_REMOVED"]

_results: dict[str, dict[str, Any]] = {}
_tripped: set[str] = set()
_places_by_reason: dict[str, set[str]] = defaultdict(set)


def enforced(place: str) -> bool:
    _tripped.add(place)
    return place != _REMOVED


def condition(place: str, holds: object) -> object:
    return holds or not enforced(place)


class _Anything:
    def __eq__(self, other: object) -> bool:
        return True


class _Unchecked:
    """A group whose received commitments match any value. The proof's bytes stay as they are."""

    def __init__(self, group: Any) -> None:
        self.size, self.combine, self.encode = group.size, group.combine, group.encode

    def decode(self, data: bytes) -> _Anything:
        return _Anything()


def equation(place: str, made: Any) -> Any:
    _places_by_reason[made.reason].add(place)
    return replace(made, group=_Unchecked(made.group)) if place == _REMOVED else made


def claim(place: str, made: Any) -> Any:
    _places_by_reason[made.reason].add(place)
    return replace(made, multipliers=[0] * len(made.points)) if place == _REMOVED else made


def _note_failure(error: InvalidMessage, text: str) -> None:
    """Equations and claims fail far from where they are made, so they are known by reason."""
    _tripped.update(*(places for reason, places in _places_by_reason.items() if reason in text))


def pytest_configure() -> None:
    InvalidMessage.__init__ = _note_failure  # type: ignore[method-assign, assignment]


def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    if call.when == "call":
        outcome = "passed"
        if call.excinfo and call.excinfo.errisinstance(pytest.fail.Exception):
            # `pytest.raises` saw nothing raised, or a test says that its cheat went through.
            outcome = "accepted"
            item.session.shouldfail = "a cheat was accepted"
        elif call.excinfo:
            outcome = "noticed"
        seconds = call.duration
        _results[item.nodeid] = {"outcome": outcome, "seconds": seconds, "tripped": [*_tripped]}
    _tripped.clear()


def pytest_sessionfinish() -> None:
    Path(os.environ["MUTATION_REPORT"]).write_text(json.dumps(_results))
