"""The wall time of a round of vfefl and of Flower's SecAgg+, on the same nodes.

    APP=benchmarks/flower RUN_CONFIG="parameters=100000" examples/flower/run-local.sh OUT

Training is one random step, so that the time is aggregation's. This app answers SecAgg+ with the
same data as vfefl: it is for measuring, not for a node that holds real data.
"""

import copy
import json
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from flwr.app import Array, ArrayRecord, Context, Message, RecordDict
from flwr.client import NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.serverapp import Grid, ServerApp

import vfefl
from vfefl.flower.records import PAYLOAD
from vfefl.flower.transport import Link

TIMEOUT = 3600


def step(weights: np.ndarray) -> np.ndarray:
    return weights + 0.01 * (1 + np.random.default_rng().standard_normal(len(weights), np.float32))


def trained(arrays: ArrayRecord) -> ArrayRecord:
    return ArrayRecord({"w": Array(step(arrays["w"].numpy()))})


class SecAggClient(NumPyClient):
    def fit(self, parameters, config):
        return [step(parameters[0])], 1000, {}


def route(message: Message, context: Context, call_next) -> Message:
    if PAYLOAD in message.content:
        return vfefl.flower.vfefl_mod(message, context, call_next)
    return ClientApp(secagg_client, mods=[secaggplus_mod])(message, context)


def secagg_client(context: Context):
    return SecAggClient().to_client()


client_app = ClientApp(mods=[route])
server_app = ServerApp()


@client_app.train()
def train(message: Message, context: Context) -> Message:
    return Message(RecordDict({"arrays": trained(message.content["arrays"])}), reply_to=message)


def time_secagg(grid: Grid, context: Context, weights: np.ndarray) -> float:
    nodes, seconds = len(list(grid.get_node_ids())), []
    workflow = SecAggPlusWorkflow(num_shares=1.0, reconstruction_threshold=2 * nodes // 3 + 1)

    def timed_round(grid: Grid, context: LegacyContext) -> None:
        started = time.monotonic()
        workflow(grid, context)
        seconds.append(time.monotonic() - started)

    def check(server_round, parameters, config):
        if abs(parameters[0].mean() - 0.01 * server_round) > 0.002:
            raise RuntimeError("SecAgg+ gave a wrong average")

    strategy = FedAvg(
        fraction_evaluate=0.0,
        initial_parameters=ndarrays_to_parameters([weights]),
        evaluate_fn=check,
    )
    DefaultWorkflow(timed_round)(grid, LegacyContext(context, ServerConfig(1), strategy))
    return seconds[0]


@server_app.main()
def main(grid: Grid, context: Context) -> None:
    config, seconds = context.run_config, defaultdict(list)
    weights = np.zeros(config["parameters"], np.float32)
    # Flower looks for replies every 3 s and vfefl more often, so SecAgg+ is timed both ways.
    eager_grid, link = copy.copy(grid), Link(grid, TIMEOUT)
    eager_grid.send_and_receive = lambda messages, timeout: link.send_and_receive(messages)

    def take_turns(server_round: int, arrays: ArrayRecord) -> None:
        if server_round and config["secagg"]:
            seconds["SecAgg+"].append(time_secagg(grid, context, weights))
            seconds["SecAgg+, polled as vfefl"].append(time_secagg(eager_grid, context, weights))

    strategy = vfefl.flower.VerifiedStrategy(
        federation=config["federation"],
        train_baseline=lambda _, arrays: trained(arrays),
        state_dir=config["out"],
        fraction_evaluate=0.0,
    )
    initial = ArrayRecord({"w": Array(weights)})
    result = strategy.start(grid, initial, config["rounds"], TIMEOUT, evaluate_fn=take_turns)
    moved = result.arrays["w"].numpy().mean() / config["rounds"]
    if any(report.excluded for report in strategy.reports) or not 0.01 < moved < 0.0142:
        raise RuntimeError("vfefl left a node out, or gave a wrong step")
    seconds["vfefl"] = [report.seconds for report in strategy.reports]
    summary = json.dumps({"parameters": len(weights), "seconds": seconds}, indent=2)
    print(summary)
    Path(config["out"], "result.json").write_text(summary + "\n")
