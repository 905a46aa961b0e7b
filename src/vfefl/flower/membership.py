"""Which member is behind each connected node, and enrolment when one lacks the epoch."""

import statistics
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from logging import INFO, WARNING
from typing import NamedTuple

from flwr.app import ConfigRecord, Message, RecordDict
from flwr.common.logger import log

from vfefl.errors import EnrolmentError
from vfefl.flower.records import HEADER, RUN_CONFIG
from vfefl.flower.transport import Link, open_replies
from vfefl.protocol.keyring import LACKS_EPOCH
from vfefl.protocol.server import Server

_RETRY_SECONDS = 30
_MOST_DOUBLINGS = 6


class _Rejection(NamedTuple):
    name: str
    reason: str
    retry_in_round: int


class Membership:
    """Carries the server's messages to members, whose node ids can change when they restart."""

    def __init__(self, server: Server, link: Link) -> None:
        self.server, self.link = server, link
        self.nodes: dict[str, int] = {}
        """The node of each member that is connected and takes part."""
        self._rejected: dict[int, _Rejection] = {}
        self._rejections: Counter[int] = Counter()
        self._replaced: dict[int, str] = {}
        self._failures: dict[str, str] = {}
        self._run_configs: dict[int, bytes] = {}
        self._needs_enrolment = not server.enrolled
        self._enrol_in_round: int | None = None
        self._enrolment_retries = 0

    @property
    def run_config_digest(self) -> bytes:
        """That of most holders. All have the same one, unless they or the SuperLink deviate."""
        nodes = [self.nodes.get(holder) for holder in self.server.federation.holders]
        votes = [self._run_configs[node] for node in nodes if node in self._run_configs]
        return statistics.mode(votes or [b""])

    def note_lost_keys(self, server_round: int, excluded: Mapping[str, str]) -> None:
        """Plan an enrolment if a member has lost its epoch since it was greeted."""
        if any(LACKS_EPOCH in text for text in [*excluded.values(), *self._failures.values()]):
            self._enrol_later(server_round)

    def _enrol_later(self, server_round: int) -> None:
        # A member can fake the cause, and an enrolment costs everyone, so the tries grow rarer.
        if self._enrol_in_round is None:
            self._enrol_in_round = server_round + 2 ** min(self._enrolment_retries, _MOST_DOUBLINGS)
            self._enrolment_retries += 1

    def gather(self, server_round: int, minimum: int) -> None:
        """Meet new nodes, waiting up to the timeout for `minimum` members, and enrol if needed."""
        started = retried = time.monotonic()
        self._greet(server_round, everyone=False)
        if not self._enough(minimum):
            log(INFO, "Waiting for more members; %d are connected", len(self.nodes))
        while not self._enough(minimum) and time.monotonic() - started < self.link.timeout:
            time.sleep(min(1.0, self.link.timeout))
            if everyone := time.monotonic() - retried > _RETRY_SECONDS:
                retried = time.monotonic()
            self._greet(server_round, everyone)
        if self._enrol_in_round is not None and self._enrol_in_round <= server_round:
            self._needs_enrolment = True
        if self._needs_enrolment and (self._enough(0) or not self.server.enrolled):
            self._enrol(server_round)
        self._failures.clear()

    def messages(
        self, requests: Mapping[str, bytes], beside: RecordDict | None = None
    ) -> list[Message]:
        payloads = {self.nodes[m]: data for m, data in requests.items() if m in self.nodes}
        return self.link.requests(payloads, beside)

    def payloads(self, replies: Iterable[Message]) -> dict[str, bytes]:
        payloads, failures = open_replies(replies)
        for member, node in self.nodes.items():
            if node in failures:
                self._failures.setdefault(member, failures[node])
        return {member: payloads[node] for member, node in self.nodes.items() if node in payloads}

    def exchange(self, requests: Mapping[str, bytes]) -> dict[str, bytes]:
        return self.payloads(self.link.send_and_receive(self.messages(requests)))

    def explain(self, excluded: Mapping[str, str], otherwise: str) -> dict[str, str]:
        """The protocol's reasons with what the transport knows, and the nodes that take no part.

        `otherwise` introduces a transport failure for which the protocol gave no reason.
        """
        reasons = dict(excluded)
        for member, failure in self._failures.items():
            reasons[member] = f"{reasons.get(member, otherwise)}: {failure}"
        for name, reason, _ in self._rejected.values():
            if name not in self.nodes:
                reasons[name] = reason
        return reasons

    def _enough(self, minimum: int) -> bool:
        federation = self.server.federation
        holders = len(self.nodes.keys() & set(federation.holders))
        return len(self.nodes) >= max(minimum, federation.crowd) and holders >= federation.quorum

    def _greet(self, server_round: int, everyone: bool) -> None:
        connected = set(self.link.grid.get_node_ids())
        self.nodes = {member: node for member, node in self.nodes.items() if node in connected}
        self._rejected = {node: r for node, r in self._rejected.items() if node in connected}
        # Flower lists a killed node for another minute, and asking it would cost that minute.
        self._replaced = {n: m for n, m in self._replaced.items() if m in self.nodes}
        barred = {n for n, r in self._rejected.items() if r.retry_in_round > server_round}
        strangers = connected.difference(
            self.nodes.values(), self._replaced, () if everyone else barred
        )
        if strangers:
            self._identify(server_round, strangers)

    def _identify(self, server_round: int, strangers: set[int]) -> None:
        failures: dict[int, str] = {}

        def exchange(requests: Mapping[str, bytes]) -> dict[str, bytes]:
            messages = self.link.requests({int(a): data for a, data in requests.items()})
            replies = self.link.send_and_receive(messages)
            for reply in filter(Message.has_content, replies):
                digest = reply.content.config_records.get(HEADER, ConfigRecord()).get(RUN_CONFIG)
                if isinstance(digest, bytes):
                    self._run_configs[reply.metadata.src_node_id] = digest[:32]
            payloads, failed = open_replies(replies)
            failures.update(failed)
            return {str(node): data for node, data in payloads.items()}

        roster = self.server.identify(exchange, [str(node) for node in sorted(strangers)])
        self._needs_enrolment |= roster.needs_enrolment
        for member, address in roster.addresses.items():
            if member in self.nodes:
                self._replaced[self.nodes[member]] = member
            self.nodes[member] = int(address)
            self._rejected.pop(int(address), None)
        for node in strangers.difference(self.nodes.values()):
            reason = failures.get(node) or roster.rejected.get(str(node), "proved no membership")
            self._reject(server_round, node, f"node {node}", reason)

    def _enrol(self, server_round: int) -> None:
        log(INFO, "Enrolling %d members", len(self.nodes))
        self._needs_enrolment, self._enrol_in_round = False, None
        try:
            left_out = self.server.enrol(self.exchange, list(self.nodes))
        except EnrolmentError as error:
            if not self.server.enrolled:
                reasons = self.explain({}, "no reply")
                details = "".join(f"\n  {name}: {reason}" for name, reason in reasons.items())
                raise EnrolmentError(f"{error}{details}") from None
            log(WARNING, "Enrolment failed, so the previous keys stay in use: %s", error)
            left_out = dict.fromkeys(self.nodes.keys() - set(self.server.enrolled), str(error))
            self._enrol_later(server_round)
        reasons = self.explain(left_out, "no reply")
        for member in self.nodes.keys() & left_out.keys():
            reason = f"enrolment failed: {reasons[member]}"
            self._reject(server_round, self.nodes.pop(member), member, reason)

    def _reject(self, server_round: int, node: int, name: str, reason: str) -> None:
        # Each new try costs everyone an exchange, so the tries grow rarer.
        self._rejections[node] = min(self._rejections[node] + 1, _MOST_DOUBLINGS)
        self._rejected[node] = _Rejection(name, reason, server_round + 2 ** self._rejections[node])
        log(WARNING, "%s takes no part: %s", name, reason)
