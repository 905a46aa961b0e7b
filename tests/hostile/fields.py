"""Where each field of a proof lies, learnt by watching the verifier read honest ones."""

from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

from vfefl.algebra.classgroup import CLASS_GROUP
from vfefl.algebra.curve import FIELD, G1
from vfefl.proofs.transcript import Verifier

_READ_AS_BYTES = {"C": G1, "shares": CLASS_GROUP, "z": FIELD}


@dataclass(frozen=True)
class Field:
    name: str
    start: int
    stop: int
    group: object

    def element(self, rng):
        """One of its points, forms or scalars, or else all of it."""
        size = self.group.size if self.group else self.stop - self.start
        start = rng.randrange(self.start, self.stop, size)
        return slice(start, start + size)


@contextmanager
def noting_fields():
    """Yields the fields of each message that is read to its end, by the message's length."""
    receive, receive_all, finish = Verifier.receive, Verifier.receive_all, Verifier.finish
    groups, reading, by_length = dict(_READ_AS_BYTES), {}, {}

    def noting(verifier, name, size):
        fields = reading.setdefault(verifier, [])
        start = fields[-1].stop if fields else 0
        if size:
            fields.append(Field(name, start, start + size, groups.get(name)))
        return receive(verifier, name, size)

    def noting_group(verifier, name, group, count):
        groups[name] = group
        return receive_all(verifier, name, group, count)

    def noting_end(verifier):
        by_length[reading[verifier][-1].stop] = reading[verifier]
        finish(verifier)

    with mock.patch.multiple(Verifier, receive=noting, receive_all=noting_group, finish=noting_end):
        yield by_length
