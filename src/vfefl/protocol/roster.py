"""Which member is behind which address of a transport."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from vfefl.errors import InvalidMessage, require
from vfefl.protocol import messages
from vfefl.protocol.federation import Federation
from vfefl.protocol.messages import Exchange, Greeting, HelloRequest, Topic

_MAX_GREETING = 4096


@dataclass
class Roster:
    addresses: dict[str, str] = field(default_factory=dict)
    """By member id."""
    rejected: dict[str, str] = field(default_factory=dict)
    """Why each other address was not taken for a member."""
    needs_enrolment: bool = False
    """Whether there is no epoch, or a member that answered lacks it."""


def _read_greeting(federation: Federation, topic: Topic, address: str, reply: bytes) -> Greeting:
    require(len(reply) <= _MAX_GREETING, "the greeting is too long")
    refused, body = messages.split_reply(reply)
    if refused:
        raise InvalidMessage(f"refused: {messages.refusal_text(body)}")
    greeting = messages.decode_fields(body, Greeting)
    name = repr(greeting.member[:64])
    require(greeting.member in federation.by_id, f"{name} is not in the federation file")
    try:
        topic.open(federation.by_id[greeting.member], reply, len(body))
    except InvalidMessage as error:
        raise InvalidMessage(f"claims to be {name}, but {error}") from None
    require(greeting.address == address, f"relays the greeting of {name} from another address")
    require(greeting.federation == federation.digest, f"{name} has another federation file")
    return greeting


def identify(
    federation: Federation,
    exchange: Exchange,
    addresses: Iterable[str],
    epoch: bytes | None,
    nonce: bytes,
) -> Roster:
    request = HelloRequest(federation.digest, nonce).encode()
    requests, topic = dict.fromkeys(addresses, request), Topic(request)
    replies, roster = messages.ask(exchange, requests), Roster(needs_enrolment=epoch is None)
    for address in requests:
        try:
            require(address in replies, "no reply")
            greeting = _read_greeting(federation, topic, address, replies[address])
            member = greeting.member
            require(member not in roster.addresses, f"{member!r} is already at another address")
        except InvalidMessage as error:
            roster.rejected[address] = str(error)
        else:
            roster.addresses[member] = address
            roster.needs_enrolment |= epoch not in greeting.epochs
    return roster
