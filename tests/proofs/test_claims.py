"""Batched claims name exactly the senders whose own claims fail."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vfefl import InvalidMessage
from vfefl.algebra.curve import G1, G2, ORDER, times
from vfefl.proofs.claims import Claim, culprits, settle

FIVES = {curve: times(curve.generator, 5) for curve in (G1, G2)}


def claim(curve, error, reason="false"):
    """Its sum is `error` times the generator."""
    return Claim(reason, curve, [curve.generator, FIVES[curve]], [15 + error, -3])


errors = st.sampled_from([0, 0, 0, ORDER, 1, -1])
senders = st.lists(st.lists(st.tuples(st.sampled_from([G1, G2]), errors), max_size=3), max_size=7)


@settings(max_examples=40)
@given(senders)
def test_culprits_are_those_that_fail_alone(senders):
    claims, expected = {}, {}
    for sender, made in enumerate(senders):
        claims[sender] = [claim(*entry, str(place)) for place, entry in enumerate(made)]
        if false := [place for place, (_, error) in enumerate(made) if error % ORDER]:
            expected[sender] = str(false[0])
    assert culprits(claims) == expected


def test_errors_do_not_cancel_between_senders():
    claims = {"a": [claim(G1, 1)], "honest": [claim(G1, 0)], "b": [claim(G1, -1)]}
    assert culprits(claims) == {"a": "false", "b": "false"}


def test_errors_do_not_cancel_within_a_sender():
    with pytest.raises(InvalidMessage, match="first"):
        settle([claim(G2, 0), claim(G2, 1, "first"), claim(G2, -1, "second")])


def test_a_point_may_appear_twice_in_a_claim():
    twice = [G1.generator] * 2
    claims = {n: [Claim("false", G1, twice, [4, n])] for n in (-4, 0)}
    assert culprits(claims) == {0: "false"}
