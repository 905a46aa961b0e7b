"""Fiat-Shamir and the sigma protocol, for the prover."""

import hashlib
import secrets
from collections import namedtuple

from reference.groups import P, little, numbers_of

Equation = namedtuple("Equation", "group image positions bases")


class Transcript:
    def __init__(self, proof, context, sender):
        self.hashed, self.sent = b"", b""
        self.absorb("protocol", b"vfefl 1")
        self.absorb("proof", proof.encode())
        self.absorb("context", context)
        self.absorb("sender", sender.encode())

    def absorb(self, name, data):
        self.hashed += len(name).to_bytes(8) + name.encode() + len(data).to_bytes(8) + data

    def send(self, name, data):
        self.absorb(name, data)
        self.sent += data

    def send_all(self, name, group, elements):
        self.send(name, b"".join(map(group.encode, elements)))

    def draw(self, name, size):
        self.absorb(f"challenge {name}", size.to_bytes(8))
        return hashlib.shake_256(hashlib.sha256(self.hashed).digest()).digest(size)

    def numbers(self, name, count, size=16):
        return numbers_of(self.draw(name, count * size), size)

    def sigma(self, equations, scalars, exponents=(), nonce_offset=0):
        """Follow the protocol whether or not the witness satisfies the equations."""
        self.absorb("witness size", little([len(scalars), len(exponents)], 4))
        for group, image, positions, bases in equations:
            self.absorb("positions", little(positions, 4))
            self.absorb("bases", b"".join(map(group.encode, bases)))
            self.absorb("image", group.encode(image))
        nonces = [secrets.randbelow(P) for _ in scalars]
        nonces += [secrets.randbits(1232) + nonce_offset for _ in exponents]
        for group, _, positions, bases in equations:
            commitment = group.combine(bases, [nonces[position] for position in positions])
            self.send_all("commitment", group, [commitment])
        (challenge,) = self.numbers("sigma", 1)
        self.challenge = challenge
        responses = [n + challenge * w for n, w in zip(nonces, [*scalars, *exponents], strict=True)]
        self.send("scalars", little([z % P for z in responses[: len(scalars)]], 32))
        self.send("exponents", little(responses[len(scalars) :], 155))
