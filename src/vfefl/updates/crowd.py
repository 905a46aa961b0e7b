"""The weights that hide every update in a sum. The server caps to them, and holders insist."""

from collections.abc import Sequence


def is_balanced(weights: Sequence[int], crowd: int) -> bool:
    """No client has more than 1/crowd of the total."""
    return sum(weights) >= crowd * max(weights)


def is_dense(weights: Sequence[int], crowd: int) -> bool:
    """Independent updates add in squares, so many tiny weights balance a large one and hide little.

    Balanced weights always pass if none of the positive ones is under a tenth of the largest.
    """
    top = max(weights)
    return 10 * (sum(weight * weight for weight in weights) - top * top) >= (crowd - 1) * top * top


def capped(weights: Sequence[int], crowd: int) -> list[int]:
    """Clipped to the largest cap that meets both. At least `crowd` weights must be positive."""
    clipped = list(weights)
    while not (is_balanced(clipped, crowd) and is_dense(clipped, crowd)):
        cap = max(clipped) - 1
        clipped = [min(weight, cap) for weight in clipped]
    return clipped
