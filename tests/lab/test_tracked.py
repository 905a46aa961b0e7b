"""The rule with a memory."""

import numpy as np

import vfefl
from vfefl.lab import simulate
from vfefl.updates.rules import Tracked, assign_weights, banded, resolve_rule


def test_it_is_banded_while_nobody_lags_and_when_nobody_leads():
    for cosines in (np.array([0.3, 0.35, 0.4, 0.5]), np.array([-0.3, -0.2, -0.1, 0.0])):
        np.testing.assert_array_equal(Tracked()(cosines), banded(cosines))


def test_a_lagging_majority_loses_its_weight():
    scores = dict(enumerate([-100] * 6 + [500] * 4))
    assert assign_weights(banded, scores, 3)[0] == 127
    assert list(assign_weights(Tracked(), scores, 3).values()) == [0] * 6 + [127] * 4


def test_history_follows_the_client_when_others_are_absent():
    baseline = np.ones(8)
    with vfefl.LocalFederation(clients=7, rule="tracked", plaintext=True) as federation:
        for _ in range(2):
            federation.aggregate([baseline, -baseline, *[baseline] * 5], baseline=baseline)
        result = federation.aggregate([None, *[baseline] * 6], baseline=baseline)
    assert result.weights == {1: 0, 2: 127, 3: 127, 4: 127, 5: 127, 6: 127}


def test_each_server_that_names_it_gets_its_own_memory():
    resolve_rule("tracked")(np.array([-1.0, 1.0, 1.0, 1.0]))
    assert resolve_rule("tracked")(np.full(4, 0.5)).tolist() == [1.0] * 4


def test_no_history_passes_from_one_run_to_the_next(digits, quick):
    first, second = (simulate(digits, rule="tracked", attack="adaptive", **quick)[0] for _ in "12")
    assert [entry.weights for entry in first.rounds] == [entry.weights for entry in second.rounds]
