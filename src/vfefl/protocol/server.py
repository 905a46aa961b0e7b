"""The server. It holds public values and ciphertexts, and learns one weighted sum a round."""

import os
from collections.abc import Callable, Iterable

import msgspec

from vfefl.errors import InputError, RoundSkipped, check_type, list_of
from vfefl.parallel import resolve_workers, using_threads
from vfefl.protocol.epoch import Epoch, enrol
from vfefl.protocol.federation import Federation
from vfefl.protocol.messages import Exchange, ask
from vfefl.protocol.roster import Roster, identify
from vfefl.protocol.round import OpenRound, RoundPlan
from vfefl.protocol.store import Place, Record
from vfefl.updates.encoding import check_cipher
from vfefl.updates.rules import Rule, resolve_rule
from vfefl.updates.tally import Baseline, RoundResult
from vfefl.updates.tensors import ServerOwned, Tensors, check_server_owned, model_digest


class _State(msgspec.Struct, forbid_unknown_fields=True):
    epoch: Epoch | None = None
    round: int = 0


class Server:
    """`store` is the folder for the epoch and the round number, or None to keep them in memory.

    An `exchange` sends each request to its key and returns the replies that came. A failed reply
    counts against the key that it is returned under, so the transport should authenticate senders.
    """

    def __init__(
        self,
        federation: Federation,
        store: Place = None,
        *,
        rule: str | Rule = "banded",
        cipher: str = "auto",
        server_owned: ServerOwned = None,
        workers: int | None = None,
    ) -> None:
        self.federation = check_type("federation", federation, Federation, "a Federation")
        self._rule, self._cipher = resolve_rule(rule), check_cipher(cipher)
        self._server_owned = check_server_owned(server_owned)
        self._workers = resolve_workers(workers)
        self._record = Record(store, "server", federation.digest, _State)
        self._epoch = self._record.read().epoch

    def _current_epoch(self) -> Epoch | None:
        # The same object keeps its decoded commitments from round to round.
        if (stored := self._record.read().epoch) != self._epoch:
            self._epoch = stored
        return self._epoch

    def _members(self, name: str, ids: Iterable[str]) -> dict[str, None]:
        members = dict.fromkeys(list_of(name, ids, str))
        for member in members:
            if member not in self.federation.by_id:
                raise InputError(f"{member!r} is not in the federation file")
        return members

    @property
    def enrolled(self) -> tuple[str, ...]:
        """The members of the current epoch."""
        epoch = self._current_epoch()
        return tuple(epoch.dealings) if epoch else ()

    def identify(self, exchange: Exchange, addresses: Iterable[str]) -> Roster:
        """Ask each address who it is. Only here are the exchange's keys addresses, not ids."""
        check_type("exchange", exchange, Callable, "a function")
        addresses, epoch = list_of("addresses", addresses, str), self._current_epoch()
        known = epoch.id if epoch else None
        return identify(self.federation, exchange, addresses, known, os.urandom(32))

    def enrol(self, exchange: Exchange, members: Iterable[str] | None = None) -> dict[str, str]:
        """Open a new epoch with fresh secrets, and return who failed a step and why.

        After an EnrolmentError, the previous epoch still works.
        """
        check_type("exchange", exchange, Callable, "a function")
        present = self._members("members", self.federation.ids if members is None else members)
        previous = self._current_epoch()
        with using_threads(self._workers):
            epoch, left_out = enrol(
                self.federation,
                exchange,
                present,
                previous.id if previous else None,
                os.urandom(32),
            )
        with self._record.change() as state:
            state.epoch = epoch
        return dict(left_out)

    def open_round(
        self,
        baseline: Tensors,
        *,
        model: Tensors | None = None,
        clients: Iterable[str] | None = None,
    ) -> OpenRound:
        """Start a round for `clients`, by default all enrolled ones.

        `baseline` is the server's own update from the global `model`. Clients pass the same
        `model` to `respond`, so that those who were shown different ones cannot be summed.
        """
        epoch = self._current_epoch()
        if epoch is None:
            raise InputError("there is no epoch yet: call enrol first")
        sampled = self._members("clients", epoch.dealings if clients is None else clients)
        prepared: Baseline | RoundSkipped
        try:
            prepared = Baseline(
                baseline, cipher=self._cipher, clients=len(sampled), server_owned=self._server_owned
            )
        except RoundSkipped as skipped:
            prepared = skipped
        digest = model_digest(model)
        with self._record.change() as state:
            state.round += 1
        plan = RoundPlan(self.federation, epoch, state.round, self._rule, self._workers)
        return OpenRound(plan, prepared, digest, sampled)

    def aggregate(
        self,
        exchange: Exchange,
        *,
        baseline: Tensors,
        model: Tensors | None = None,
        clients: Iterable[str] | None = None,
    ) -> RoundResult[str]:
        """A whole round, in two exchanges. See `open_round`."""
        check_type("exchange", exchange, Callable, "a function")
        opened = self.open_round(baseline, model=model, clients=clients)
        return opened.finish(ask(exchange, opened.requests) if opened.requests else {}, exchange)
