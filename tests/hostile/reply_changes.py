"""Ways to change a member's reply, in transit or with a new signature by that member."""

import random
from dataclasses import dataclass
from functools import cache, partial
from itertools import count

from vfefl import Identity, InvalidMessage
from vfefl.algebra.classgroup import CLASS_GROUP, IDENTITY, SECOND_PRIME, invert
from vfefl.algebra.curve import FIELD, G1, G2, ORDER
from vfefl.protocol.identity import SIGNATURE_SIZE
from vfefl.protocol.messages import HEADER_SIZE, Topic

ED25519_ORDER = 2**252 + 27742317777372353535851937790883648493


def body_of(reply):
    return reply[HEADER_SIZE:-SIGNATURE_SIZE]


def flipped(data, rng):
    bit = rng.randrange(8 * len(data))
    return (int.from_bytes(data) ^ 1 << bit).to_bytes(len(data))


def plus(number, data):
    total = int.from_bytes(data, "little") + number
    return (total % 256 ** len(data)).to_bytes(len(data), "little")


@cache
def point_off_the_subgroup(curve):
    for x in count(1):
        try:
            point = curve.decode_on_curve(b"\x80" + x.to_bytes(curve.size - 1))
        except InvalidMessage:
            continue
        if not point.is_in_subgroup():
            return point
    return None


def _curve_changes(curve):
    def moved_by(point):
        return lambda old: curve.encode(curve.decode_on_curve(old) + point)

    return {
        "identity": lambda old: curve.encode(curve.identity),
        "non-canonical identity": lambda old: b"\xc0" + bytes(curve.size - 2) + b"\x01",
        "uncompressed flag": lambda old: bytes([old[0] & 0x7F]) + old[1:],
        "negated": lambda old: curve.encode(-curve.decode_on_curve(old)),
        "another point": moved_by(curve.generator),
        "off the subgroup": moved_by(point_off_the_subgroup(curve)),
    }


def _unreduced(old):
    a, b, _ = CLASS_GROUP.decode(old)
    return CLASS_GROUP.encode((a, b + 2 * a if b < 0 else b - 2 * a))


def _element_changes(group):
    if group in (G1, G2):
        return _curve_changes(group)
    if group is CLASS_GROUP:
        return {
            "identity": lambda old: CLASS_GROUP.encode(IDENTITY),
            "inverted": lambda old: CLASS_GROUP.encode(invert(CLASS_GROUP.decode(old))),
            "not reduced": _unreduced,
            "of order two": lambda old: CLASS_GROUP.encode((ORDER**3, ORDER**3)),
            "of another discriminant": lambda old: CLASS_GROUP.encode((SECOND_PRIME >> 900, 1)),
        }
    if group is FIELD:
        return {"plus p": partial(plus, ORDER), "plus one": partial(plus, 1)}
    return {"plus p": partial(plus, ORDER), "minus one": partial(plus, -1)}


@dataclass(frozen=True)
class Scene:
    """An honest reply, and the other honest messages that a change may draw on."""

    request: bytes
    reply: bytes
    sender: Identity
    foreign: bytes
    """Another member's reply to this request."""
    earlier: bytes
    """This member's reply to an earlier request of this stage."""
    rng: random.Random

    def carrying(self, body, signed):
        if signed:
            return Topic(self.request).reply(self.sender, body)
        return self.reply[:HEADER_SIZE] + body + self.reply[-SIGNATURE_SIZE:]


def _in_field(field, edit, signed, scene):
    body, place = bytearray(body_of(scene.reply)), field.element(scene.rng)
    body[place] = edit(bytes(body[place]), place, scene)
    return scene.carrying(bytes(body), signed)


def _swapped(first, second, signed, scene):
    body = bytearray(body_of(scene.reply))
    a, b = first.element(scene.rng), second.element(scene.rng)
    body[a], body[b] = body[b], body[a]
    return scene.carrying(bytes(body), signed)


def _field_changes(fields, signed):
    for index, field in enumerate(fields):
        edits = {
            "flipped": lambda old, place, scene: flipped(old, scene.rng),
            "zero": lambda old, *_: bytes(len(old)),
            "out of range": lambda old, *_: b"\xff" * len(old),
            "truncated": lambda old, *_: old[:-1],
            "extended": lambda old, *_: old + b"\0",
            "another member's": lambda old, place, scene: body_of(scene.foreign)[place],
            "replayed": lambda old, place, scene: body_of(scene.earlier)[place],
        }
        for name, edit in _element_changes(field.group).items():
            edits[name] = lambda old, *_, edit=edit: edit(old)
        for name, edit in edits.items() if signed else list(edits.items())[:2]:
            yield f"{field.name} at {field.start} {name}", partial(_in_field, field, edit, signed)
        alike = [other for other in fields[index + 1 :] if other.group is field.group]
        if field.group and alike:
            name = f"{field.name} at {field.start} swapped with {alike[0].name}"
            yield name, partial(_swapped, field, alike[0], signed)


def _with_header_byte(place, value, scene):
    return scene.reply[:place] + bytes([value]) + scene.reply[place + 1 :]


def reply_changes(fields):
    """By name, functions from a Scene to a changed reply."""
    changes = {
        "empty": lambda s: b"",
        "only its header": lambda s: s.reply[:HEADER_SIZE],
        "truncated": lambda s: s.reply[:-1],
        "extended": lambda s: s.reply + b"\0",
        "doubled": lambda s: s.reply * 2,
        "the request sent back": lambda s: s.request,
        "another member's": lambda s: s.foreign,
        "replayed": lambda s: s.earlier,
        "signature flipped": lambda s: s.reply[:-64] + flipped(s.reply[-64:], s.rng),
        "signature non-canonical": lambda s: s.reply[:-32] + plus(ED25519_ORDER, s.reply[-32:]),
        "signed by a stranger": lambda s: Topic(s.request).reply(
            Identity.generate(s.sender.id), body_of(s.reply)
        ),
        "signed, extended": lambda s: s.carrying(body_of(s.reply) + b"\0", True),
        "signed, empty": lambda s: s.carrying(b"", True),
        "signed, another member's": lambda s: s.carrying(body_of(s.foreign), True),
        "signed, replayed": lambda s: s.carrying(body_of(s.earlier), True),
    }
    for place, values in {0: [0], 5: [0, 2], 6: [0, 4, 5, 6], 7: [0, 2, 3]}.items():
        for value in values:
            changes[f"header byte {place} is {value}"] = partial(_with_header_byte, place, value)
    for signed, prefix in {False: "in transit", True: "signed"}.items():
        changes |= {f"{prefix}, {name}": change for name, change in _field_changes(fields, signed)}
    return changes
