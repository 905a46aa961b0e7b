"""BLS12-381 against the conformance vectors and py_ecc, in and off the subgroup."""

import hashlib
import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from py_arkworks_bls12381 import G1Point, G2Point
from py_ecc import optimized_bls12_381 as oracle
from py_ecc.bls import g2_primitives, hash_to_curve
from reference.groups import double_and_add, off_subgroup_point

from vfefl import InvalidMessage
from vfefl.algebra.curve import (
    COFACTOR,
    FIELD,
    G1,
    G2,
    ORDER,
    ShortCombiner,
    decode_many_on_curve,
    random_scalars,
    times,
)
from vfefl.parallel import using_threads

CURVES = {"G1": G1, "G2": G2}
ORACLES = {
    "G1": (oracle.G1, g2_primitives.G1_to_pubkey, hash_to_curve.hash_to_G1),
    "G2": (oracle.G2, g2_primitives.G2_to_signature, hash_to_curve.hash_to_G2),
}
# The curve has COFACTOR^2 / 3 * ORDER points.
COFACTOR_PRIMES = [3, 11, 10177, 859267, 52437899]


def outcome(decode, data):
    try:
        return decode(data)
    except InvalidMessage as error:
        return str(error)


@pytest.mark.parametrize(("name", "point_type"), [("G1", G1Point), ("G2", G2Point)])
def test_hash_to_curve_passes_rfc_9380(shared, name, point_type):
    path = shared / f"vectors/rfc9380/BLS12381{name}_XMD_SHA-256_SSWU_RO_.json"
    suite = json.loads(path.read_text())
    assert len(suite["vectors"]) == 5
    for case in suite["vectors"]:
        point = point_type.hash_to_curve(case["msg"].encode(), suite["dst"].encode())
        numbers = f"{case['P']['x']},{case['P']['y']}".split(",")
        assert point.to_xy_bytes_be() == b"".join(int(n, 16).to_bytes(48) for n in numbers)


@pytest.mark.parametrize("name", CURVES)
def test_decoding_passes_the_ethereum_cases(shared, name):
    cases = json.loads((shared / f"vectors/ethereum/deserialization_{name}.json").read_text())
    assert len(cases) >= 16
    for title, case in cases.items():
        (text,) = case["input"].values()
        decoded = outcome(CURVES[name].decode, bytes.fromhex(text.removeprefix("0x")))
        assert isinstance(decoded, str) != case["output"], title


@pytest.mark.parametrize("name", CURVES)
def test_hashing_agrees_with_py_ecc(name):
    _, compress, hash_to_group = ORACLES[name]
    tag = f"VFEFL-V1-rows-with-BLS12381{name}_XMD:SHA-256_SSWU_RO_".encode()
    expected = compress(hash_to_group(b"message", tag, hashlib.sha256))
    assert CURVES[name].encode(CURVES[name].hash("rows", b"message")) == expected


@pytest.mark.parametrize("name", CURVES)
def test_arithmetic_agrees_with_py_ecc(name):
    curve, (generator, compress, _) = CURVES[name], ORACLES[name]
    assert oracle.curve_order == ORDER
    numbers = [0, 1, -1, 2**64 + 3, -(2**130), ORDER, 3**200]
    points = [times(curve.generator, n) for n in numbers]
    for number, point in zip(numbers, points, strict=True):
        assert curve.encode(point) == compress(oracle.multiply(generator, number % ORDER))
    total = FIELD.combine(numbers, numbers[::-1])
    expected = compress(oracle.multiply(generator, total))
    assert curve.combine(points, numbers[::-1]) == curve.decode(expected)


def test_a_long_combination_is_the_same_on_threads():
    points = [G1.generator]
    while len(points) < 2500:
        points.append(points[-1] + G1.generator)
    numbers = [(-1) ** index * index for index in range(2500)]
    with using_threads(2):
        total = G1.combine(points, numbers)
    assert total == times(G1.generator, FIELD.combine(range(1, 2501), numbers))


@pytest.mark.parametrize("count", [1, 3])
def test_a_combination_needs_one_multiplier_a_point(count):
    with pytest.raises(ValueError, match="zip"):
        G1.combine([G1.generator] * 2, [1] * count)


