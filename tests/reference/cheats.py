"""False ciphertexts. Each passes every check but one, whose reason stands beside it."""

from collections import namedtuple

from reference.groups import COFACTOR, G, H, N, P, Q, inner, times
from reference.sizes import chunks

Cheat = namedtuple("Cheat", "reason steps")


def _cheat(reason, **steps):
    return Cheat(reason, steps)


def _double_update(e):
    e.v = [2 * entry for entry in e.v]


def _shift_score(amount):
    def shift(e):
        e.score += amount

    return shift


def _negative_norm_slack(e):
    row = e.slack_rows[0]
    e.table["gram", row, row] = e.gaps[0]


def _negative_norm_slack_after_chi(e):
    row = e.slack_rows[0]
    e.table["gram", row, row] += e.gaps[0]
    e.table["gram", 0, 0] -= e.gaps[0] * e.chi[row] ** 2 * pow(e.chi[0], -2, P)


def _slack_that_wraps(e):
    # Mod p every number, even a negative gap, is a sum of two squares.
    i = pow(7, (P - 1) // 4, P)
    e.slack[0] = [(e.gaps[0] + 1) * pow(2, -1, P) % P, (e.gaps[0] - 1) * pow(2 * i, -1, P) % P]
    assert (inner(e.slack[0], e.slack[0]) - e.gaps[0]) % P == 0


def _cut_projections(e):
    e.projections[1:] = [[entry % 2**105 for entry in row] for row in e.projections[1:]]


def _long_mask(e):
    e.masks[-1][-1] += 2**106


def _raise_agreement(e):
    e.table["cross", 1, 1] += e.setting.step


def _change_point(e):
    e.points[-1] += times(G, pow(COFACTOR, -1, P))


def _table_follows_point(e):
    e.table["test", e.update_rows[-1], 0] += e.r[-1]


def _change_envelope(e):
    e.envelope += H


def _use_another_secret(e):
    e.secret += 1


def _lengthen_key(e):
    e.key = [2 * entry for entry in e.key]


def _change_c(e):
    e.c[-1] = (e.c[-1] + 1) % Q


def _zeta_gap(e, t):
    """What zeta lacks mod Q to match c."""
    by_row = [inner(e.rho[t], row) for row in chunks(e.c, e.setting.length)]
    return (inner(e.alpha[t], by_row) - e.zeta[t]) % Q


def _zeta_follows_c(e):
    e.zeta = [e.zeta[t] + _zeta_gap(e, t) for t in range(3)]


def _zeta_follows_c_by_multiples_of_p(e):
    e.zeta = [e.zeta[t] + _zeta_gap(e, t) * pow(P, -1, Q) % Q * P for t in range(3)]


def _zeta_and_masks_follow_c(e):
    e.link[1:] = [e.link[1 + t] + _zeta_gap(e, t) * pow(Q, -1, P) for t in range(3)]
    _zeta_follows_c(e)


def _negative_last_zeta(e):
    e.zeta[-1] -= P * Q


def _table_follows_c(e):
    for t in range(3):
        e.table["test", e.update_rows[-1], 1 + t] += e.rho[t][-1]


def _add_one_to_key_in_c(e):
    a = [entry for element in e.elements for entry in element]
    e.c = [(c + entry) % Q for c, entry in zip(e.c, a, strict=True)]


def _table_follows_key(e):
    for t in range(4, 7):
        e.table["test", e.key_row, t] += e.tests[t][0]


def _make_last_entry_of_c_zero(e):
    e.key, e.v[-1] = [0] * N, 0


def _add_modulus(e):
    e.c[-1] += Q


_TEST_VECTOR = "the inner products with a test vector are false"

EITHER_CIPHER = {
    "norm": _cheat("the norm is too large", update=_double_update),
    "high score": _cheat("the score is too high", score=_shift_score(1)),
    "low score": _cheat("the score is too low", score=_shift_score(-1)),
    "score plus p": _cheat("the score is out of range", slack=_shift_score(P)),
    "score minus p": _cheat("the score is out of range", slack=_shift_score(-P)),
    "negative slack": _cheat(
        "the rows' inner products are false", update=_double_update, table=_negative_norm_slack
    ),
    "table chosen after chi": _cheat(
        "the table's commitment does not open",
        update=_double_update,
        opening=_negative_norm_slack_after_chi,
    ),
    "witness that wraps": _cheat(
        "the rows' commitments do not open",
        update=_double_update,
        slack=_slack_that_wraps,
        projections=_cut_projections,
    ),
    "long projection": _cheat("the witness is not short", masks=_long_mask),
    "false agreement": _cheat(
        "the inner products with the baseline are false",
        slack=_shift_score(1),
        table=_raise_agreement,
    ),
    "changed C": _cheat("C is malformed", ciphertext=_change_point),
    "changed E": _cheat("E is malformed", ciphertext=_change_envelope),
    "another secret": _cheat("the key is not the enrolled one", update=_use_another_secret),
}

PAIRING = EITHER_CIPHER | {
    "changed C and table": _cheat(
        _TEST_VECTOR, ciphertext=_change_point, table=_table_follows_point
    ),
}

LATTICE_ONLY = {
    "long key": _cheat("the lattice key is too long", update=_lengthen_key),
    "changed c": _cheat("it does not match the lattice ciphertext", ciphertext=_change_c),
    "changed c and zeta": _cheat("zeta is false", ciphertext=_change_c, zeta=_zeta_follows_c),
    "zeta plus multiples of p": _cheat(
        "zeta is out of range", ciphertext=_change_c, zeta=_zeta_follows_c_by_multiples_of_p
    ),
    "negative zeta": _cheat("zeta is out of range", zeta=_negative_last_zeta),
    "link masks chosen late": _cheat(
        "the link masks do not open", ciphertext=_change_c, zeta=_zeta_and_masks_follow_c
    ),
    "changed c and table": _cheat(_TEST_VECTOR, ciphertext=_change_c, table=_table_follows_c),
    "another key in c": _cheat(
        _TEST_VECTOR, ciphertext=_add_one_to_key_in_c, table=_table_follows_key
    ),
    "unreduced c": _cheat(
        "a ring entry is not below the modulus",
        update=_make_last_entry_of_c_zero,
        ciphertext=_add_modulus,
    ),
}

LATTICE = EITHER_CIPHER | LATTICE_ONLY
