import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vfefl.errors import InputError, RoundSkipped
from vfefl.updates.encoding import MAX_WEIGHT, SCORE_UNIT
from vfefl.updates.rules import RULES, assign_weights, resolve_rule

SCORES = st.lists(st.integers(-SCORE_UNIT - 1, SCORE_UNIT), max_size=40)
CROWDS = st.integers(2, 12)
NAMED_RULES = st.sampled_from(sorted(RULES))


def hides_everyone(weights, crowd):
    *others, top = sorted(weights)
    squares = sum(y * y for y in others)
    return sum(others) >= (crowd - 1) * top > 0 and 10 * squares >= (crowd - 1) * top * top


def weights_or_none(rule, scores, crowd):
    try:
        return assign_weights(rule, scores, crowd)
    except RoundSkipped:
        return None


@given(NAMED_RULES, SCORES, CROWDS)
def test_holders_accept_whatever_weights_are_assigned(rule, scores, crowd):
    weights = weights_or_none(resolve_rule(rule), dict(enumerate(scores)), crowd)
    if weights is None:
        assert sum(score > SCORE_UNIT // 100 for score in scores) < crowd
    else:
        assert all(type(y) is int and 0 <= y <= MAX_WEIGHT for y in weights.values())
        assert hides_everyone(weights.values(), crowd)


@given(NAMED_RULES, SCORES, CROWDS, st.data())
def test_the_order_of_clients_does_not_matter(rule, scores, crowd, data):
    listed = list(enumerate(scores))
    shuffled = data.draw(st.permutations(listed))
    assert weights_or_none(resolve_rule(rule), dict(listed), crowd) == weights_or_none(
        resolve_rule(rule), dict(shuffled), crowd
    )


@given(st.lists(st.integers(1, MAX_WEIGHT), min_size=12, max_size=30), CROWDS, st.integers(-99, 99))
def test_the_cap_is_the_largest_that_meets_the_crowd(wanted, crowd, exponent):
    wanted = np.array([MAX_WEIGHT, *wanted])
    scores = dict.fromkeys(range(len(wanted)), 0)
    weights = list(assign_weights(lambda _: wanted * 10.0**exponent, scores, crowd).values())
    cap = max(weights)
    assert weights == np.minimum(wanted, cap).tolist()
    assert hides_everyone(weights, crowd)
    for higher in range(cap + 1, MAX_WEIGHT + 1):
        assert not hides_everyone(np.minimum(wanted, higher), crowd)


def test_many_tiny_weights_do_not_pass_for_a_crowd():
    wanted = np.array([MAX_WEIGHT, *[1] * 254])
    weights = assign_weights(lambda _: wanted, dict.fromkeys(range(255), 0), 3)
    assert weights[0] == 35  # the largest y with 2 * y^2 <= 10 * 254


@given(SCORES, CROWDS)
def test_the_papers_rule_keeps_the_order_and_drops_opponents(scores, crowd):
    scores = [SCORE_UNIT] * crowd + scores
    weights = assign_weights(RULES["paper"], dict(enumerate(scores)), crowd)
    assert list(weights.values()) == [round(max(0, s) / SCORE_UNIT * MAX_WEIGHT) for s in scores]


@pytest.mark.parametrize("returned", [[1, 1], [1, 1, -1], [1, 1, np.nan], [[1, 1, 1]], 1, None])
def test_a_rule_that_returns_no_weights_is_an_error(returned):
    with pytest.raises(InputError, match="one finite, non-negative weight"):
        assign_weights(lambda _: returned, {0: 1, 1: 1, 2: 1}, 2)
