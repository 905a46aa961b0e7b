"""One request to many members, and the replies that pass every check."""

from collections.abc import Callable, Iterable, Mapping

from vfefl.errors import InvalidMessage
from vfefl.parallel import pieces, thread_map
from vfefl.proofs.claims import Claim, culprits
from vfefl.protocol.federation import Federation
from vfefl.protocol.messages import Request, Topic

type Check[Value] = Callable[[str, memoryview], tuple[Value, list[Claim]]]

# Open claims are large, and larger batches would save little more.
_BATCH = 32
_INVALID = "invalid proof: "


class Poll:
    def __init__(self, federation: Federation, request: Request, members: Iterable[str]) -> None:
        data = request.encode()
        self._federation = federation
        self.topic = Topic(data)
        self.requests = dict.fromkeys(members, data)

    def collect[Value](
        self, replies: Mapping[str, bytes], size: int, check: Check[Value]
    ) -> tuple[dict[str, Value], dict[str, str]]:
        """What `check` made of each valid reply, and why the other replies failed."""
        senders = [member for member in self.requests if member in replies]
        valid: dict[str, Value] = {}
        failed: dict[str, str] = {}

        def attempt(member: str) -> list[Claim]:
            prefix = ""
            try:
                body = self.topic.open(self._federation.by_id[member], replies[member], size)
                prefix = _INVALID
                valid[member], claims = check(member, body)
            except InvalidMessage as error:
                failed[member], claims = f"{prefix}{error}", []
            return claims

        for batch in pieces(len(senders), _BATCH):
            claims = dict(zip(senders[batch], thread_map(attempt, senders[batch]), strict=True))
            for member, reason in culprits({m: made for m, made in claims.items() if made}).items():
                failed[member] = _INVALID + reason
        return (
            {member: valid[member] for member in senders if member not in failed},
            {member: failed[member] for member in senders if member in failed},
        )
