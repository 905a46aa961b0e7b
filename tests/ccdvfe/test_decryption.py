"""A quorum of shares for one weight vector opens that sum, and nothing else opens anything."""

import secrets
from itertools import combinations

import pytest
from reference.groups import P, inner, off_subgroup_point, times
from reference.keys import evaluate
from reference.rounds import Stage

from vfefl import ccdvfe
from vfefl.algebra.curve import G2
from vfefl.errors import RoundSkipped

QUORUM, HOLDERS, WEIGHTS = 3, [1, 2, 3, 5], bytes([3, 2, 4])


class Scheme:
    """Three clients' verified ciphertexts, and the holders' shares of their secrets."""

    def __init__(self, **cheats):
        self.stage = Stage(12, "pairing", clients=3)
        self.polynomials = [[secrets.randbelow(P) for _ in range(QUORUM - 1)] for _ in range(3)]
        self.vectors, self.ciphertexts = [], []
        for client, (secret, *_) in enumerate(self.polynomials):
            encryption = self.stage.by_reference(secret, client, **cheats)
            self.vectors.append(encryption.v)
            self.ciphertexts.append(self.stage.verify(secret, encryption.message, client))

    def share(self, holder, weights=WEIGHTS, round_number=1):
        parameters = ccdvfe.setup(self.stage.epoch, round_number, self.stage.task)
        dealt = [evaluate(polynomial, holder) for polynomial in self.polynomials]
        return G2.decode(ccdvfe.dkeygen_share(parameters, weights, "", holder, dealt)[: G2.size])

    def key(self, shares, weights=WEIGHTS):
        return ccdvfe.dkey_comb([c.envelope for c in self.ciphertexts], list(weights), shares)

    def decrypt(self, shares, weights=WEIGHTS):
        key = self.key(shares, weights)
        total = ccdvfe.decrypt(self.stage.encoding, self.ciphertexts, list(weights), key)
        return total.reshape(-1).tolist()

    def assert_exact(self):
        expected = [inner(WEIGHTS, column) for column in zip(*self.vectors, strict=True)]
        assert self.decrypt({holder: self.share(holder) for holder in HOLDERS[:3]}) == expected

    def assert_closed(self, shares, weights=WEIGHTS):
        with pytest.raises(RoundSkipped, match="does not decrypt"):
            self.decrypt(shares, weights)


@pytest.fixture(scope="module")
def scheme():
    return Scheme()


def test_every_quorum_gives_the_key_to_the_exact_sum(scheme):
    shares = {holder: scheme.share(holder) for holder in HOLDERS}
    keys = [scheme.key({j: shares[j] for j in quorum}) for quorum in combinations(HOLDERS, QUORUM)]
    assert keys == [scheme.key(shares)] * 4
    scheme.assert_exact()


def test_too_few_shares_decrypt_nothing(scheme):
    scheme.assert_closed({holder: scheme.share(holder) for holder in HOLDERS[: QUORUM - 1]})


def test_shares_for_different_weights_decrypt_nothing(scheme):
    other = bytes([3, 2, 5])
    shares = {1: scheme.share(1), 2: scheme.share(2), 3: scheme.share(3, other)}
    scheme.assert_closed(shares)
    scheme.assert_closed(shares, other)


@pytest.mark.parametrize("weights", [[3, 2, 5], [3, 0, 0], [6, 4, 8]], ids=str)
def test_shares_open_no_other_sum(scheme, weights):
    scheme.assert_closed({holder: scheme.share(holder) for holder in HOLDERS}, weights)


def test_shares_of_another_round_decrypt_nothing(scheme):
    scheme.assert_closed({holder: scheme.share(holder, round_number=2) for holder in HOLDERS})


def test_weights_that_vary_with_the_holder_do_not_isolate_a_client(scheme):
    # Each vector looks balanced, and together they interpolate to the first client alone.
    asked, victim = {j: bytes([j + 1, j, j]) for j in HOLDERS}, [1, 0, 0]
    scheme.assert_closed({j: scheme.share(j, weights) for j, weights in asked.items()}, victim)

    def unbound_share(j):
        dealt = [evaluate(polynomial, j) for polynomial in scheme.polynomials]
        return times(scheme.stage.setting.base, inner(asked[j], dealt))

    assert scheme.decrypt({j: unbound_share(j) for j in HOLDERS}, victim) == scheme.vectors[0]


def test_points_outside_the_subgroup_change_nothing():
    strays = [off_subgroup_point(seed) for seed in range(5)]

    def add_strays(e):
        e.points = [point + secrets.choice(strays) for point in e.points]

    strayed = Scheme(ciphertext=add_strays)
    assert not any(point.is_in_subgroup() for point in strayed.ciphertexts[0].points)
    strayed.assert_exact()


def test_the_longest_one_hot_updates_decrypt():
    def one_hot(e):
        e.v = [0] * (len(e.v) - 1) + [-e.setting.bound]

    Scheme(update=one_hot).assert_exact()
