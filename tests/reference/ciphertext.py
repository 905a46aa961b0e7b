"""Encrypt, with its proof."""

import secrets
from itertools import compress
from math import isqrt

from reference.groups import (
    COFACTOR,
    CURVE,
    FIELD,
    G,
    H,
    N,
    P,
    Q,
    bases,
    inner,
    little,
    ring_elements,
    ring_product,
    times,
    total,
)
from reference.sizes import chunks
from reference.transcript import Equation, Transcript


def _uniform(count, below=P):
    return [secrets.randbelow(below) for _ in range(count)]


def _squares_summing_to(gap):
    roots = []
    while gap > 0:
        roots.append(isqrt(gap))
        gap -= roots[-1] ** 2
    return roots


def _mix(weights, rows):
    return [inner(weights, column) for column in zip(*rows, strict=True)]


def key_test(alpha, rho, elements):
    """kappa for one link. `elements` are the blocks of a."""
    rows = chunks([entry for element in elements for entry in element], len(rho))
    kappa = [0] * N
    for block, part in zip(chunks(_mix(alpha, rows), N), chunks(rho, N), strict=True):
        conjugate = [n % Q for n in [block[0], *(-n for n in block[:0:-1])]]
        kappa = [(k + n) % Q for k, n in zip(kappa, ring_product(conjugate, part), strict=True)]
    return kappa


