"""The ServerApp's side: verified rounds behind Flower's strategy interface."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from logging import INFO, WARNING
from pathlib import Path

import platformdirs
from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from flwr.common.logger import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from vfefl.errors import InputError, whole_number
from vfefl.flower import metrics, models, throwaway
from vfefl.flower.checkpoint import Metrics, RoundReport, plain
from vfefl.flower.membership import Membership
from vfefl.flower.progress import resumed
from vfefl.flower.records import HEADER, MODEL_RECORD, PAYLOAD, error_text
from vfefl.flower.sampling import Sampling
from vfefl.flower.transport import Link
from vfefl.flower.view import view_of
from vfefl.parallel import resolve_workers
from vfefl.protocol.federation import Federation
from vfefl.protocol.round import OpenRound
from vfefl.protocol.server import Server
from vfefl.updates.encoding import check_cipher
from vfefl.updates.rules import Rule, resolve_rule
from vfefl.updates.tensors import Arrays, Layout, ServerOwned, Tensors, layout_of

type ModelFunction = Callable[[int, ArrayRecord], ArrayRecord | Tensors]
type MetricsFunction = Callable[[list[RecordDict], str], MetricRecord]


@dataclass(repr=False)
class _RoundInFlight:
    started: float
    model: Arrays
    layout: Layout
    baseline_model: Arrays
    protocol: OpenRound


class VerifiedStrategy(Strategy):
    """Aggregates updates that the server cannot read, and drops those that fail their proof.

    Args:
        federation: The federation file, or its path.
        train_baseline: `(server_round, arrays)` to the model trained on the server's root data.
        refresh: `(server_round, arrays)` to the model with its BatchNorm statistics recomputed
            on the root data. Required for a model that has any.
        state_dir: Where the epoch, the checkpoint and `rounds.jsonl` are kept. By default, a
            folder for this federation in the user's state folder.
        throwaway_identities: In Flower's simulation, make up a federation of all its nodes.
        rule, cipher, server_owned, workers: As for `vfefl.Server`.

    The other arguments are those of Flower's FedAvg, and count members. By default a round waits
    for enough members to meet the federation's quorum and crowd.
    """

    def __init__(
        self,
        *,
        federation: Federation | str | os.PathLike[str] | None = None,
        train_baseline: ModelFunction | None = None,
        refresh: ModelFunction | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        throwaway_identities: bool = False,
        rule: str | Rule = "banded",
        cipher: str = "auto",
        server_owned: ServerOwned = None,
        workers: int | None = None,
        fraction_train: float = 1.0,
        fraction_evaluate: float = 1.0,
        min_train_nodes: int = 2,
        min_evaluate_nodes: int = 2,
        min_available_nodes: int = 2,
        weighted_by_key: str = "num-examples",
        arrayrecord_key: str = "arrays",
        configrecord_key: str = "config",
        train_metrics_aggr_fn: MetricsFunction | None = None,
        evaluate_metrics_aggr_fn: MetricsFunction | None = None,
    ) -> None:
        if (federation is None) != throwaway_identities:
            raise InputError(
                "pass either federation=, the federation file, or, in Flower's simulation, "
                "throwaway_identities=True"
            )
        if not callable(train_baseline):
            raise InputError("train_baseline is required: it trains on the server's root data")
        if {arrayrecord_key, configrecord_key} & {PAYLOAD, HEADER}:
            raise InputError(f"the record keys {PAYLOAD!r} and {HEADER!r} are reserved")
        if federation is not None and not isinstance(federation, Federation):
            federation = Federation.load(federation)
        self.federation, self.train_baseline, self.refresh = federation, train_baseline, refresh
        self.state_dir = _state_dir(state_dir, federation)
        self.rule, self.cipher = resolve_rule(rule), check_cipher(cipher)
        self.server_owned = server_owned
        self.workers = resolve_workers(workers)
        self.sampling = Sampling(
            fraction_train,
            fraction_evaluate,
            min_train_nodes,
            min_evaluate_nodes,
            min_available_nodes,
        )
        if federation is not None:
            self.sampling.check(federation)
        self.weighted_by_key = weighted_by_key
        self.arrayrecord_key, self.configrecord_key = arrayrecord_key, configrecord_key
        self.train_metrics_aggr_fn = train_metrics_aggr_fn or metrics.average
        self.evaluate_metrics_aggr_fn = evaluate_metrics_aggr_fn or metrics.average
        self.reports: list[RoundReport] = []
        """Each finished round's scores, weights and exclusions, those of earlier runs included."""
        self._membership: Membership | None = None

    def summary(self) -> None:
        fingerprint = self.federation.fingerprint if self.federation else "throwaway identities"
        log(INFO, "Federation: %s", fingerprint)
        log(INFO, "State folder: %s", self.state_dir or "none")
        log(INFO, "%s", self.sampling)

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord,
        num_rounds: int = 3,
        timeout: float = 3600,
        train_config: ConfigRecord | None = None,
        evaluate_config: ConfigRecord | None = None,
        evaluate_fn: Callable[[int, ArrayRecord], MetricRecord | None] | None = None,
    ) -> Result:
        """Train until `num_rounds` rounds are finished, counting those in the checkpoint.

        `timeout` bounds each exchange, and each round's wait for members to connect.
        """
        whole_number("num_rounds", num_rounds, 1, 2**31)
        link = Link(grid, timeout)
        self._layout(models.arrays_of(initial_arrays))
        train_config, evaluate_config = (
            train_config or ConfigRecord(),
            evaluate_config or ConfigRecord(),
        )
        self.summary()

        def evaluate(server_round: int, arrays: ArrayRecord) -> Metrics | None:
            return plain(evaluate_fn(server_round, arrays.copy())) if evaluate_fn else None

        with (
            resumed(self.state_dir, grid.run, initial_arrays, train_config, num_rounds) as progress,
            self._connected(link),
        ):
            self.reports, arrays = progress.reports, progress.arrays
            if not progress.reports:
                progress.initial_metrics = evaluate(0, arrays)
            for number in range(len(progress.reports) + 1, num_rounds + 1):
                log(INFO, "[ROUND %d/%d]", number, num_rounds)
                messages = self.configure_train(number, arrays, train_config, grid)
                trained, _ = self.aggregate_train(number, link.send_and_receive(messages))
                arrays = arrays if trained is None else trained
                progress.add(self._report, arrays)
                try:
                    messages = self.configure_evaluate(number, arrays, evaluate_config, grid)
                    evaluation = self.aggregate_evaluate(number, link.send_and_receive(messages))
                    self._report.evaluate_metrics = plain(evaluation)
                    self._report.server_metrics = evaluate(number, arrays)
                finally:  # a failed evaluation must not cost the round
                    if self.state_dir is not None:
                        progress.save(self.state_dir)
                _log(self._report)
        return progress.result()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        """Train the baseline, and ask the sampled members for their ciphertexts."""
        members = self._members
        members.gather(server_round, self.sampling.members_needed)
        started, model = time.monotonic(), models.arrays_of(arrays)
        layout = self._layout(model)
        trained = self.train_baseline(server_round, arrays.copy())
        trained = models.matching(trained, model, "train_baseline")
        content = self._content(server_round, arrays, config)
        protocol = members.server.open_round(
            models.difference(trained, model),
            model=view_of(content, self.arrayrecord_key, members.run_config_digest),
            clients=self.sampling.trainers(members.nodes, members.server.federation.crowd),
        )
        self._round = _RoundInFlight(started, model, layout, trained, protocol)
        return members.messages(protocol.requests, content)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord]:
        """Verify the ciphertexts, ask the holders for key shares, and step the model."""
        members, replies, arrays = self._members, list(replies), None
        result = self._round.protocol.finish(members.payloads(replies), members.exchange)
        if result.update is not None:
            with result.recording_skip():
                arrays = models.record_of(self._new_model(server_round, result.update))
        members.note_lost_keys(server_round, result.excluded)
        accepted = {members.nodes[member] for member in result.scores}
        counted = [reply for reply in replies if reply.metadata.src_node_id in accepted]
        self._report = RoundReport(
            round=server_round,
            reason=result.reason,
            scores=result.scores,
            weights=result.weights,
            excluded=members.explain(result.excluded, "sent no key share"),
            seconds=time.monotonic() - self._round.started,
            bytes_received=result.bytes_received,
            train_metrics=plain(self._aggregate(self.train_metrics_aggr_fn, counted)),
        )
        del self._round
        return arrays, self._report.metrics()

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        members, content = self._members, self._content(server_round, arrays, config)
        return [
            members.link.message(members.nodes[member], content, MessageType.EVALUATE)
            for member in self.sampling.evaluators(members.nodes)
        ]

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        replies = list(replies)
        for reply in filter(Message.has_error, replies):
            log(INFO, "Node %d did not evaluate: %s", reply.metadata.src_node_id, error_text(reply))
        return self._aggregate(self.evaluate_metrics_aggr_fn, replies)

    @property
    def _members(self) -> Membership:
        if self._membership is None:
            raise InputError("VerifiedStrategy runs only through its own start(), unwrapped")
        return self._membership

    @contextmanager
    def _connected(self, link: Link) -> Iterator[None]:
        link.header[MODEL_RECORD] = self.arrayrecord_key
        server = Server(
            self.federation or throwaway.gather_federation(link, self.sampling.round_size),
            self.state_dir if self.federation else None,
            rule=self.rule,
            cipher=self.cipher,
            server_owned=self.server_owned,
            workers=self.workers,
        )
        self._membership = Membership(server, link)
        try:
            yield
        finally:
            self._membership = None

    def _layout(self, model: Arrays) -> Layout:
        layout = layout_of(model, self.server_owned)
        statistics = [name for name in layout.server_owned if model[name].dtype.kind == "f"]
        if statistics and self.refresh is None:
            raise InputError(
                f"refresh is required: clients never send {statistics[0]!r}, so the server "
                "must recompute it on its root data after each step"
            )
        return layout

    def _new_model(self, server_round: int, update: Arrays) -> Arrays:
        layout = self._round.layout
        model = models.stepped(self._round.model, update, layout, self._round.baseline_model)
        if self.refresh is None:
            return model
        refreshed = self.refresh(server_round, models.record_of(model))
        return models.with_server_owned(model, layout, models.matching(refreshed, model, "refresh"))

    def _content(self, server_round: int, arrays: ArrayRecord, config: ConfigRecord) -> RecordDict:
        config = ConfigRecord({**config, "server-round": server_round})
        return RecordDict({self.arrayrecord_key: arrays, self.configrecord_key: config})

    def _aggregate(self, function: MetricsFunction, replies: list[Message]) -> MetricRecord | None:
        contents = metrics.reported(replies)
        try:
            return function(contents, self.weighted_by_key) if contents else None
        except Exception as error:  # any node can send metrics that the function cannot take
            log(WARNING, "The nodes' metrics could not be aggregated: %r", error)
            return None


def _state_dir(given: str | os.PathLike[str] | None, federation: Federation | None) -> Path | None:
    if given is not None:
        return Path(given).expanduser()
    if federation is not None:
        return platformdirs.user_state_path("vfefl") / federation.digest[:8].hex()
    return None


def _log(report: RoundReport) -> None:
    for member, score in report.scores.items():
        log(INFO, "\t%s: score %.3f, weight %d", member, score, report.weights[member])
    for member, reason in report.excluded.items():
        log(WARNING, "\t%s is excluded: %s", member, reason)
    if report.reason is not None:
        log(WARNING, "\tThe model is unchanged: %s", report.reason)
    for source, values in (
        ("Training", report.train_metrics),
        ("Evaluation on nodes", report.evaluate_metrics),
        ("Evaluation on the server", report.server_metrics),
    ):
        if values:
            log(INFO, "\t%s: %r", source, values)