@pytest.mark.parametrize("curve", CURVES.values(), ids=CURVES)
def test_the_identity_has_one_encoding(curve):
    canonical = curve.encode(curve.identity)
    assert curve.decode(canonical) == curve.identity
    for other in (canonical[:-1] + b"\1", b"\xe0" + canonical[1:]):
        with pytest.raises(InvalidMessage, match="not canonical"):
            curve.decode(other)


@pytest.mark.parametrize("curve", CURVES.values(), ids=CURVES)
def test_an_arbitrary_x_is_off_the_curve_or_off_the_subgroup(curve):
    encodings = [(1 << 8 * curve.size - 1 | x).to_bytes(curve.size) for x in range(1, 12)]
    reasons = {outcome(curve.decode, data) for data in encodings}
    assert reasons == {"a point is not on the curve", "a point is outside the subgroup"}


@settings(max_examples=300)
@given(
    flags=st.integers(0, 7),
    x=st.integers(0, 2**381 - 1)
    | st.integers(0, 9)
    | st.integers(oracle.field_modulus - 9, oracle.field_modulus + 9),
)
def test_decoding_many_points_is_decoding_each(flags, x):
    data, good = (flags << 381 | x).to_bytes(48), G1.encode(G1.generator)
    each = outcome(lambda data: [G1.generator, G1.decode_on_curve(data)], data)
    assert outcome(decode_many_on_curve, [good, data]) == each


def test_the_cofactor_kills_every_point_outside_the_subgroup():
    assert np.prod(COFACTOR_PRIMES, dtype=object) == COFACTOR
    strays = [off_subgroup_point(seed) for seed in range(8)]
    assert all(double_and_add(stray, COFACTOR) == G1.identity for stray in strays)
    for prime in COFACTOR_PRIMES:
        assert any(double_and_add(stray, COFACTOR // prime) != G1.identity for stray in strays)


@pytest.mark.parametrize("prime", [1, *COFACTOR_PRIMES])
def test_multiplying_by_the_cofactor_is_right_off_the_subgroup(prime):
    # A library may multiply through an endomorphism that is valid only in the subgroup.
    for seed in range(4):
        stray = double_and_add(off_subgroup_point(seed), 1 if prime == 1 else COFACTOR // prime)
        clean = G1.hash("tests", bytes([seed]))
        assert times(stray, COFACTOR) == G1.identity
        assert times(clean + stray, COFACTOR) == double_and_add(clean, COFACTOR)


@pytest.mark.parametrize(("count", "bits"), [(1, 7), (3, 7), (40, 7), (3, 254), (40, 128)])
def test_combining_is_right_off_the_subgroup(count, bits):
    strays = [off_subgroup_point(seed) for seed in range(4)]
    points = [G1.hash("tests", bytes([i])) + strays[i % 4] for i in range(count)]
    numbers = [random.Random(i).getrandbits(bits) for i in range(count)]
    expected = sum(map(double_and_add, points, numbers, strict=True), G1.identity)
    assert times(G1.combine(points, numbers), COFACTOR) == double_and_add(expected, COFACTOR)


def test_the_short_combiner_is_a_plain_combination():
    points = [G1.hash("tests", bytes([index])) for index in range(8)]
    combiner = ShortCombiner(points)
    for row in ([0] * 8, [0, 1, -1, 2**63 - 1, -(2**63) + 1, 65536, -65535, 0], [-5] * 8):
        expected = sum(map(times, points, row, strict=True), G1.identity)
        assert combiner.combine(np.array(row, dtype=np.int64)) == expected


def test_a_scalar_decodes_only_below_the_order():
    assert FIELD.decode(FIELD.encode(-1)) == ORDER - 1
    with pytest.raises(InvalidMessage, match="not below"):
        FIELD.decode(ORDER.to_bytes(32, "little"))


def test_random_scalars_fill_the_field():
    sixteenths = np.bincount([16 * number // ORDER for number in random_scalars(16_000)])
    assert len(sixteenths) == 16
    assert np.abs(sixteenths - 1000).max() < 220  # 7 deviations
