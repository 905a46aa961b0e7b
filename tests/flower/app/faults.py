"""A node misbehaves as its `orders` file says, and the server records all that it receives."""

import os
import signal
import time
from pathlib import Path

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.serde import message_to_proto
from flwr.serverapp import ServerApp

import vfefl
from vfefl.flower.records import PAYLOAD, pack, unpack

SIZE = 64


def step(seed):
    return 1 + np.random.default_rng(seed).normal(0, 0.3, SIZE)


def moved(arrays, by):
    return ArrayRecord({"w": Array(arrays["w"].numpy() + by)})


def obey_orders(message, context, call_next):
    orders = Path(context.node_config["vfefl-keys"], "orders")
    order = orders.read_text() if orders.exists() else ""
    stage = vfefl.stage_of(unpack(message.content))
    if order == f"garbage for {stage}":
        return Message(RecordDict({PAYLOAD: pack(os.urandom(999))}), reply_to=message)
    reply = call_next(message, context)
    if order == f"die before sending {stage}":
        orders.unlink()
        os.killpg(0, signal.SIGKILL)  # the SuperNode was started in a group of its own
    return reply


client_app = ClientApp(mods=[obey_orders, vfefl.flower.vfefl_mod])
server_app = ServerApp()


@client_app.train()
def train(message, context):
    arrays = moved(message.content["arrays"], step(context.node_config["seed"]))
    content = RecordDict({"arrays": arrays, "metrics": MetricRecord({"private-loss": 1.0})})
    return Message(content, reply_to=message)


@server_app.main()
def main(grid, context):
    config, folder = context.run_config, Path(context.run_config["folder"])
    push, pull, sent = grid.push_messages, grid.pull_messages, []

    def recording_push(messages):
        ids = push(messages)
        stage = vfefl.stage_of(unpack(messages[0].content))
        sent.append((stage, messages))
        with (folder / "stages").open("a") as file:
            print(stage, file=file)
        if stage == "key-share" and len(strategy.reports) + 1 == config["die-in-round"]:
            os.kill(os.getpid(), signal.SIGKILL)
        return ids

    def recording_pull(ids):
        replies = list(pull(ids))
        with (folder / "captured").open("ab") as file:
            file.writelines(message_to_proto(reply).SerializeToString() for reply in replies)
        return replies

    def ask_again(stage):
        """Send the node that just restarted the request that it was killed in answering."""
        known = {message.metadata.dst_node_id for _, messages in sent for message in messages}
        [node] = set(grid.get_node_ids()) - known
        content = [messages for name, messages in sent if name == stage][-1][0].content
        if stage == "key-share":  # with another last weight: the same request may be repeated
            content[PAYLOAD] = pack(unpack(content)[:-1] + b"\x01")
        [reply] = grid.send_and_receive([Message(content, node, "train")], timeout=60)
        (folder / f"second-{stage}").write_text(reply.error.reason if reply.has_error() else "")

    def wait_for_the_test(server_round, arrays):
        stage = {2: "ciphertext", 3: "key-share"}.get(server_round)
        if stage:
            while not (folder / f"restarted-after-{stage}").exists():
                time.sleep(0.1)
            ask_again(stage)

    grid.push_messages, grid.pull_messages = recording_push, recording_pull
    strategy = vfefl.flower.VerifiedStrategy(
        federation=folder / "federation.json",
        train_baseline=lambda _, arrays: moved(arrays, 1),
        state_dir=folder / "server",
        fraction_evaluate=0.0,
        workers=1,
    )
    initial = ArrayRecord({"w": Array(np.zeros(SIZE))})
    strategy.start(
        grid, initial, config["rounds"], config["timeout"], evaluate_fn=wait_for_the_test
    )
    (folder / "finished").touch()
