"""A whole federation on one machine."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Self

from vfefl.algebra.exact import bytes_of, integers_of
from vfefl.ccdvfe.statement import INTEGER_SIZE
from vfefl.errors import InputError, check_type, list_of, whole_number
from vfefl.parallel import resolve_workers
from vfefl.plaintext import plaintext_round
from vfefl.protocol.federation import MAX_HOLDERS, MAX_MEMBERS, MIN_MEMBERS, Federation
from vfefl.protocol.identity import Identity
from vfefl.protocol.messages import Topic, as_bytes, split_reply
from vfefl.protocol.server import Server
from vfefl.updates.encoding import SCORE_UNIT, check_cipher
from vfefl.updates.rules import Rule, resolve_rule
from vfefl.updates.tally import Baseline, RoundResult
from vfefl.updates.tensors import (
    ServerOwned,
    Tensors,
    UnusableTensors,
    as_arrays,
    check_server_owned,
)
from vfefl.workers import ClientPool

type Intercept = Callable[[str, int, bytes], bytes | None]
type _Deliver = Callable[[str, str, bytes], bytes | None]

_DEFAULT_HOLDERS = 10


def local_federation(
    clients: int, *, holders: int | None = None, quorum: int | None = None, crowd: int | None = None
) -> tuple[Federation, dict[str, Identity]]:
    """A federation of throwaway identities, whose ids are "0", "1" and so on."""
    count = whole_number("clients", clients, MIN_MEMBERS, MAX_MEMBERS)
    if holders is None:
        holders = count if count <= MAX_HOLDERS else _DEFAULT_HOLDERS
    holders = whole_number("holders", holders, MIN_MEMBERS, min(count, MAX_HOLDERS))
    identities = {str(index): Identity.generate(str(index)) for index in range(count)}
    members = [identity.member for identity in identities.values()]
    federation = Federation.create(
        "local", members, holders=list(identities)[:holders], quorum=quorum, crowd=crowd
    )
    return federation, identities


class LocalFederation:
    """A server and its clients, which exchange the same bytes as they would over a network.

    Creating it enrols the clients. All of them hold key shares, up to 32. Above that the first
    `holders` do, by default 10. `plaintext` applies the same rule with no cryptography.
    """

    def __init__(
        self,
        clients: int,
        *,
        rule: str | Rule = "banded",
        cipher: str = "auto",
        quorum: int | None = None,
        crowd: int | None = None,
        holders: int | None = None,
        workers: int | None = None,
        plaintext: bool = False,
        server_owned: ServerOwned = None,
    ) -> None:
        self._rule, self._cipher = resolve_rule(rule), check_cipher(cipher)
        self._server_owned, workers = check_server_owned(server_owned), resolve_workers(workers)
        # The string "False" would switch encryption off.
        check_type("plaintext", plaintext, bool, "True or False")
        self.federation, self._identities = local_federation(
            clients, holders=holders, quorum=quorum, crowd=crowd
        )
        self._pool = ClientPool(self.federation, self._identities, workers)
        self._server: Server | None = None
        self._topic: Topic | None = None
        self._plaintext_rounds = 0
        if not plaintext:
            self._server = Server(
                self.federation,
                rule=rule,
                cipher=cipher,
                server_owned=self._server_owned,
                workers=workers,
            )
            try:
                self._server.enrol(self._pool.respond)
            except BaseException:
                self.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the worker processes."""
        self._pool.close()

    def aggregate(
        self,
        updates: Sequence[Tensors | None],
        *,
        baseline: Tensors,
        model: Tensors | None = None,
        sampled: Iterable[int] | None = None,
        intercept: Intercept | None = None,
    ) -> RoundResult[int]:
        """One round. `updates` and `baseline` are differences from the global `model`.

        A client whose update is None is absent, and gives no key share either. Clients outside
        `sampled` give a key share and no update. Each client message passes through
        `intercept(stage, client, data)`, which returns the bytes to deliver, or None.
        """
        ids = self.federation.ids
        listed = [] if isinstance(updates, Mapping) else list_of("updates", updates)
        if len(listed) != len(ids):
            raise InputError(
                f"updates must be a list with one entry for each of {len(ids)} clients"
            )
        if intercept is not None:
            check_type("intercept", intercept, Callable, "a function")
        chosen = range(len(ids)) if sampled is None else list_of("sampled", sampled)
        indices = sorted(whole_number("a sampled client", i, 0, len(ids) - 1) for i in chosen)
        asked = {ids[index]: listed[index] for index in indices}
        online = {member for member in ids if member not in asked or asked[member] is not None}

        def deliver(stage: str, member: str, data: bytes) -> bytes | None:
            delivered = data if intercept is None else intercept(stage, int(member), data)
            return None if delivered is None else as_bytes("what intercept returns", delivered)

        if self._server is None:
            return self._plaintext_round(asked, online, baseline, deliver).rekeyed(int)
        return self._round(self._server, asked, online, baseline, model, deliver).rekeyed(int)

    def _plaintext_round(
        self, asked: dict[str, Tensors], online: set[str], baseline: Tensors, deliver: _Deliver
    ) -> RoundResult[str]:
        result: RoundResult[str] = RoundResult(round=self._plaintext_rounds + 1)
        with result.recording_skip():
            prepared = Baseline(
                baseline, cipher=self._cipher, clients=len(asked), server_owned=self._server_owned
            )
            plaintext_round(result, self.federation, self._rule, prepared, asked, online, deliver)
        self._plaintext_rounds += 1
        return result

    def _round(
        self,
        server: Server,
        asked: dict[str, Tensors],
        online: set[str],
        baseline: Tensors,
        model: Tensors | None,
        deliver: _Deliver,
    ) -> RoundResult[str]:
        def delivered(stage: str, replies: Mapping[str, bytes]) -> dict[str, bytes]:
            passed = {m: deliver(stage, m, replies[m]) for m in self._identities if m in replies}
            return {member: data for member, data in passed.items() if data is not None}

        def ask_holders(requests: Mapping[str, bytes]) -> dict[str, bytes]:
            present = {holder: data for holder, data in requests.items() if holder in online}
            return delivered("key-share", self._pool.respond(present))

        opened = server.open_round(baseline, model=model, clients=asked)
        requests = {member: data for member, data in opened.requests.items() if member in online}
        arrays, replies = {}, {}
        if requests:
            self._topic = topic = Topic(next(iter(requests.values())))
        for member in list(requests):
            try:
                arrays[member] = as_arrays(asked[member])  # so that workers need no torch
            except UnusableTensors as error:
                replies[member] = topic.refusal(self._identities[member], str(error))
                del requests[member]
        replies |= self._pool.respond(requests, arrays, None if model is None else as_arrays(model))
        return opened.finish(delivered("ciphertext", replies), ask_holders)

    def forge_proof(self, client: int, data: bytes) -> bytes:
        """For `intercept`: the client's ciphertext, properly signed, with a false score."""
        whole_number("client", client, 0, len(self._identities) - 1)
        if self._topic is None:
            return data + b" forged"
        refused, body = split_reply(data)
        if refused:
            return data
        (score,) = integers_of(body[:INTEGER_SIZE], INTEGER_SIZE, signed=True)
        claimed = bytes_of([SCORE_UNIT - (score == SCORE_UNIT)], INTEGER_SIZE)
        return self._topic.reply(self._identities[str(client)], claimed + body[INTEGER_SIZE:])
