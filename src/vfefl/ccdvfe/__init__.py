"""The CC-DVFE scheme, with the paper's eight algorithms under their own names."""

from vfefl.ccdvfe.ciphertext import encrypt, verify_ct
from vfefl.ccdvfe.decryption import decrypt
from vfefl.ccdvfe.enrolment import keygen
from vfefl.ccdvfe.keyshare import dkey_comb, dkeygen_share, verify_dk
from vfefl.ccdvfe.parameters import setup

__all__ = [
    "decrypt",
    "dkey_comb",
    "dkeygen_share",
    "encrypt",
    "keygen",
    "setup",
    "verify_ct",
    "verify_dk",
]
