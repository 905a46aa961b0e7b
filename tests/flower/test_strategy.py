import json

import numpy as np
import pytest
from flower.consortium import MEMBERS, NUDGES, STEP, record, stage, unit
from flwr.app import ConfigRecord, Error, Message, MetricRecord, RecordDict

import vfefl
from vfefl.flower import VerifiedStrategy
from vfefl.flower.records import PAYLOAD, pack


def garbage(request):
    return Message(RecordDict({PAYLOAD: pack(b"\xff" * 500)}), reply_to=request)


def test_a_round_is_two_exchanges_and_reports_everywhere(consortium):
    report = consortium.run()

    consortium.check_step(MEMBERS)
    assert consortium.grid.stages == ["hello", "ciphertext", "key-share"]
    metrics = consortium.result.train_metrics_clientapp[1]
    for member in MEMBERS:
        cosine = unit(STEP + NUDGES[member]) @ unit(STEP)
        assert metrics[f"vfefl/score/{member}"] == pytest.approx(cosine, abs=0.01)
        assert metrics[f"vfefl/weight/{member}"] == report.weights[member]
    [line] = (consortium.state_dir / "rounds.jsonl").read_text().splitlines()
    assert json.loads(line)["weights"] == report.weights
    assert json.loads(line)["scores"] == report.scores


def test_the_train_function_sees_what_fedavg_would_send(consortium):
    consortium.run(start={"train_config": ConfigRecord({"lr": 0.5})})
    received = consortium.nodes["a"].received
    assert set(received) == {"arrays", "config"}
    assert dict(received["config"]) == {"lr": 0.5, "server-round": 1}


def test_all_holders_give_shares_when_few_are_sampled(consortium):
    report = consortium.run(fraction_train=0.6)

    assert [len(messages) for messages in consortium.grid.exchanges] == [5, 3, 5]
    consortium.check_step(name for name, node in consortium.nodes.items() if node.trainings)
    assert not report.excluded


def test_evaluation_fills_flowers_result_despite_bad_replies(consortium):
    def reporting(**values):
        return lambda: {"metrics": MetricRecord(values | {"num-examples": 30})}

    consortium.nodes["a"].evaluate = reporting(accuracy=1.0)
    consortium.nodes["b"].evaluate = reporting(accuracy=float("nan"))
    consortium.nodes["c"].evaluate = reporting(accuracy=[1.0, 1.0])
    consortium.nodes["d"].evaluate = lambda: 1 / 0

    def evaluate(server_round, arrays):
        return MetricRecord({"first": np.float64(arrays["w"].numpy()[0])})

    consortium.run(fraction_evaluate=1.0, start={"evaluate_fn": evaluate})

    assert dict(consortium.result.evaluate_metrics_clientapp[1]) == {"accuracy": 0.875}
    on_server = consortium.result.evaluate_metrics_serverapp
    assert [on_server[r]["first"] for r in (0, 1)] == [1, consortium.trained["w"][0]]


def test_a_flood_of_metrics_stays_out_of_the_checkpoint(consortium):
    consortium.nodes["a"].evaluate = lambda: {"m": MetricRecord({"flood": [0.5] * 10_000})}
    assert consortium.run(fraction_evaluate=1.0).evaluate_metrics == {"accuracy": 0.5}


@pytest.mark.parametrize(
    "reply",
    [
        garbage,
        lambda request: Message(RecordDict({"arrays": record(w=STEP)}), reply_to=request),
        lambda request: Message(Error(0, "a\nb\x1b[2J" + "x" * 9999), reply_to=request),
        lambda request: Message.inflate(b"not a Flower object"),
    ],
    ids=["bytes", "plain model", "error text", "unreadable"],
)
def test_a_node_that_sends_garbage_is_excluded_by_name(consortium, reply):
    consortium.nodes["c"].fail_at("ciphertext", reply)
    report = consortium.run()

    consortium.check_step("abde")
    assert list(report.excluded) == ["c"]
    assert report.excluded["c"].isprintable()
    assert len(report.excluded["c"]) < 500
    assert consortium.result.train_metrics_clientapp[1]["vfefl/excluded/c"] == 1


