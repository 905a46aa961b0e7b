"""Inputs that broke other federated-learning tools, through the strategy and the mod."""

import numpy as np
import pytest
from flower.consortium import MEMBERS, STEP, Consortium, moved, record, stage, tensors
from flwr.app import ArrayRecord

import vfefl
from vfefl.flower.records import PAYLOAD, pack, unpack


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.longdouble])
def test_shapes_and_dtypes_come_back_and_a_counter_is_in_no_norm(consortium, dtype):
    consortium.model = {
        "count": np.array(500),
        "w": consortium.model["w"].astype(dtype),
        "mask": np.array([True, False]),
        "scalar": np.array(2, dtype),
        "empty": np.zeros((0, 3), dtype),
    }
    consortium.run(
        train_baseline=lambda _, arrays: moved(tensors(arrays), STEP) | {"count": np.array(510)}
    )

    consortium.check_step(MEMBERS)
    assert [(n, a.dtype, a.shape) for n, a in consortium.trained.items()] == [
        (n, a.dtype, a.shape) for n, a in consortium.model.items()
    ]
    assert consortium.trained["count"] == 510


def test_batchnorm_variance_is_the_servers_and_is_refreshed_after_the_step(consortium):
    consortium.model["bn.running_var"] = np.full(2, 0.01, np.float32)
    for node in consortium.nodes.values():
        node.train = lambda model: moved(model, STEP / 10) | {"bn.running_var": np.full(2, 0.001)}
    with pytest.raises(vfefl.InputError, match=r"refresh is required.*bn\.running_var"):
        consortium.run()
    assert not consortium.grid.exchanges
    shown = {}

    def refresh(server_round, arrays):
        shown.update(tensors(arrays))
        return {"w": np.zeros(4), "bn.running_var": np.full(2, 0.02)}

    consortium.run(refresh=refresh)

    np.testing.assert_allclose(consortium.step, STEP, atol=0.03)
    assert np.array_equal(shown["w"], consortium.trained["w"])
    assert shown["bn.running_var"] == pytest.approx(0.01)
    assert consortium.trained["bn.running_var"] == pytest.approx(0.02)


def test_tensors_with_positions_for_names_need_server_owned(consortium):
    with pytest.raises(vfefl.InputError, match="server_owned"):
        consortium.strategy().start(consortium.grid, ArrayRecord([np.ones(3)]))


def test_a_large_update_does_not_saturate(consortium):
    consortium.model = {"w": np.zeros(2, np.float32)}
    for scale, node in zip([1, 1, 20, 1e30, 1e-30], consortium.nodes.values(), strict=True):
        node.train = lambda model, scale=scale: moved(model, np.array([0.025, 1]) * scale)

    report = consortium.run(train_baseline=lambda *_: {"w": np.array([0.0, 1.0])})

    assert min(report.scores.values()) > 0.99
    np.testing.assert_allclose(consortium.step, [0.025, 1], atol=0.005)


@pytest.mark.parametrize("value", [0, -1, float("nan")])
@pytest.mark.parametrize(
    "option",
    ["fraction_train", "min_train_nodes", "min_evaluate_nodes", "min_available_nodes", "workers"],
)
def test_a_bad_option_is_named_at_construction(consortium, option, value):
    with pytest.raises(vfefl.InputError, match=option):
        consortium.strategy(**{option: value})


@pytest.mark.parametrize("value", [0, -1, float("nan")])
@pytest.mark.parametrize("option", ["num_rounds", "timeout"])
def test_a_bad_start_option_is_named_before_any_message(consortium, option, value):
    with pytest.raises(vfefl.InputError, match=option):
        consortium.strategy().start(consortium.grid, record(**consortium.model), **{option: value})
    assert not consortium.grid.exchanges


