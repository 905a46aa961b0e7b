"""A member's three steps of enrolment: announce, deal and accept."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from vfefl.algebra.classgroup import SECRET_BITS
from vfefl.algebra.curve import FIELD
from vfefl.ccdvfe import enrolment
from vfefl.errors import InvalidMessage, require
from vfefl.proofs.claims import culprits
from vfefl.proofs.transcript import decode_all, encode_all
from vfefl.protocol.federation import Federation
from vfefl.protocol.identity import Identity
from vfefl.protocol.keyring import Enrolling, EpochKeys, Keyring
from vfefl.protocol.messages import (
    AcceptRequest,
    AnnounceRequest,
    DealRequest,
    Relayed,
    Topic,
    digest_of,
)
from vfefl.protocol.store import Record


def _in_order(relayed: Relayed, listed: Sequence[str]) -> bool:
    """Whether the senders are some of `listed`, each once and in that order."""
    remaining = iter(listed)
    return all(sender in remaining for sender, _ in relayed)


@contextmanager
def _relayed_from(sender: str) -> Iterator[None]:
    try:
        yield
    except InvalidMessage as error:
        raise InvalidMessage(f"the message relayed for {sender} is invalid: {error}") from None


class Joining:
    def __init__(self, federation: Federation, identity: Identity, record: Record[Keyring]) -> None:
        self._federation, self._identity, self._record = federation, identity, record

    @staticmethod
    def _resume(keyring: Keyring, enrolment_id: bytes) -> Enrolling:
        if keyring.enrolling is None or keyring.enrolling.enrolment != enrolment_id:
            keyring.enrolling = Enrolling(enrolment_id)
        return keyring.enrolling

    def _open_all(self, topic: Topic, relayed: Relayed, size: int) -> dict[str, memoryview]:
        """Every size and signature is checked before any proof, because proofs are costly."""
        bodies = {}
        for sender, reply in relayed:
            with _relayed_from(sender):
                bodies[sender] = topic.open(self._federation.by_id[sender], reply, size)
        return bodies

    def announce(self, request: AnnounceRequest, topic: Topic) -> bytes:
        require(self._identity.id in self._federation.holders, "this member is not a holder")
        with self._record.change() as keyring:
            state = self._resume(keyring, request.enrolment)
            if not state.announcement:
                secret, body = enrolment.announce(topic.digest, self._identity.id)
                state.holder_secret = secret.to_bytes(SECRET_BITS // 8)
                state.announcement = topic.reply(self._identity, body)
        return state.announcement

    def deal(self, request: DealRequest, topic: Topic) -> bytes:
        federation, announcements = self._federation, request.announcements
        require(
            _in_order(announcements, federation.holders),
            "the announcements are not one per holder, in the file's order",
        )
        require(len(announcements) >= federation.quorum, "fewer announcements than the quorum")
        announced = Topic(AnnounceRequest(federation.digest, request.enrolment).encode())
        bodies, keys = self._open_all(announced, announcements, enrolment.ANNOUNCEMENT_SIZE), {}
        for holder, body in bodies.items():
            with _relayed_from(holder):
                key = enrolment.verify_announcement(announced.digest, holder, body)
            keys[federation.holder_number(holder)] = key
        with self._record.change() as keyring:
            state = self._resume(keyring, request.enrolment)
            if not state.dealing:
                polynomial, dealing = enrolment.keygen(
                    topic.digest, self._identity.id, keys, federation.quorum
                )
                state.deal_request, state.polynomial = topic.digest, encode_all(FIELD, polynomial)
                state.dealing = topic.reply(self._identity, dealing)
            require(state.deal_request == topic.digest, "this member dealt to other holders")
        return state.dealing

    def accept(self, request: AcceptRequest, topic: Topic) -> bytes:
        failure = None
        with self._record.change() as keyring:
            state = keyring.enrolling
            if not keyring.holds(topic.digest):
                if state is None or state.enrolment != request.enrolment:
                    raise InvalidMessage("this member has no open enrolment with that id")
                # A holder's key decrypts for one request only, even one that fails.
                keyring.enrolling = None
                try:
                    keys = self._epoch_keys(request, topic.digest, state)
                except InvalidMessage as error:
                    failure = error
                else:
                    if keyring.holds(request.previous):
                        keyring.use(request.previous)
                    keyring.add(keys)
        if failure:
            raise failure
        return topic.reply(self._identity, b"")

    def _epoch_keys(self, request: AcceptRequest, epoch: bytes, state: Enrolling) -> EpochKeys:
        me = self._identity.id
        deal = DealRequest(request.federation, request.enrolment, request.announcements).encode()
        require(digest_of(deal) == state.deal_request, "the announcements have changed")
        # Copies of one dealing would pass for a crowd.
        require(
            _in_order(request.dealings, self._federation.ids),
            "the dealings are not one per member, in the file's order",
        )
        require((me, state.dealing) in request.dealings, "this member's dealing is not listed")
        polynomial = decode_all(FIELD, state.polynomial)
        dealt = []
        if (me, state.announcement) in request.announcements:
            dealt = self._open_shares(request, Topic(deal), state, polynomial)
        return EpochKeys(epoch, FIELD.encode(polynomial[0]), encode_all(FIELD, dealt))

    def _open_shares(
        self, request: AcceptRequest, dealt_for: Topic, state: Enrolling, polynomial: list[int]
    ) -> list[int]:
        federation, me = self._federation, self._identity.id
        holders = [holder for holder, _ in request.announcements]
        number, secret = federation.holder_number(me), int.from_bytes(state.holder_secret)
        size = enrolment.dealing_size(federation.quorum, len(holders))
        bodies = self._open_all(dealt_for, request.dealings, size)
        shares, claims = {me: enrolment.evaluate(polynomial, number)}, {}
        for dealer in bodies.keys() - {me}:
            with _relayed_from(dealer):
                dealing = enrolment.Dealing.read(
                    dealt_for.digest, dealer, bodies[dealer], federation.quorum, len(holders)
                )
                shares[dealer], claims[dealer] = dealing.open_share(
                    holders.index(me), number, secret
                )
        for dealer, reason in culprits(claims).items():
            with _relayed_from(dealer):
                raise InvalidMessage(reason)
        return [shares[dealer] for dealer in bodies]
