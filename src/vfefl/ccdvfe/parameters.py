"""Setup: a round's public values. All are hashed from fixed strings, so nobody chooses them."""

import hashlib
from dataclasses import dataclass

from py_arkworks_bls12381 import G2Point

from vfefl.algebra.curve import G2


@dataclass(frozen=True)
class RoundParameters:
    label: bytes
    base: G2Point
    """B. Two ciphertexts of one client under the same B reveal their difference."""


def setup(epoch: bytes, number: int, task: bytes) -> RoundParameters:
    """`epoch` and `task` are SHA-256 digests."""
    label = hashlib.sha256(b"vfefl label 1" + epoch + number.to_bytes(8) + task).digest()
    return RoundParameters(label, G2.hash("round", label))