@pytest.mark.parametrize(
    ("train", "named"),
    [
        (lambda model: model, "zero"),
        (lambda model: moved(model, [0, np.nan, 0, 0]), "'w'"),
        (lambda model: moved(model, [0, 0, np.inf, 0]), "'w'"),
        (lambda model: model | {"w": np.ones(1)}, "'w'"),
        (lambda model: model | {"w": np.ones(4, complex)}, "'w'"),
        (lambda model: {}, "'w'"),
        (lambda model: moved(model, STEP) | {"extra": np.ones(1)}, "'extra'"),
    ],
    ids=["zero", "nan", "infinity", "shape that broadcasts", "complex", "missing", "extra"],
)
def test_an_unusable_update_is_left_out_with_its_reason(consortium, train, named):
    consortium.nodes["b"].train = train
    report = consortium.run()

    assert list(report.excluded) == ["b"]
    assert named in report.excluded["b"]
    consortium.check_step("acde")


def test_opposite_updates_leave_the_model_unchanged(consortium):
    for node in consortium.nodes.values():
        node.train = lambda model: moved(model, -STEP)
    report = consortium.run()

    assert "positive" in report.reason
    assert not consortium.step.any()


def test_a_step_that_overflows_the_dtype_leaves_the_model_unchanged(consortium):
    consortium.model = {"w": np.array([64000, 0], np.float16)}
    for node in consortium.nodes.values():
        node.train = lambda model: moved(model, np.array([1000, 1000]))
    report = consortium.run(train_baseline=lambda *_: {"w": np.array([64000, 9000.0])})

    assert "'w'" in report.reason
    assert not consortium.step.any()


def test_nothing_of_a_message_with_a_corrupt_end_is_counted(consortium):
    def corrupt(request, answer):
        reply = answer()
        if stage(request) == "ciphertext":
            reply.content[PAYLOAD] = pack(unpack(reply.content)[:-200] + bytes(200))
        return reply

    consortium.nodes["d"].tamper = corrupt
    consortium.nodes["d"].config["vfefl-metrics"] = "loss"
    report = consortium.run()

    consortium.check_step("abce")
    assert list(report.excluded) == ["d"]
    assert report.train_metrics is None


def test_no_baseline_is_an_error(consortium):
    with pytest.raises(vfefl.InputError, match="train_baseline is required"):
        consortium.strategy(train_baseline=None)
    for returned in (None, {}, {"w": np.ones(1)}):
        with pytest.raises(vfefl.InputError, match="train_baseline"):
            consortium.run(train_baseline=lambda *_, returned=returned: returned)
    assert "baseline" in consortium.run(train_baseline=lambda _, arrays: arrays).reason
    assert "ciphertext" not in consortium.grid.stages


@pytest.mark.parametrize(
    ("at", "counted"), [("hello", "abcd"), ("ciphertext", "abcd"), ("key-share", "abcde")]
)
def test_a_dropout_in_a_round(consortium, at, counted):
    consortium.nodes["e"].fail_at(at)
    [reason] = consortium.run().excluded.values()

    assert "no reply within" in reason
    consortium.check_step(counted)


@pytest.mark.parametrize("at", ["announce", "deal", "accept"])
def test_a_dropout_in_enrolment(tmp_path, at):
    consortium = Consortium.create(tmp_path)
    node = consortium.nodes["e"]
    node.fail_at(at, lambda request: consortium.grid.disconnect(node))

    assert list(consortium.run().excluded) == ["e"]
    consortium.check_step("abcd")


def test_a_restart_keeps_the_keys_and_a_repeated_round_is_refused(consortium):
    consortium.run()
    first_request = consortium.grid.exchanges[1][0]
    restarted = Consortium(consortium.folder)

    assert restarted.run(2).reason is None
    assert restarted.grid.stages == ["hello", "ciphertext", "key-share"]
    first_request.content["arrays"] = record(w=np.zeros(4, np.float32))
    assert "round" in restarted.nodes["a"].handle(first_request).error.reason
    assert restarted.nodes["a"].trainings == 1
