"""A client's secrets and round counters, which are stored together."""

import msgspec

from vfefl.errors import InvalidMessage

MAX_EPOCHS = 8
LACKS_EPOCH = "this member is not enrolled in the request's epoch"


class _Secret(msgspec.Struct, forbid_unknown_fields=True):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __rich_repr__(self) -> list[tuple[str, object]]:
        """Rich's tracebacks would use msgspec's, which lists every field."""
        return []


class Enrolling(_Secret):
    """An enrolment under way. The replies are kept so that a repeated request gets the same."""

    enrolment: bytes
    holder_secret: bytes = b""
    announcement: bytes = b""
    deal_request: bytes = b""
    polynomial: bytes = b""
    dealing: bytes = b""


class EpochKeys(_Secret):
    epoch: bytes
    secret: bytes
    """k(0)."""
    dealt: bytes
    """A holder's share of each dealer's secret. Empty for other clients."""
    last_encrypted: int = 0
    last_answered: int = 0
    answered_request: bytes = b""


class Keyring(_Secret):
    enrolling: Enrolling | None = None
    epochs: list[EpochKeys] = msgspec.field(default_factory=list)
    """The most recently used is last."""

    def holds(self, epoch: bytes | None) -> bool:
        return any(keys.epoch == epoch for keys in self.epochs)

    def use(self, epoch: bytes | None) -> EpochKeys:
        self.epochs.sort(key=lambda keys: keys.epoch == epoch)
        if not self.holds(epoch):
            raise InvalidMessage(LACKS_EPOCH)
        return self.epochs[-1]

    def add(self, keys: EpochKeys) -> None:
        self.epochs = [*self.epochs, keys][-MAX_EPOCHS:]
