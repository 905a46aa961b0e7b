"""The two ciphers' fast paths against their definitions."""

import numpy as np
import pytest
from reference import groups
from reference.ciphertext import key_test
from reference.groups import COFACTOR, G, H, N, P, Q, inner, little, numbers_of, times
from reference.sizes import chunks

from vfefl.algebra.exact import limbs_of
from vfefl.ccdvfe import lattice, pairing
from vfefl.errors import RoundSkipped
from vfefl.parallel import using_threads
from vfefl.protocol.federation import MAX_MEMBERS

_rng = np.random.default_rng(0)


def key_stream(blocks, key):
    return [n for a in groups.ring_elements(blocks) for n in groups.ring_product(a, key.tolist())]


@pytest.mark.parametrize(
    ("count", "secret"),
    # The tables hold multiples of the first N bases, and the multiplier is secret / COFACTOR.
    [(5, 0), (5, COFACTOR), (5, -COFACTOR % P), (5, (2**254 - 1) * COFACTOR % P), (N + 3, 3**160)],
    ids=["zero", "one", "minus one", "all carries", "past the tables"],
)
def test_pairing_encryption_is_its_formula(count, secret):
    x = np.concatenate([_rng.integers(-5000, 5000, count - 3), [0, 2**33, -(2**33)]])
    points, bases = pairing.decode(pairing.encrypt(x, secret)), groups.bases("cipher", count)
    assert len(points) == count
    for j in {0, 1, *range(count - 5, count), *range(0, count, 97)}:
        assert times(points[j], COFACTOR) == times(bases[j], secret) + times(G, int(x[j]))


def test_pairing_decryption_reaches_its_bound_and_no_further():
    def decrypt(entries):
        points = pairing.decode(pairing.encrypt(np.array(entries), 11))
        return pairing.decrypt([points], [2], times(H, 22), typical=10, bound=1000).tolist()

    assert decrypt([500, -500, 0]) == [1000, -1000, 0]
    with pytest.raises(RoundSkipped, match="does not decrypt"):
        decrypt([0, 0, 5000])


@pytest.mark.parametrize(("blocks", "threads"), [(1, 1), (34, 2)])
def test_lattice_encryption_is_its_formula(blocks, threads):
    rows, key = _rng.integers(-(2**33), 2**33, (blocks, N)), _rng.integers(-9000, 9000, N)
    with using_threads(threads):
        encrypted = bytes(lattice.encrypt(rows, key))
    masked = zip(key_stream(blocks, key), rows.reshape(-1).tolist(), strict=True)
    assert numbers_of(encrypted, 6) == [(mask + entry) % Q for mask, entry in masked]


def test_lattice_decryption_is_exact_for_the_most_clients_and_the_largest_sum():
    weights = [127] * MAX_MEMBERS
    largest = Q // 2 // sum(weights)
    rows, key = _rng.choice([largest, -largest, 0, 1], (2, N)), _rng.choice([56755, -56755], N)
    encrypted = limbs_of(lattice.encrypt(rows, key), 2, N)
    total = lattice.decrypt([encrypted] * len(weights), weights, key * sum(weights))
    assert total.tolist() == (rows * sum(weights)).tolist()


@pytest.mark.parametrize(
    ("rows", "per_row", "extreme"), [(1, 1, False), (3, 2, True), (33, 1, False)]
)
def test_key_tests_turn_a_test_of_the_stream_into_one_of_the_key(rows, per_row, extreme):
    length, low = per_row * N, (2**48 - 1) * extreme
    alpha, rho = (_rng.integers(low, 2**48, (2, n)).tolist() for n in (rows, length))
    as_limbs = [limbs_of(little(m[0] + m[1], 6), 2, len(m[0])) for m in (alpha, rho)]
    kappa = chunks(numbers_of(lattice.key_tests(*as_limbs).tobytes(), 6), N)
    key = _rng.integers(-9000, 9000, N)
    stream = chunks(key_stream(rows * per_row, key), length)
    for t in range(2):
        assert kappa[t] == key_test(alpha[t], rho[t], groups.ring_elements(rows * per_row))
        tested = inner(alpha[t], [inner(rho[t], row) for row in stream])
        assert (inner(kappa[t], key.tolist()) - tested) % Q == 0
