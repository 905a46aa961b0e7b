import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from vfefl.errors import InputError
from vfefl.protocol.federation import MAX_MEMBERS
from vfefl.updates.encoding import (
    MAX_PARAMETERS,
    MAX_WEIGHT,
    RING_DEGREE,
    RING_MODULUS,
    SCORE_UNIT,
    Encoding,
    Yardstick,
)
from vfefl.updates.tally import Baseline
from vfefl.updates.tensors import as_arrays, direction_of, layout_of

CIPHERS = st.sampled_from(["pairing", "lattice"])


def vectors(size):
    return arrays("f8", size, elements=st.floats(allow_nan=False, allow_infinity=False)).filter(
        np.any
    )


def unit_of(vector):
    named = as_arrays(vector)
    return direction_of(named, layout_of(named)).unit


@given(CIPHERS, st.data())
def test_the_rows_hold_the_model_and_its_integers_fit(cipher, data):
    parameters = data.draw(st.integers(1, MAX_PARAMETERS[cipher]) | st.integers(1, 5000))
    encoding = Encoding.choose(parameters, cipher)
    assert 0 <= encoding.size - parameters < encoding.length
    assert encoding.length % RING_DEGREE == 0 if encoding.lattice else encoding.length >= 16
    assert encoding.bound == 512 * encoding.sigma * math.ceil(math.sqrt(encoding.size))
    assert 0.99 * encoding.bound < encoding.scale < encoding.bound
    assert 2 * encoding.baseline_norm < 2**31
    assert encoding.bound * 2 * encoding.baseline_norm < 2**63


@given(st.integers(1, MAX_PARAMETERS["lattice"]), st.integers(1, MAX_MEMBERS))
def test_a_size_is_refused_just_when_its_sum_could_wrap(parameters, clients):
    if 2 * clients * MAX_WEIGHT * Encoding(parameters, "lattice").bound >= RING_MODULUS:
        with pytest.raises(InputError, match=r"takes at most [\d,]+ clients"):
            Encoding.choose(parameters, "lattice", clients)
    else:
        assert Encoding.choose(parameters, "lattice", clients).parameters == parameters


def test_auto_changes_cipher_above_1024_parameters():
    assert [Encoding.choose(n, "auto").cipher for n in (1024, 1025)] == ["pairing", "lattice"]


@given(CIPHERS, st.integers(1, 70).flatmap(vectors))
def test_any_finite_update_is_encoded_at_one_norm_below_the_bound(cipher, update):
    encoding = Encoding(len(update), cipher)
    encoded = encoding.encode_update(unit_of(update)).reshape(-1)
    root = math.sqrt(encoding.size)
    assert abs(np.linalg.norm(encoded) - encoding.scale) <= root / 2
    assert np.linalg.norm(encoded) + encoding.sigma * (root + 9) < encoding.bound
    assert not encoded[len(update) :].any()
    assert (np.sign(encoded[: len(update)]) * np.sign(update) >= 0).all()


@given(CIPHERS, st.integers(1, 70).flatmap(lambda size: st.tuples(vectors(size), vectors(size))))
def test_the_score_is_the_cosine(cipher, pair):
    update, baseline = map(unit_of, pair)
    encoding = Encoding(len(update), cipher)
    yardstick = Yardstick(encoding, encoding.encode_baseline(baseline))
    score = yardstick.score(encoding.encode_update(update))
    assert -SCORE_UNIT - 1 <= score <= SCORE_UNIT
    assert score / SCORE_UNIT == pytest.approx(update @ baseline, abs=0.01)


@given(arrays("f8", 9, elements=st.floats(-1e3, 1e3)), st.integers(-900, 900))
def test_scale_does_not_change_the_encoding(update, exponent):
    update = np.where(abs(update) < 1e-3, 1.0, update)
    assert unit_of(np.ldexp(update, exponent)).tolist() == unit_of(update).tolist()


@pytest.mark.parametrize("size", [1, 17, 65_536, 65_537, 200_001])
def test_the_encoded_baseline_comes_back_as_the_baseline(size):
    tensor = np.random.default_rng(size).standard_t(2, size)
    baseline = Baseline(tensor, cipher="lattice", clients=3, server_owned=None)
    step = baseline.rescale(100 * baseline.encoding.encode_update(unit_of(tensor)), [100])
    assert step == pytest.approx(tensor, abs=1e-7 * np.linalg.norm(tensor))