class Encryption:
    """One client's message for one round.

    `cheats` maps the names of steps to functions, which may change this object's values after the
    step has computed them and before they are used or sent.
    """

    def __init__(self, setting, sender, secret, update, /, **cheats):
        self.setting, self.secret, self.public_key = setting, secret, times(H, secret)
        self._cheats, self._transcript = cheats, Transcript("ciphertext", setting.label, sender)
        self._choose_rows(update)
        self._encrypt()
        self._commit()
        self._draw_tests()
        self._project()
        self._tabulate()
        if setting.lattice:
            self._link()
        self._open()
        equations = [
            *self._bound_equations(),
            *self._link_equations(),
            *self._table_equations(),
            *self._cipher_equations(),
        ]
        self._transcript.sigma(equations, self.witness)
        assert not self._cheats, f"no such step: {list(self._cheats)}"
        self.message = self._transcript.sent

    def _after(self, step):
        self._cheats.pop(step, lambda _: None)(self)

    def _choose_rows(self, update):
        setting = self.setting
        self.v = setting.encode(update)
        self.key = setting.noise(N) if setting.lattice else []
        self._after("update")
        agreement = inner(self.v, setting.w)
        self.score = agreement // setting.step
        self._after("score")
        low = self.score * setting.step
        gaps = [
            setting.bound**2 - inner(self.v, self.v),
            agreement - low,
            low + setting.step - 1 - agreement,
        ]
        self.key_bound = 3 * setting.sigma**2 * N // 2
        if setting.lattice:
            gaps.append(self.key_bound - inner(self.key, self.key))
        self.gaps, self.slack = gaps, list(map(_squares_summing_to, gaps))
        self._after("slack")
        key_rows = [self.key] if setting.lattice else []
        rows = [_uniform(setting.length), *chunks(self.v, setting.length), *key_rows, *self.slack]
        self.rows = [row + [0] * (setting.length - len(row)) for row in rows]
        self.update_rows = range(1, 1 + setting.rows)
        self.key_row = 1 + setting.rows
        self.slack_rows = range(len(rows) - len(gaps), len(rows))

    def _encrypt(self):
        setting, transcript = self.setting, self._transcript
        x = self.key if setting.lattice else self.v
        self.s, inverse = secrets.randbelow(P), pow(COFACTOR, -1, P)
        unit = times(G, inverse)
        self.points = [
            times(base, self.s * inverse) + times(unit if entry > 0 else -unit, abs(entry))
            for base, entry in zip(bases("cipher", len(x)), x, strict=True)
        ]
        self.envelope = times(H, self.s) + times(setting.base, self.secret)
        if setting.lattice:
            self.elements = ring_elements(setting.size // N)
            stream = [n for element in self.elements for n in ring_product(element, self.key)]
            self.c = [(mask + entry) % Q for mask, entry in zip(stream, self.v, strict=True)]
        self._after("ciphertext")
        transcript.absorb("F0", CURVE.encode(self.public_key))
        transcript.send("score", little([self.score], 40, signed=True))
        transcript.send_all("C", CURVE, self.points)
        transcript.send_all("E", CURVE, [self.envelope])
        if setting.lattice:
            transcript.send("c", little(self.c, 6))

    def _commit(self):
        self.link = []
        if self.setting.lattice:
            self.link = _uniform(1) + _uniform(3, 2**170)
            self.link_commitment = total(bases("link", 4), self.link)
            self._transcript.send_all("mu", CURVE, [self.link_commitment])
        self.blindings = _uniform(len(self.rows))
        self.masks = [_uniform(128), *(_uniform(128, 2**104) for _ in self.rows[1:])]
        self._after("masks")
        row_bases = bases("rows", 129 + self.setting.length)
        self.commitments = [
            total(row_bases[:129], [blinding, *masks]) + total(row_bases[129:], row)
            for blinding, masks, row in zip(self.blindings, self.masks, self.rows, strict=True)
        ]
        self._after("commitments")
        self._transcript.send_all("A", CURVE, self.commitments)

    def _draw_tests(self):
        setting, draw = self.setting, self._transcript.numbers
        if setting.lattice:
            self.r, self.beta = draw("r", N), [1]
            self.alpha = chunks(draw("alpha", 3 * setting.rows, 6), setting.rows)
            self.rho = chunks(draw("rho", 3 * setting.length, 6), setting.length)
            kappa = [key_test(self.alpha[t], self.rho[t], self.elements) for t in range(3)]
            self.tests = [self.r, *self.rho, *kappa]
        else:
            self.r, self.beta = draw("r", setting.length), draw("beta", setting.rows)
            self.tests = [self.r]

    def _project(self):
        length = self.setting.length
        data = self._transcript.draw("Pi", 16 * length)
        bits = [digit == "1" for digit in f"{int.from_bytes(data):0{8 * len(data)}b}"]
        columns = chunks(bits, length)
        self.projections = [
            [(sum(compress(row, bits)) + y) % P for bits, y in zip(columns, masks, strict=True)]
            for row, masks in zip(self.rows, self.masks, strict=True)
        ]
        self._after("projections")
        self._transcript.send_all("Z0", FIELD, self.projections[0])
        self._transcript.send("Z", b"".join(little(row, 14) for row in self.projections[1:]))

    def _tabulate(self):
        """The table is keyed by what each entry means, in the order of the witness."""
        rows, numbers = self.rows, range(len(self.rows))
        w = self.w = [[], *chunks(self.setting.w, self.setting.length)]
        w += [[]] * (len(rows) - len(w))
        self.pairs = [(a, b) for a in numbers for b in numbers[a:]]
        self.table = {"blinding": secrets.randbelow(P)}
        for a, b in self.pairs:
            self.table["gram", a, b] = inner(rows[a], rows[b])
        for a, b in self.pairs:
            self.table["cross", a, b] = inner(rows[a], w[b]) + (a != b) * inner(rows[b], w[a])
        for a in numbers:
            for t, vector in enumerate(self.tests):
                self.table["test", a, t] = inner(rows[a], vector)
        self._after("table")
        self.at = {name: position for position, name in enumerate(self.table)}
        self.table_commitment = total(bases("table", len(self.table)), self.table.values())
        self._transcript.send_all("table", CURVE, [self.table_commitment])

    def _link_terms(self, t):
        names = [*(("test", row, 1 + t) for row in self.update_rows), ("test", self.key_row, 4 + t)]
        return names, [*self.alpha[t], 1]

    def _link(self):
        self.zeta = []
        for t in range(3):
            names, weights = self._link_terms(t)
            self.zeta.append(inner(map(self.table.get, names), weights) + Q * self.link[1 + t])
        self._after("zeta")
        self._transcript.send("zeta", little(self.zeta, 40, signed=True))

    def _open(self):
        self.chi = self._transcript.numbers("chi", len(self.rows))
        self.z = [n % P for n in _mix(self.chi, self.rows)]
        self._after("opening")
        self._transcript.send_all("z", FIELD, self.z)
        self._transcript.send_all("blinding", FIELD, [inner(self.chi, self.blindings)])
        self.witness = [*self.table.values(), self.s, self.secret, *self.link]

    def _about_table(self, image, terms):
        return Equation(FIELD, image, [self.at[name] for name in terms], list(terms.values()))

    def _bound_equations(self):
        setting = self.setting
        slack = [("gram", row, row) for row in self.slack_rows]
        norm = {("gram", row, row): 1 for row in self.update_rows}
        agreement = {("cross", row, row): 1 for row in self.update_rows}
        low = self.score * setting.step
        yield self._about_table(setting.bound**2, norm | {slack[0]: 1})
        yield self._about_table(low, agreement | {slack[1]: -1})
        yield self._about_table(low + setting.step - 1, agreement | {slack[2]: 1})
        if setting.lattice:
            key = ("gram", self.key_row, self.key_row)
            yield self._about_table(self.key_bound, {key: 1, slack[3]: 1})

    def _link_equations(self):
        if self.setting.lattice:
            start = len(self.table) + 2
            yield Equation(CURVE, self.link_commitment, range(start, start + 4), bases("link", 4))
            for t in range(3):
                names, weights = self._link_terms(t)
                positions = [*map(self.at.get, names), start + 1 + t]
                yield Equation(FIELD, self.zeta[t], positions, [*weights, Q])

    def _table_equations(self):
        chi, z, size = self.chi, self.z, len(self.table)
        yield Equation(CURVE, self.table_commitment, range(size), bases("table", size))
        gram = {("gram", a, b): chi[a] * chi[b] * (1 + (a != b)) for a, b in self.pairs}
        yield self._about_table(inner(z, z), gram)
        cross = {("cross", a, b): chi[a] * chi[b] for a, b in self.pairs}
        yield self._about_table(inner(chi, [inner(z, row) for row in self.w]), cross)
        for t, vector in enumerate(self.tests):
            column = {("test", row, t): weight for row, weight in enumerate(chi)}
            yield self._about_table(inner(z, vector), column)

    def _cipher_equations(self):
        s, k = len(self.table), len(self.table) + 1
        weights = [beta * r for beta in self.beta for r in self.r]
        rows = [self.key_row] if self.setting.lattice else self.update_rows
        yield Equation(
            CURVE,
            times(total(self.points, weights), COFACTOR),
            [s, *(self.at["test", row, 0] for row in rows)],
            [total(bases("cipher", len(weights)), weights), *(times(G, b) for b in self.beta)],
        )
        yield Equation(CURVE, self.envelope, [s, k], [H, self.setting.base])
        yield Equation(CURVE, self.public_key, [k], [H])
