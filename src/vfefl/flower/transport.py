"""One exchange of messages over a Flower grid."""

import time
from collections.abc import Iterable, Mapping
from logging import DEBUG
from numbers import Real

from flwr.app import ConfigRecord, Error, Message, MessageType, RecordDict
from flwr.common.constant import ErrorCode
from flwr.common.logger import log
from flwr.serverapp import Grid

from vfefl.errors import InputError
from vfefl.flower.records import HEADER, PAYLOAD, error_text, pack, unpack

_FIRST_POLL, _SLOWEST_POLL = 0.02, 0.5
_GRACE = 300
"""Seconds for which replies outlive the timeout: a broken upload can stall a pull for 180."""


class Link:
    """A grid, and how long to wait for its nodes."""

    def __init__(self, grid: Grid, timeout: float) -> None:
        if not _is_duration(timeout):
            raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}")
        self.grid, self.timeout = grid, float(timeout)
        self.header = ConfigRecord()

    def requests(
        self, payloads: Mapping[int, bytes], beside: RecordDict | None = None
    ) -> list[Message]:
        """A train message for each node, with its payload and the records of `beside`."""
        common = {**(beside or {}), HEADER: self.header}
        packed = {data: pack(data) for data in set(payloads.values())}
        return [
            self.message(node, RecordDict({**common, PAYLOAD: packed[data]}), MessageType.TRAIN)
            for node, data in payloads.items()
        ]

    def exchange(self, payloads: Mapping[int, bytes]) -> tuple[dict[int, bytes], dict[int, str]]:
        return open_replies(self.send_and_receive(self.requests(payloads)))

    def message(self, node: int, content: RecordDict, kind: str) -> Message:
        return Message(content, node, kind, ttl=self.timeout + _GRACE)

    def send_and_receive(self, messages: Iterable[Message]) -> list[Message]:
        """Exactly one reply for each message, in order: the node's, or an error that says why not.

        Unlike the grid's method of this name, it pulls each reply by its request's id. So the
        sender is known whatever the reply claims, and an unreadable reply costs no other.
        """
        requests = list(messages)
        pushed = set(self.grid.push_messages(requests)) if requests else set()
        deadline, pause = time.monotonic() + self.timeout, _FIRST_POLL
        waiting = {r.metadata.message_id for r in requests} & pushed
        answers: dict[str, RecordDict | Error] = {}
        while waiting:
            last_try = time.monotonic() >= deadline
            for message_id in waiting:
                answer = self._pull(message_id)
                if answer is None and last_try:
                    answer = _unavailable(f"no reply within {self.timeout:g} s")
                if answer is not None:
                    answers[message_id] = answer
            if waiting := waiting - answers.keys():
                time.sleep(pause)
                pause = min(2 * pause, _SLOWEST_POLL)
        gone = _unavailable("the node is not connected")
        return [Message(answers.get(r.metadata.message_id, gone), reply_to=r) for r in requests]

    def _pull(self, message_id: str) -> RecordDict | Error | None:
        try:
            for reply in self.grid.pull_messages([message_id]):
                content = reply.error if reply.has_error() else reply.content
                if not isinstance(content, RecordDict | Error):
                    raise TypeError("a reply's content must be a RecordDict")
                return content
        except Exception as error:  # Flower's decoders raise all kinds on a malformed reply
            log(DEBUG, "Unreadable reply: %r", error)
            return _unavailable("the reply could not be read")
        return None


def _is_duration(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < 1e9


def _unavailable(reason: str) -> Error:
    return Error(ErrorCode.REPLY_MESSAGE_UNAVAILABLE, reason)


def open_replies(replies: Iterable[Message]) -> tuple[dict[int, bytes], dict[int, str]]:
    """The payloads by node, and why the other nodes sent none."""
    payloads, failures = {}, {}
    for reply in replies:
        node = reply.metadata.src_node_id
        if reply.has_error():
            failures[node] = error_text(reply)
        elif (data := unpack(reply.content)) is None:
            failures[node] = "its reply is not a vfefl message; is vfefl_mod among its mods?"
        else:
            payloads[node] = data
    return payloads, failures
