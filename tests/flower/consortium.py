"""Five members and a server in one process, joined by a grid that serialises every message."""

import itertools
from dataclasses import replace

import numpy as np
from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

import vfefl
from vfefl.flower import VerifiedStrategy, vfefl_mod
from vfefl.flower.records import unpack

MEMBERS = ("a", "b", "c", "d", "e")
STEP = np.array([3.0, -1.0, 2.0, 0.5])
NUDGES = dict(zip(MEMBERS, np.random.default_rng(0).normal(0, 0.7, (5, 4)), strict=True))


def record(**tensors):
    return ArrayRecord({name: Array(np.asarray(value)) for name, value in tensors.items()})


def tensors(arrays):
    return {name: array.numpy() for name, array in arrays.items()}


def moved(model, step):
    return model | {"w": (model["w"] + step).astype(model["w"].dtype)}


def expected_step(weights, baseline=STEP):
    """The weighted sum of the honest members' unit updates, at the baseline's length."""
    total = sum(y * unit(STEP + NUDGES[member]) for member, y in weights.items())
    return unit(total) * np.linalg.norm(baseline)


def unit(vector):
    return vector / np.linalg.norm(vector)


def stage(message):
    request = unpack(message.content)
    return vfefl.stage_of(request) if request else message.metadata.message_type


def over_the_wire(message):
    return message_from_proto(message_to_proto(message))


class Node:
    """`train` and `evaluate` are the app's; `tamper(request, answer)` stands outside the mod."""

    def __init__(self, name, config):
        self.name, self.config, self.trainings = name, config, 0
        self.run_config = {"epochs": 1}
        self.train = lambda model: moved(model, STEP + NUDGES.get(name, 0))
        self.evaluate = lambda: {"metrics": MetricRecord({"accuracy": 0.5, "num-examples": 10})}
        self.tamper = lambda request, answer: answer()
        self.app = ClientApp(mods=[vfefl_mod])
        self.app.train()(self._train)
        self.app.evaluate()(lambda m, _: Message(RecordDict(self.evaluate()), reply_to=m))

    def _train(self, message, context):
        self.trainings += 1
        self.received = message.content
        trained = record(**self.train(tensors(message.content["arrays"])))
        metrics = MetricRecord({"loss": 0.123456789, "num-examples": 4321})
        return Message(RecordDict({"arrays": trained, "metrics": metrics}), reply_to=message)

    def handle(self, message):
        # A new context each time: whatever must outlive a restart has to be on disk.
        context = Context(
            1, message.metadata.dst_node_id, self.config, RecordDict(), self.run_config
        )
        return self.app(over_the_wire(message), context)

    def fail_at(self, name, reply=lambda request: None):
        self.tamper = lambda request, answer: reply(request) if stage(request) == name else answer()


class Grid:
    def __init__(self):
        TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
        self.run = replace(Run.create_empty(1), fab_id="tests/app")
        self.nodes, self.exchanges, self.replies = {}, [], []
        self._numbers, self._waiting = itertools.count(100), {}

    def connect(self, node):
        self.nodes[number := next(self._numbers)] = node
        return number

    def disconnect(self, node):
        self.nodes = {number: other for number, other in self.nodes.items() if other is not node}

    def get_node_ids(self):
        return list(self.nodes)

    def push_messages(self, messages):
        self.exchanges.append(messages)
        for message in messages:
            message.metadata.__dict__["_message_id"] = message_id = str(next(self._numbers))
            if node := self.nodes.get(message.metadata.dst_node_id):
                self._waiting[message_id] = node, message
        return list(self._waiting)

    def pull_messages(self, message_ids):
        for message_id in set(message_ids) & self._waiting.keys():
            node, request = self._waiting.pop(message_id)
            if reply := node.tamper(request, lambda n=node, r=request: n.handle(r)):
                self.replies.append(reply)
                yield over_the_wire(reply)

    @property
    def stages(self):
        return [stage(messages[0]) for messages in self.exchanges]


class Consortium:
    def __init__(self, folder):
        self.folder, self.state_dir = folder, folder / "server"
        self.federation_file = folder / "federation.json"
        self.model = {"w": np.array([1, 2, 3, 4], np.float32)}
        self.grid = Grid()
        self.nodes = {member: self.node(member) for member in MEMBERS}
        for node in self.nodes.values():
            self.grid.connect(node)

    @classmethod
    def create(cls, folder):
        identities = [vfefl.Identity.generate(member) for member in MEMBERS]
        for identity in identities:
            identity.save(folder / identity.id)
        federation = vfefl.Federation.create("test", [identity.member for identity in identities])
        federation.save(folder / "federation.json")
        return cls(folder)

    def node(self, name):
        config = {"vfefl-federation": self.federation_file, "vfefl-keys": self.folder / name}
        return Node(name, {key: str(path) for key, path in config.items()})

    def strategy(self, **options):
        defaults = {
            "federation": self.federation_file,
            "train_baseline": lambda _, arrays: moved(tensors(arrays), STEP),
            "state_dir": self.state_dir,
            "fraction_evaluate": 0.0,
            "workers": 1,
        }
        return VerifiedStrategy(**defaults | options)

    def run(self, rounds=1, *, start=None, **options):
        """Keeps `result`, `reports`, `trained` and `step`, and returns the last round's report."""
        strategy = self.strategy(**options)
        start = {"timeout": 0.05} | (start or {})
        self.result = strategy.start(self.grid, record(**self.model), rounds, **start)
        self.reports, self.trained = strategy.reports, tensors(self.result.arrays)
        self.step = self.trained["w"] - self.model["w"] if "w" in self.model else None
        return self.reports[-1]

    def check_step(self, members):
        report = self.reports[-1]
        assert report.reason is None
        assert set(report.weights) == set(members)
        np.testing.assert_allclose(self.step, expected_step(report.weights), atol=0.03)
