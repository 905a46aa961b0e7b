"""One round's public values, both as the package holds them and as the reference does."""

import os

import numpy as np

from reference.ciphertext import Encryption
from reference.groups import H, times
from reference.sizes import Round, label_of
from vfefl import ccdvfe
from vfefl.proofs.claims import settle
from vfefl.updates.encoding import Encoding, Yardstick


def unit(vector):
    return vector / np.linalg.norm(vector)


def vectors(parameters, count, seed=0):
    """A baseline and `count` updates. Their cosines, near 0.4, stay in range when doubled."""
    baseline, *others = np.random.default_rng(seed).normal(size=(1 + count, parameters))
    baseline = unit(baseline)
    across = [unit(other - (other @ baseline) * baseline) for other in others]
    return baseline, [unit((0.35 + 0.02 * i) * baseline + u) for i, u in enumerate(across)]


class Stage:
    def __init__(self, parameters, cipher, clients=1):
        baseline, self.updates = vectors(parameters, clients)
        self.encoding = Encoding.choose(parameters, cipher)
        self.yardstick = Yardstick(self.encoding, self.encoding.encode_baseline(baseline))
        self.epoch, self.task = os.urandom(32), os.urandom(32)
        self.parameters = ccdvfe.setup(self.epoch, 1, self.task)
        w = self.yardstick.baseline.reshape(-1).tolist()
        self.setting = Round(label_of(self.epoch, 1, self.task), parameters, cipher, w)

    def by_reference(self, secret, client=0, **cheats):
        update = self.updates[client].tolist()
        return Encryption(self.setting, str(client), secret, update, **cheats)

    def by_package(self, secret, client=0):
        encoded = self.encoding.encode_update(self.updates[client])
        return ccdvfe.encrypt(self.parameters, self.yardstick, str(client), secret, encoded)

    def verify(self, secret, message, client=0):
        ciphertext, claims = ccdvfe.verify_ct(
            self.parameters, self.yardstick, str(client), times(H, secret), message
        )
        settle(claims)
        return ciphertext
