"""The package agrees with a second implementation of the specification."""

import secrets

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference.groups import P, inner
from reference.rounds import Stage
from reference.sizes import Sizes

from vfefl.ccdvfe.statement import Shape
from vfefl.updates.encoding import MAX_PARAMETERS, Encoding


@pytest.mark.parametrize(
    ("parameters", "cipher"),
    [(2, "pairing"), (30, "pairing"), (131, "pairing"), (30, "lattice"), (70_000, "lattice")],
)
def test_the_verifier_accepts_the_reference_prover(parameters, cipher):
    stage, secret = Stage(parameters, cipher), secrets.randbelow(P)
    encryption = stage.by_reference(secret)
    assert len(encryption.message) == Shape(stage.encoding).message_size
    ciphertext = stage.verify(secret, encryption.message)
    assert ciphertext.score == inner(encryption.v, stage.setting.w) // stage.setting.step


@pytest.mark.parametrize(("parameters", "cipher"), [(131, "pairing"), (70_000, "lattice")])
def test_the_verifier_accepts_the_package_prover(parameters, cipher):
    stage, secret = Stage(parameters, cipher), secrets.randbelow(P)
    cosine = 0.35 / (1 + 0.35**2) ** 0.5
    score = stage.verify(secret, stage.by_package(secret)).score
    assert score / 1024 == pytest.approx(cosine, abs=0.005)


@settings(max_examples=200)
@given(data=st.data(), cipher=st.sampled_from(["pairing", "lattice"]))
def test_sizes_do_not_depend_on_floating_point(data, cipher):
    # A cube root that rounds the other way would show next to a half-integer.
    near_tie = st.builds(
        lambda k, side: min((2 * k + 1) ** 3 // 4 + side, MAX_PARAMETERS[cipher]),
        st.integers(1, 402),
        st.integers(0, 1),
    )
    parameters = data.draw(st.integers(1, MAX_PARAMETERS[cipher]) | near_tie)
    ours, theirs = Encoding(parameters, cipher), Sizes(parameters, cipher)
    for name in ("length", "rows", "sigma", "bound", "scale"):
        assert getattr(ours, name) == getattr(theirs, name)
