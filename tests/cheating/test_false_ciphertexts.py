"""Each check of VerifyCT, against a prover that passes all the others."""

import secrets

import pytest
from py_arkworks_bls12381 import G1Point
from reference import cheats
from reference.groups import P, little, numbers_of
from reference.rounds import Stage

from vfefl import InvalidMessage

SECRET = secrets.randbelow(P)


@pytest.fixture(scope="module")
def stage():
    return Stage(30, "pairing")


@pytest.fixture(scope="module")
def lattice_stage():
    return Stage(30, "lattice")


@pytest.fixture(scope="module")
def honest(stage):
    return stage.by_reference(SECRET).message


def assert_refused(stage, message, reason):
    with pytest.raises(InvalidMessage) as refusal:
        stage.verify(SECRET, message)
    assert str(refusal.value) == reason


@pytest.mark.parametrize("name", cheats.PAIRING)
def test_pairing_cheat_fails_one_check(stage, name):
    reason, steps = cheats.PAIRING[name]
    assert_refused(stage, stage.by_reference(SECRET, **steps).message, reason)


@pytest.mark.parametrize("name", [*cheats.LATTICE_ONLY, "norm", "changed C"])
def test_lattice_cheat_fails_one_check(lattice_stage, name):
    reason, steps = cheats.LATTICE[name]
    assert_refused(lattice_stage, lattice_stage.by_reference(SECRET, **steps).message, reason)


@pytest.mark.parametrize(("excess", "accepted"), [(0, True), (1, False)])
def test_the_norm_bound_is_exact(stage, excess, accepted):
    def on_the_sphere(e):
        e.v = [e.setting.bound, excess] + [0] * (len(e.v) - 2)

    message = stage.by_reference(SECRET, update=on_the_sphere).message
    if accepted:
        score = stage.setting.bound * stage.setting.w[0] // stage.setting.step
        assert stage.verify(SECRET, message).score == score
    else:
        assert_refused(stage, message, "the norm is too large")


def test_a_scalar_has_one_encoding(stage, honest):
    (response,) = numbers_of(honest[-32:], 32)
    message = honest[:-32] + little([response + P], 32)
    assert_refused(stage, message, "a scalar is not below the group order")


def test_a_commitment_outside_the_subgroup_is_refused(stage):
    def add_point_of_order_three(e):
        e.commitments[1] += G1Point.from_xy_bytes_unchecked_le(little([0, 2], 48))

    message, reasons = stage.by_reference(SECRET, commitments=add_point_of_order_three).message, []
    # The batch's random weights would miss that point one time in three.
    for _ in range(30):
        with pytest.raises(InvalidMessage) as refusal:
            stage.verify(SECRET, message)
        reasons.append(str(refusal.value))
    assert set(reasons) == {"a point is outside the subgroup"}


def test_a_short_proof_is_refused(stage, honest):
    assert_refused(stage, honest[:-1], "the proof is cut short")


def test_a_long_proof_is_refused(stage, honest):
    assert_refused(stage, honest + b"\0", "the proof has extra bytes")
