"""An ordinary ClientApp. Its only change for vfefl is the mod.

Flower starts a process for every message, and half of them need no training. So the functions
import `task`, and with it PyTorch, only when they run.
"""

from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from vfefl.flower import vfefl_mod

app = ClientApp(mods=[vfefl_mod])


def partition(context: Context) -> tuple[int, int]:
    return int(context.node_config["partition-id"]), int(context.node_config["num-partitions"])


@app.train()
def train(message: Message, context: Context) -> Message:
    from digits_app import task

    model = task.make_model(message.content["arrays"].to_torch_state_dict())
    data, config = task.client_data(*partition(context)), message.content["config"]
    loss = task.train(model, data, config["steps"], config["learning-rate"], config["server-round"])
    metrics = MetricRecord({"loss": loss, "num-examples": len(data[1])})
    content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics})
    return Message(content, reply_to=message)


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    from digits_app import task

    model = task.make_model(message.content["arrays"].to_torch_state_dict())
    # Not the training data: these metrics reach the server in the clear, for any model it sends.
    data = task.held_out_data(*partition(context))
    metrics = MetricRecord({"accuracy": task.accuracy(model, data), "num-examples": len(data[1])})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)
