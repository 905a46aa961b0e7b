"""One federated training run, a round at a time."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from enum import IntEnum
from functools import partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from vfefl.errors import RoundSkipped
from vfefl.lab.attacks import NO_ATTACK, AttackChoice, View, resolve_attack
from vfefl.lab.baselines import Floats, PlaintextRule
from vfefl.lab.data.examples import Data, Examples
from vfefl.lab.data.splits import deal
from vfefl.lab.defences import Defence, RuleChoice, open_defence, resolve_rule
from vfefl.lab.faults import Faults
from vfefl.lab.models import Model, build_model
from vfefl.lab.records import Round, Run, Setup
from vfefl.lab.settings import Settings, name_of
from vfefl.lab.training import Trainer, learning_rate, usable_device
from vfefl.parallel import resolve_workers
from vfefl.updates.encoding import Encoding
from vfefl.updates.tally import RoundResult


class _Stream(IntEnum):
    """Separate random streams, so that an attack or a fault changes nobody else's batches."""

    SPLIT = 0
    ROOT = 1
    CLIENT = 2
    ATTACK = 3
    FAULTS = 4


@contextmanager
def _repeatable(settings: Settings) -> Iterator[None]:
    """Seed torch and fix what changes rounding. The caller's state is restored."""
    device, cudnn = usable_device(settings.device), torch.backends.cudnn
    before = torch.get_num_threads(), cudnn.deterministic, cudnn.benchmark
    on_cpu = device.type == "cpu"
    with (
        torch.random.fork_rng([] if on_cpu else [device], device_type=device.type),
        np.errstate(all="ignore"),  # a collapsing model overflows, which is a result, not a fault
    ):
        # torch.manual_seed also seeds every GPU, which a run on the CPU must leave alone.
        (torch.default_generator if on_cpu else torch).manual_seed(settings.seed)
        torch.set_num_threads(settings.threads)
        cudnn.deterministic, cudnn.benchmark = True, False
        try:
            with threadpool_limits(settings.threads, user_api="blas"):
                yield
        finally:
            threads, cudnn.deterministic, cudnn.benchmark = before
            torch.set_num_threads(threads)


class Experiment:
    """Construction checks every choice, so that a mistake shows before any costly work."""

    def __init__(
        self,
        data: Data,
        model: Model | None,
        rule: RuleChoice,
        attack: AttackChoice,
        settings: Settings,
        workers: int | None = None,
    ) -> None:
        self._workers = resolve_workers(workers)
        self._data, self.settings = data, settings
        rule_name, self._rule = resolve_rule(rule)
        self._attack = resolve_attack(attack)
        self._attackers = 0 if self._attack is NO_ATTACK else settings.attackers
        model = data.model if model is None else model
        with _repeatable(settings):
            self.trainer = Trainer(build_model(model, data), data, settings)
        self._root, self._shares = deal(
            data.train.labels.numpy(), settings, self._rng(_Stream.SPLIT)
        )
        parameters = len(self.trainer.weights)
        Encoding.choose(parameters, settings.cipher, settings.clients)
        layers = repr(self.trainer.model).encode()
        self.run = Run(
            rule=rule_name,
            attack=self._attack.name,
            seed=settings.seed,
            encrypted=not (settings.plaintext or isinstance(self._rule, PlaintextRule)),
            attackers=list(range(self._attackers)),
            setup=Setup(
                dataset=data.name,
                data_fingerprint=data.fingerprint,
                train_size=data.train.size,
                test_size=data.test.size,
                class_names=data.class_names,
                feature_names=data.feature_names,
                model=model if isinstance(model, str) else name_of(self.trainer.model),
                model_fingerprint=hashlib.sha256(layers).hexdigest()[:16],
                parameters=parameters,
                settings={
                    **{key: value for key, value in asdict(settings).items() if key != "seed"},
                    "malicious": settings.attackers,
                },
            ),
        )

    def _rng(self, stream: _Stream, round_number: int = 0, client: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, stream, round_number, client])

    def play(self, on_round: Callable[[Run], None]) -> None:
        """Fill `run`, calling `on_round` as each round ends."""
        settings, data, attack = self.settings, self._data, self._attack
        root = data.train.take(self._root)
        self._examples = [data.train.take(share) for share in self._shares]
        if attack.poison:
            for client in self.run.attackers:
                self._examples[client] = attack.poison(self._examples[client], data)
        goal = attack.goal(data.test, data) if attack.goal else None
        sizes = np.array([len(share) for share in self._shares])
        started = time.perf_counter()
        with (
            open_defence(self._rule, settings, sizes, self._workers) as defence,
            _repeatable(settings),
        ):
            self.run.enrolment_seconds = time.perf_counter() - started
            for number in range(1, settings.rounds + 1):
                started = time.perf_counter()
                result, aggregation_seconds = self._exchange(defence, root, number)
                if result.update is not None:
                    self.trainer.step(result.update, root)
                self.run.complete = number == settings.rounds
                evaluated = self.run.complete or number % settings.evaluate_every == 0
                if evaluated:
                    self.run.accuracy = self.trainer.accuracy(data.test)
                    if goal is not None and goal.size:
                        self.run.attack_success = self.trainer.accuracy(goal)
                self.run.rounds.append(
                    Round(
                        round=number,
                        accuracy=self.run.accuracy if evaluated else None,
                        attack_success=self.run.attack_success if evaluated else None,
                        scores=result.scores,
                        weights=result.weights,
                        excluded=result.excluded,
                        skipped=result.reason,
                        seconds=time.perf_counter() - started,
                        aggregation_seconds=aggregation_seconds,
                        bytes_received=result.bytes_received,
                    )
                )
                on_round(self.run)

    def _exchange(
        self, defence: Defence, root: Examples, number: int
    ) -> tuple[RoundResult[int], float]:
        """Train everyone and aggregate. Also returns the seconds that aggregation took."""
        rate = learning_rate(self.settings, number)
        baseline = self.trainer.update(root, rate, self._rng(_Stream.ROOT, number))
        if not np.isfinite(baseline).all():
            return RoundResult(reason="training diverged: the server's update is not finite"), 0.0

        def train(clients: range) -> Floats:
            rngs = {client: self._rng(_Stream.CLIENT, number, client) for client in clients}
            return np.stack([self.trainer.update(self._examples[c], rate, rngs[c]) for c in rngs])

        updates = honest = train(range(self._attackers, self.settings.clients))

        def preview(crafted: Floats) -> Floats:
            rows = np.broadcast_to(crafted, (self._attackers, len(baseline)))
            try:
                return defence.preview(np.concatenate([rows, honest]), baseline)
            except RoundSkipped:
                return np.zeros_like(baseline)

        if self._attackers:
            own = partial(train, range(self._attackers))
            rng = self._rng(_Stream.ATTACK, number)
            view = View(baseline, honest, self._attackers, own, preview, rng)
            updates = np.concatenate([self._attack.updates(view), honest])
        rng = self._rng(_Stream.FAULTS, number)
        faults = Faults.draw(self.settings, self._attackers, number, rng)
        started = time.perf_counter()
        return defence.aggregate(updates, baseline, faults), time.perf_counter() - started
