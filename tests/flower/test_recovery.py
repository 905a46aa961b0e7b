"""A run heals by itself, and a new one makes up for what an outage cost."""

import pytest
from flower.consortium import MEMBERS, stage
from flwr.app import MetricRecord
from flwr.serverapp.strategy.strategy_utils import aggregate_metricrecords

from vfefl.flower import Checkpoint


def lose_state(consortium, member):
    for path in (consortium.folder / member).glob("*.state"):
        path.unlink()


def test_a_member_that_loses_its_state_in_mid_run_enrols_again(consortium):
    def after(server_round, _):
        if server_round == 1:
            lose_state(consortium, "a")

    consortium.run(3, start={"evaluate_fn": after})

    assert ["a" in report.weights for report in consortium.reports] == [True, False, True]


def test_a_failed_enrolment_is_tried_again(consortium):
    def miss_the_first_announcement(request, answer):
        first = stage(request) == "announce" and consortium.grid.stages.count("announce") == 1
        return None if first else answer()

    for member in "ab":
        lose_state(consortium, member)
    consortium.nodes["c"].tamper = consortium.nodes["d"].tamper = miss_the_first_announcement

    consortium.run(2)

    assert "quorum" in consortium.reports[0].reason
    assert set(consortium.reports[1].weights) == set(MEMBERS)


def test_a_new_run_repeats_the_rounds_that_an_outage_used_up(consortium):
    for member in "ab":
        consortium.nodes[member].fail_at("key-share")
    assert consortium.run().reason is not None
    for member in "ab":
        consortium.nodes[member].fail_at(None)

    consortium.run()

    consortium.check_step(MEMBERS)
    assert len((consortium.state_dir / "rounds.jsonl").read_text().splitlines()) == 1


def test_metrics_that_break_the_users_function_cost_no_round(consortium):
    consortium.nodes["a"].evaluate = lambda: {"metrics": MetricRecord({"accuracy": 0.5})}

    report = consortium.run(fraction_evaluate=1.0, evaluate_metrics_aggr_fn=aggregate_metricrecords)

    consortium.check_step(MEMBERS)
    assert report.evaluate_metrics is None


def test_a_failed_evaluation_keeps_the_round(consortium):
    with pytest.raises(ZeroDivisionError):
        consortium.run(
            start={"evaluate_fn": lambda number, _: MetricRecord({"x": 1 / (1 - number)})}
        )

    assert [report.reason for report in Checkpoint.load(consortium.state_dir).reports] == [None]


def test_a_killed_writers_file_is_cleared(consortium):
    (leftover := consortium.state_dir / ".checkpoint.abc").write_bytes(b"half a model")
    consortium.run()
    assert not leftover.exists()
