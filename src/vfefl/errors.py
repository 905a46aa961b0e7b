"""A caller's mistake and a peer's misbehaviour are different errors."""

from numbers import Integral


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
