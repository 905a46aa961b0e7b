"""A caller's mistake and a peer's misbehaviour are different errors."""

import os
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import Any


class VfeflError(Exception):
    """The base of every error that this package raises on purpose."""


class InputError(VfeflError, ValueError):
    """The caller passed something unusable."""


class StorageError(VfeflError):
    """A stored file is damaged, of another version, unsafe, or could not be written."""


class InvalidMessage(VfeflError):
    """A peer sent something that the protocol does not allow."""


class EnrolmentError(VfeflError):
    """Too few members completed an enrolment. The previous epoch, if any, still works."""


class RoundSkipped(VfeflError):
    """The round cannot release a sum. Callers see this as `result.reason`."""


def require(condition: object, reason: str) -> None:
    """Check a peer's input. `reason` is shown to others, so it must hold no secret."""
    if not condition:
        raise InvalidMessage(reason)


def whole_number(name: str, value: object, low: int, high: int) -> int:
    """Check a caller's count."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
    return int(value)


def wrong_type(name: str, expected: str, value: object) -> InputError:
    """The value itself stays out of the text, because it may be a secret or a whole model."""
    return InputError(f"{name} must be {expected}, not {type(value).__name__}")


def check_type[Value](name: str, value: Value, kind: Any, expected: str) -> Value:
    if not isinstance(value, kind):
        raise wrong_type(name, expected, value)
    return value


def list_of[Value](name: str, values: Iterable[Value], kind: type = object) -> list[Value]:
    """Check a caller's collection. A string would pass for a list of its characters."""
    try:
        items = iter(values)
    except TypeError:
        raise wrong_type(name, "a list", values) from None
    if isinstance(values, str | bytes):
        raise wrong_type(name, "a list", values)
    return [check_type(f"each of {name}", item, kind, f"a {kind.__name__}") for item in items]


def path_of(name: str, value: str | os.PathLike[str]) -> Path:
    """Check a caller's path. An empty one, say an unset variable, would mean the working folder."""
    check_type(name, value, str | os.PathLike, "a path")
    if not os.fspath(value) or "\0" in str(value):
        raise InputError(f"{name} must be a path, not {value!r}")
    return Path(value)
