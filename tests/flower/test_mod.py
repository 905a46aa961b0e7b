"""What may leave a node."""

import numpy as np
import pytest
from flower.consortium import NUDGES, STEP, moved, record, stage, tensors
from flwr.app import ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common.serde import message_to_proto

import vfefl
from vfefl.flower.records import HEADER, MODEL_RECORD, PAYLOAD, RUN_CONFIG

SECRET = "patient 1234"


def captured(consortium):
    return b"".join(message_to_proto(r).SerializeToString() for r in consortium.grid.replies)


def raising(error):
    def function(*_):
        raise error(SECRET)

    return function


def test_replies_hold_no_update_statistic_or_metric(consortium):
    consortium.model["bn.running_mean"] = np.zeros(3, np.float32)
    statistic = np.array([0.111, 0.222, 0.333], np.float32)
    consortium.nodes["a"].train = lambda model: (
        moved(model, STEP + NUDGES["a"]) | {"bn.running_mean": statistic}
    )
    consortium.run(refresh=lambda _, arrays: arrays)

    for reply in consortium.grid.replies:
        assert set(reply.content) <= {PAYLOAD, HEADER}
        assert set(reply.content.get(HEADER, ())) <= {RUN_CONFIG}
    trained = moved(consortium.model, STEP + NUDGES["a"])["w"]
    for private in (trained, trained - consortium.model["w"], statistic, np.array([0.123456789])):
        for dtype in (np.float32, np.float64)[private.size == 1 :]:
            assert private[:2].astype(dtype).tobytes() not in captured(consortium)
    assert not consortium.trained["bn.running_mean"].any()


def test_only_the_node_config_releases_a_training_metric(consortium):
    consortium.nodes["a"].config["vfefl-metrics"] = "loss, absent"
    wish = ConfigRecord({"vfefl-metrics": "loss,num-examples"})

    report = consortium.run(start={"train_config": wish})

    assert report.train_metrics == {"loss": 0.123456789}
    sent = [r.content["metrics"] for r in consortium.grid.replies if "metrics" in r.content]
    assert list(map(dict, sent)) == [{"loss": 0.123456789}]


@pytest.mark.parametrize("error", [RuntimeError, vfefl.InvalidMessage])
def test_an_exception_stays_in_the_nodes_log(consortium, caplog, error):
    consortium.nodes["a"].train = consortium.nodes["b"].evaluate = raising(error)

    report = consortium.run(fraction_evaluate=1.0)

    consortium.check_step("bcde")
    assert "its app failed" in report.excluded["a"]
    assert SECRET.encode() not in captured(consortium)
    assert SECRET in caplog.text


@pytest.mark.parametrize("kind", ["train", "train.custom"])
def test_a_train_request_outside_the_protocol_is_refused(consortium, kind):
    node = consortium.nodes["a"]
    node.app.train("custom")(node._train)

    reply = node.handle(Message(RecordDict({"arrays": record(**consortium.model)}), 100, kind))

    assert "no plain update" in reply.error.reason
    assert node.trainings == 0


@pytest.mark.parametrize("kind", ["evaluate", "query"])
def test_other_functions_reply_with_metrics_only(consortium, kind):
    node = consortium.nodes["a"]
    content = {"m": MetricRecord({"x": 1}), "w": record(w=STEP), "c": ConfigRecord({"y": SECRET})}
    node.evaluate = lambda: content
    node.app.query()(lambda message, _: Message(RecordDict(content), reply_to=message))

    assert list(node.handle(Message(RecordDict(), 100, kind)).content) == ["m"]


def test_a_server_cannot_talk_a_real_node_into_throwaway_identities(consortium):
    consortium.nodes["a"].config = {"partition-id": 0, "num-partitions": 5}
    with pytest.raises(vfefl.InputError, match="only in Flower's simulation"):
        consortium.run(federation=None, throwaway_identities=True)
    assert all(reply.has_error() for reply in consortium.grid.replies)


@pytest.mark.parametrize("key", ["vfefl-federation", "vfefl-keys"])
def test_a_missing_file_is_an_error_that_keeps_the_path_private(consortium, key):
    consortium.nodes["a"].config[key] = str(consortium.folder / SECRET)

    [reason] = consortium.run().excluded.values()

    assert "cannot read its" in reason
    assert SECRET.encode() not in captured(consortium)


def test_a_train_function_may_empty_the_message(consortium):
    def train(message, context):
        model = moved(tensors(message.content["arrays"]), STEP + NUDGES["a"])
        message.content["arrays"].clear()
        return Message(RecordDict({"any name": record(**model)}), reply_to=message)

    node = consortium.nodes["a"]
    node.app = type(node.app)(mods=[vfefl.flower.vfefl_mod])
    node.app.train()(train)
    consortium.run()
    consortium.check_step("abcde")


def with_decoy(content):
    shifted = record(**moved(tensors(content["arrays"]), STEP))
    return {
        "decoy": content["arrays"],
        "arrays": shifted,
        HEADER: ConfigRecord({MODEL_RECORD: "decoy"}),
    }


@pytest.mark.parametrize(
    "changes",
    [
        lambda content: {"config": ConfigRecord({**content["config"], "rate": 0.0})},
        lambda content: {"extra": MetricRecord({"rate": 0.0})},
        lambda content: {"arrays": record(**dict(reversed(tensors(content["arrays"]).items())))},
        lambda content: {
            "arrays": record(**{n: t.astype(float) for n, t in tensors(content["arrays"]).items()})
        },
        with_decoy,
    ],
    ids=["config", "extra record", "order", "dtype", "decoy"],
)
def test_a_node_that_is_shown_anything_else_is_not_summed(consortium, changes):
    consortium.model["bias"] = np.ones(2, np.float32)

    def tamper(request, answer):
        if stage(request) == "ciphertext":
            request.content = RecordDict({**request.content, **changes(request.content)})
        return answer()

    consortium.nodes["a"].tamper = tamper
    report = consortium.run(start={"train_config": ConfigRecord({"rate": np.float64(0.1)})})

    consortium.check_step("bcde")
    assert "not this client's" in report.excluded["a"]
    assert consortium.nodes["a"].trainings == 0


def test_a_node_with_another_run_config_is_not_summed(consortium):
    consortium.nodes["a"].run_config = {"epochs": 0}

    assert "not this client's" in consortium.run().excluded["a"]
    consortium.check_step("bcde")


def test_only_the_node_config_releases_statistics(consortium):
    consortium.model["bn.running_mean"] = np.zeros(3, np.float32)
    for member in "bcde":
        consortium.nodes[member].config["vfefl-statistics"] = True

    report = consortium.run(server_owned=())

    consortium.check_step("bcde")
    assert "asks for the statistic 'bn.running_mean'" in report.excluded["a"]
