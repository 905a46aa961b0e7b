"""What follows from a model's size and a round's baseline, in integer arithmetic alone."""

import hashlib
import random
from itertools import count
from math import isqrt

from reference.groups import N, hash_to_g2, inner

_random = random.SystemRandom()


def label_of(epoch, number, task):
    return hashlib.sha256(b"vfefl label 1" + epoch + number.to_bytes(8) + task).digest()


def chunks(entries, length):
    return [entries[start : start + length] for start in range(0, len(entries), length)]


class Sizes:
    def __init__(self, parameters, cipher):
        self.parameters, self.lattice = parameters, cipher == "lattice"
        target = next(k for k in count(1) if (2 * k + 1) ** 3 > 4 * parameters)
        self.length = max(16, -(-parameters // target))
        if self.lattice:
            self.length = -(-self.length // N) * N
        self.rows = -(-parameters // self.length)
        self.size = self.rows * self.length
        self.sigma = 1024 if self.lattice else 64
        root = isqrt(self.size - 1) + 1
        self.bound = 512 * self.sigma * root
        self.scale = self.bound - (self.sigma + 1) * (root + 10)

    def noise(self, length):
        return [round(_random.gauss(0, self.sigma)) for _ in range(length)]

    def encode(self, update):
        """v, flat and with its noise."""
        norm = inner(update, update) ** 0.5
        padded = [*update, *[0] * (self.size - self.parameters)]
        noise = self.noise(self.size)
        return [round(self.scale * u / norm) + e for u, e in zip(padded, noise, strict=True)]


class Round(Sizes):
    """`baseline` is w, flat."""

    def __init__(self, label, parameters, cipher, baseline):
        super().__init__(parameters, cipher)
        self.label, self.base, self.w = label, hash_to_g2("round", label), baseline
        self.step = self.bound * isqrt(inner(baseline, baseline)) // 1024 + 1
