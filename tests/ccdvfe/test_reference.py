"""The package agrees with a second implementation of the specification."""

import secrets
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import wire
from reference.groups import P, inner
from reference.rounds import Stage
from reference.sizes import Sizes

from vfefl import Federation, Identity
from vfefl.ccdvfe.statement import Shape
from vfefl.updates.encoding import MAX_PARAMETERS, Encoding
from vfefl.updates.tensors import model_digest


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


def test_the_federations_digest_is_as_specified():
    members = [Identity.generate(name).member for name in ("a", "b.2", "c@d")]
    federation = Federation.create('Zürich "A/B" \\ 😀', members)
    assert federation.digest == wire.federation_digest(federation)


def test_the_models_digest_is_as_specified():
    model = {"b": np.array([[1, 2], [3, 4]]).T, "a": np.float32(0.5)}
    first = b"\x92\xa1a\x90" + struct.pack("<d", 0.5)
    second = b"\x92\xa1b\x92\x02\x02" + struct.pack("<4d", 1, 3, 2, 4)
    assert model_digest(model) == wire.sha256(first + second)
