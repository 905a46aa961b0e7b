"""Changing any statement field or earlier message changes the challenge."""

from contextlib import suppress
from dataclasses import replace

import pytest
from reference.groups import H, Q, little, numbers_of, times
from reference.rounds import Stage

from vfefl import InvalidMessage, ccdvfe
from vfefl.algebra.curve import FIELD, G1
from vfefl.proofs import sigma
from vfefl.proofs.sigma import Equation, Relation
from vfefl.proofs.transcript import Transcript, Verifier


def challenge(start=("proof", b"context", "sender"), absorbed=(("a", b"bc"),), name="c", size=16):
    transcript = Transcript(*start)
    for entry in absorbed:
        transcript.absorb(*entry)
    return transcript.challenge_bytes(name, size)[:16]


def test_every_part_and_boundary_of_a_transcript_counts():
    starts = [
        ("Proof", b"context", "sender"),
        ("proof", b"Context", "sender"),
        ("proof", b"context", "Sender"),
        ("proofc", b"ontext", "sender"),
        ("proof", b"contexts", "ender"),
    ]
    histories = [
        [],
        [("A", b"bc")],
        [("a", b"bC")],
        [("ab", b"c")],
        [("a", b"b"), ("", b"c")],
        [("", b"c"), ("a", b"b")],
        [("a", b"bc"), ("", b"")],
    ]
    found = [challenge(), challenge(name="d"), challenge(size=17)]
    found += [challenge(start=start) for start in starts]
    found += [challenge(absorbed=history) for history in histories]
    assert len(set(found)) == len(found)
    assert challenge() == found[0]


def test_a_challenge_drawn_twice_is_new():
    transcript = Transcript("proof", b"", "")
    assert transcript.challenges("c", 1) != transcript.challenges("c", 1)


class Watch:
    """What a verifier reads and draws, in order."""

    def __init__(self, verify, *arguments):
        self.parts, self.challenges = [], []
        receive, draw = Verifier.receive, Transcript.challenge_bytes

        def watch_receive(verifier, name, size):
            start = self.parts[-1][1].stop if self.parts else 0
            self.parts.append((name, slice(start, start + size), len(self.challenges)))
            return receive(verifier, name, size)

        def watch_draw(transcript, name, size):
            self.challenges.append(draw(transcript, name, size))
            return self.challenges[-1]

        with pytest.MonkeyPatch.context() as patch, suppress(InvalidMessage):
            patch.setattr(Verifier, "receive", watch_receive)
            patch.setattr(Transcript, "challenge_bytes", watch_draw)
            verify(*arguments)


def test_every_field_of_a_relation_changes_the_challenge():
    first = Equation("", FIELD, 7, [0, 1], [2, 3])
    second = Equation("", G1, G1.generator, [1], [G1.generator])
    relations = [
        Relation([first, second], 2),
        Relation([first, second], 3),
        Relation([first, second], 2, 1),
        Relation([replace(first, image=8), second], 2),
        Relation([replace(first, positions=[1, 0]), second], 2),
        Relation([replace(first, bases=[2, 4]), second], 2),
        Relation([first, replace(second, image=-G1.generator)], 2),
        Relation([first, replace(second, positions=[0])], 2),
        Relation([first, replace(second, bases=[-G1.generator])], 2),
    ]
    commitments = FIELD.encode(1) + G1.encode(G1.generator)
    found = {
        Watch(sigma.verify, Verifier("proof", b"", "", commitments), relation).challenges[0]
        for relation in relations
    }
    assert len(found) == len(relations)


def test_every_public_value_changes_a_ciphertexts_first_challenge():
    stage = Stage(20, "pairing")
    message, other = stage.by_package(5), bytes(32)

    def first(epoch=stage.epoch, number=1, task=stage.task, sender="0", secret=5):
        arguments = ccdvfe.setup(epoch, number, task), stage.yardstick, sender, times(H, secret)
        return Watch(ccdvfe.verify_ct, *arguments, message).challenges[0]

    changes = [{"epoch": other}, {"number": 2}, {"task": other}, {"sender": "1"}, {"secret": 6}]
    assert len({first(), *(first(**change) for change in changes)}) == 1 + len(changes)


def assert_part_binds(stage, message, watched, part, data):
    name, place, drawn = part
    changed = Watch(stage.verify, 5, message[: place.start] + data + message[place.stop :])
    assert changed.challenges[:drawn] == watched.challenges[:drawn], name
    later = zip(changed.challenges[drawn:], watched.challenges[drawn:], strict=True)
    assert all(new != old for new, old in later), name


def test_every_part_of_a_ciphertext_changes_all_later_challenges():
    stage = Stage(20, "pairing", clients=2)
    message, other = stage.by_package(5), stage.by_package(6, client=1)
    watched = Watch(stage.verify, 5, message)
    assert watched.parts[-1][1].stop == len(message)
    last = len(watched.challenges)
    assert [name for name, _, drawn in watched.parts if drawn == last] == ["scalars", "exponents"]
    for part in watched.parts[:-2]:
        assert_part_binds(stage, message, watched, part, other[part[1]])


def test_the_lattice_parts_change_the_next_challenge():
    stage = Stage(20, "lattice")
    message = stage.by_package(5)
    watched = Watch(stage.verify, 5, message)
    parts = {part[0]: part for part in watched.parts}
    for name, size in (("c", 6), ("mu", 48), ("zeta", 40)):
        _, place, drawn = parts[name]
        (number,) = numbers_of(message[place.stop - size : place.stop], size)
        # Each change is one that the verifier reads past.
        ending = little([{"c": number // 2, "mu": number ^ 0x20, "zeta": number + Q}[name]], size)
        changed = message[: place.stop - size] + ending + message[place.stop :]
        assert Watch(stage.verify, 5, changed).challenges[drawn] != watched.challenges[drawn], name
