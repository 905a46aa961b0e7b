"""Curve equations, checked for many senders at once so that shared bases are multiplied once."""

import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vfefl.algebra.curve import Curve
from vfefl.errors import InvalidMessage


@dataclass(frozen=True)
class Claim:
    """The sum of `multiplier * point` is the identity. Every point is in the subgroup."""

    reason: str
    curve: Curve[Any]
    points: Sequence[Any]
    multipliers: Sequence[int]


def _vanishes(curve: Curve[Any], claims: Sequence[Claim]) -> bool:
    """A secret random combination, which a false claim survives with probability 2^-128."""
    points: dict[int, Any] = {}
    totals: dict[int, int] = defaultdict(int)
    for claim in claims:
        weight = secrets.randbits(128)
        for point, multiplier in zip(claim.points, claim.multipliers, strict=True):
            points[id(point)] = point
            totals[id(point)] += weight * multiplier
    return bool(curve.combine(list(points.values()), list(totals.values())) == curve.identity)


def _hold(claims: Sequence[Claim]) -> bool:
    return all(
        _vanishes(curve, [claim for claim in claims if claim.curve is curve])
        for curve in {claim.curve for claim in claims}
    )


def culprits[Sender](claims: Mapping[Sender, Sequence[Claim]]) -> dict[Sender, str]:
    """The senders with a false claim, each with the first one's reason."""
    senders = list(claims)
    if _hold([claim for sender in senders for claim in claims[sender]]):
        return {}
    if len(senders) == 1:
        return {senders[0]: next(c.reason for c in claims[senders[0]] if not _hold([c]))}
    halves = senders[: len(senders) // 2], senders[len(senders) // 2 :]
    first, second = (culprits({sender: claims[sender] for sender in half}) for half in halves)
    return first | second


def settle(claims: Sequence[Claim]) -> None:
    """Raise InvalidMessage for the first false claim."""
    for reason in culprits({None: claims}).values():
        raise InvalidMessage(reason)
