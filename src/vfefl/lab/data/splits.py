"""Deal the training set to the server and the clients. No example is held twice."""

import numpy as np
from numpy.typing import NDArray

from vfefl.errors import InputError
from vfefl.lab.settings import Settings

Indices = NDArray[np.int64]
_SMALLEST_SHARE = 2


def deal(
    labels: Indices, settings: Settings, rng: np.random.Generator
) -> tuple[Indices, list[Indices]]:
    """The indices of the root set, and of each client's share."""
    reserved = settings.root_size + _SMALLEST_SHARE * settings.clients
    if len(labels) < reserved:
        raise InputError(
            f"a root_size of {settings.root_size:,} and {settings.clients:,} clients need "
            f"{reserved:,} training examples or more, and there are {len(labels):,}"
        )
    order = rng.permutation(len(labels))
    root = order[: settings.root_size]
    if settings.dirichlet is None:
        return root, np.array_split(order[settings.root_size :], settings.clients)
    # A few examples are dealt evenly first, or a strong skew would leave some clients none.
    shares = [[part] for part in np.split(order[settings.root_size : reserved], settings.clients)]
    rest = order[reserved:]
    for label in np.unique(labels[rest]):
        members = rest[labels[rest] == label]
        proportions = rng.dirichlet(np.full(settings.clients, settings.dirichlet))
        cuts = np.rint(np.cumsum(proportions)[:-1] * len(members)).astype(int)
        for share, part in zip(shares, np.split(members, cuts), strict=True):
            share.append(part)
    return root, [np.concatenate(share) for share in shares]