def test_a_reply_cannot_pass_for_another_nodes(consortium):
    def as_the_first_node(request):
        reply = garbage(request)
        reply.metadata.__dict__["_src_node_id"] = min(consortium.grid.nodes)
        return reply

    consortium.nodes["e"].fail_at("ciphertext", as_the_first_node)
    assert list(consortium.run().excluded) == ["e"]


@pytest.mark.parametrize("own_file", [False, True])
def test_a_stranger_is_excluded_by_name_and_never_sees_the_model(consortium, own_file):
    stranger, identity = consortium.node("mallory"), vfefl.Identity.generate("mallory")
    identity.save(consortium.folder / "mallory")
    if own_file:
        members = [*vfefl.Federation.load(consortium.federation_file).members, identity.member]
        vfefl.Federation.create("test", members).save(consortium.folder / "forged.json")
        stranger.config["vfefl-federation"] = str(consortium.folder / "forged.json")
    number = consortium.grid.connect(stranger)

    report = consortium.run(2, fraction_evaluate=1.0)

    assert set(report.weights) == set(MEMBERS)
    assert "mallory" in report.excluded[f"node {number}"]
    sent = [m for ms in consortium.grid.exchanges for m in ms if m.metadata.dst_node_id == number]
    assert list(map(stage, sent)) == ["hello"]


def test_a_restarted_node_rejoins_while_its_old_id_is_still_listed(consortium):
    def restart(server_round, arrays):
        if server_round == 1:
            consortium.nodes["b"].tamper = lambda request, answer: None
            consortium.grid.connect(consortium.node("b"))

    report = consortium.run(3, start={"evaluate_fn": restart})

    assert set(report.weights) == set(MEMBERS)
    assert not any(report.excluded for report in consortium.reports)
    two = ["ciphertext", "key-share"]
    assert consortium.grid.stages == ["hello", *two, "hello", *two, *two]


def test_too_few_members_leave_the_model_unchanged(consortium):
    for member in "de":
        consortium.grid.disconnect(consortium.nodes[member])
    assert "quorum" in consortium.run().reason
    assert not consortium.step.any()
    assert consortium.result.train_metrics_clientapp[1]["vfefl/applied"] == 0


def test_a_first_enrolment_that_fails_says_what_each_node_lacks(consortium, tmp_path):
    for node in consortium.nodes.values():
        del node.config["vfefl-federation"]
    with pytest.raises(vfefl.EnrolmentError, match="must set vfefl-federation"):
        consortium.run(state_dir=tmp_path / "new")


def test_a_member_that_lacks_the_epoch_brings_a_new_enrolment(consortium):
    folder = consortium.folder / "a"
    identity = vfefl.Identity.load(folder)
    folder.rename(consortium.folder / "lost")
    identity.save(folder)

    consortium.run()

    assert consortium.grid.stages[:4] == ["hello", "announce", "deal", "accept"]
    consortium.check_step(MEMBERS)


def test_a_failed_enrolment_keeps_the_previous_epoch(consortium):
    identity = vfefl.Identity.load(consortium.folder / "a")
    identity.save(consortium.folder / "new")
    consortium.nodes["a"].config["vfefl-keys"] = str(consortium.folder / "new")
    for node in consortium.nodes.values():
        node.fail_at("announce")

    assert list(consortium.run().excluded) == ["a"]
    consortium.check_step("bcde")


def test_sampling_below_the_crowd_is_an_error_at_construction(consortium):
    with pytest.raises(vfefl.InputError, match=r"sample 2 members.*crowd is 3"):
        consortium.strategy(fraction_train=0.4)


def test_a_missing_federation_file_is_an_error(consortium):
    with pytest.raises(vfefl.InputError, match="federation"):
        VerifiedStrategy(train_baseline=lambda _, arrays: arrays)
    with pytest.raises(vfefl.StorageError, match=r"absent\.json"):
        consortium.strategy(federation=consortium.folder / "absent.json")
    with pytest.raises(vfefl.InputError, match="either"):
        consortium.strategy(throwaway_identities=True)
