"""The server's side of enrolment, and the public record of the epoch that it opens."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

import msgspec
from py_arkworks_bls12381 import G2Point

from vfefl.algebra.classgroup import Form
from vfefl.algebra.curve import G2
from vfefl.ccdvfe import enrolment
from vfefl.errors import EnrolmentError
from vfefl.proofs.claims import Claim
from vfefl.proofs.transcript import decode_all, encode_all
from vfefl.protocol.federation import Federation
from vfefl.protocol.messages import (
    AcceptRequest,
    AnnounceRequest,
    DealRequest,
    Exchange,
    Relayed,
    ask,
)
from vfefl.protocol.poll import Check, Poll


class Epoch(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    id: bytes
    holders: tuple[str, ...]
    dealings: dict[str, bytes]
    """Each dealer's commitments F, in the file's order."""

    @cached_property
    def commitments(self) -> dict[str, list[G2Point]]:
        return {dealer: decode_all(G2, data) for dealer, data in self.dealings.items()}


class _Enrolment:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self.left_out: dict[str, str] = {}

    def step[Value](
        self, name: str, poll: Poll, size: int, check: Check[Value]
    ) -> tuple[dict[str, Value], Relayed]:
        replies = ask(self._exchange, poll.requests)
        valid, failed = poll.collect(replies, size, check)
        for member in poll.requests:
            if member not in valid:
                self.left_out.setdefault(member, f"{name}: {failed.get(member, 'no reply')}")
        return valid, tuple((member, replies[member]) for member in valid)

    def need(self, done: Collection[str], what: str, least: int, name: str) -> None:
        if len(done) < least:
            causes = [f"{member} ({reason})" for member, reason in self.left_out.items()]
            raise EnrolmentError(
                f"{len(done)} {what}, and the {name} is {least}"
                + (f". Left out: {'; '.join(causes[:10])}" if causes else "")
            )


def _among(listed: Iterable[str], present: Collection[str]) -> list[str]:
    return [member for member in listed if member in present]


def enrol(
    federation: Federation,
    exchange: Exchange,
    members: Collection[str],
    previous: bytes | None,
    enrolment_id: bytes,
) -> tuple[Epoch, Mapping[str, str]]:
    """Three exchanges. Returns the new epoch, and who failed a step and why."""
    run, quorum = _Enrolment(exchange), federation.quorum

    def check_announcement(holder: str, body: memoryview) -> tuple[Form, list[Claim]]:
        return enrolment.verify_announcement(announce.topic.digest, holder, body), []

    def check_dealing(dealer: str, body: memoryview) -> tuple[bytes, list[Claim]]:
        dealing = enrolment.Dealing.read(deal.topic.digest, dealer, body, quorum, len(keys))
        return encode_all(G2, dealing.commitments), dealing.verify_sharing(numbered_keys)

    announce = Poll(
        federation,
        AnnounceRequest(federation.digest, enrolment_id),
        _among(federation.holders, members),
    )
    keys, announcements = run.step(
        "announcement", announce, enrolment.ANNOUNCEMENT_SIZE, check_announcement
    )
    run.need(keys, "holders announced a key", quorum, "quorum")
    numbered_keys = {federation.holder_number(holder): key for holder, key in keys.items()}

    deal = Poll(
        federation,
        DealRequest(federation.digest, enrolment_id, announcements),
        _among(federation.ids, members),
    )
    size = enrolment.dealing_size(quorum, len(keys))
    commitments, dealings = run.step("dealing", deal, size, check_dealing)
    run.need(commitments, "members dealt a secret", federation.crowd, "crowd")

    request = AcceptRequest(federation.digest, enrolment_id, announcements, dealings, previous)
    accept = Poll(federation, request, commitments)
    confirmed, _ = run.step("confirmation", accept, 0, lambda *_: (None, []))
    run.need(_among(keys, confirmed), "holders confirmed the epoch", quorum, "quorum")
    # A holder whose confirmation was lost may still hold its shares.
    return Epoch(accept.topic.digest, tuple(_among(keys, commitments)), commitments), run.left_out
