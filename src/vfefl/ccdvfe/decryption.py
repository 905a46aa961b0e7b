"""Decrypt: the exact weighted sum of the clients' integer vectors."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from py_arkworks_bls12381 import G2Point

from vfefl.ccdvfe import lattice, pairing
from vfefl.ccdvfe.ciphertext import Ciphertext
from vfefl.ccdvfe.statement import Shape
from vfefl.updates.encoding import Encoding


def decrypt(
    encoding: Encoding, ciphertexts: Sequence[Ciphertext], weights: Sequence[int], key: G2Point
) -> NDArray[np.int64]:
    """Raises RoundSkipped unless `key` is the one for these ciphertexts and weights."""
    shape = Shape(encoding)
    # Lattice keys are independent, so they add in squares. Updates tend to agree.
    spread = math.hypot(*weights) if encoding.lattice else sum(weights)
    paired = pairing.decrypt(
        [ciphertext.points for ciphertext in ciphertexts],
        weights,
        key,
        typical=int(spread * math.sqrt(shape.paired_bound / shape.paired_size) / 2),
        bound=sum(weights) * (math.isqrt(shape.paired_bound) + 1),
    )
    if not encoding.lattice:
        return paired.reshape(encoding.rows, encoding.length)
    return lattice.decrypt([ciphertext.blocks for ciphertext in ciphertexts], weights, paired)
