"""The round without cryptography, for sweeps. The server sees every update."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from vfefl.protocol.federation import Federation
from vfefl.updates.rules import Rule
from vfefl.updates.tally import NO_REPLY, Baseline, RoundResult, check_quorum
from vfefl.updates.tensors import Tensors, UnusableTensors, as_arrays, direction_of

_STAND_IN = b"vfefl plaintext stand-in for "


def plaintext_round(
    result: RoundResult[str],
    federation: Federation,
    rule: Rule,
    baseline: Baseline,
    updates: Mapping[str, Tensors | None],
    online: Collection[str],
    deliver: Callable[[str, str, bytes], bytes | None],
) -> None:
    """Fill `result`. Stand-ins pass through `deliver`, so dropouts and forgeries count here too."""

    def arrives(stage: str, member: str) -> bool:
        message = _STAND_IN + f"{stage} {result.round} {member}".encode()
        delivered = deliver(stage, member, message)
        if delivered is not None and delivered != message:
            result.excluded.setdefault(member, f"invalid {stage} message (simulated)")
        return delivered == message

    encoded = {}
    for member, update in updates.items():
        if update is None or not arrives("ciphertext", member):
            result.excluded.setdefault(member, NO_REPLY)
            continue
        try:
            unit = direction_of(as_arrays(update), baseline.layout).unit
        except UnusableTensors as error:
            result.excluded[member] = f"abstained: {error}"
        else:
            encoded[member] = baseline.encoding.encode_update(unit)
    scores = {member: baseline.yardstick.score(rows) for member, rows in encoded.items()}
    result.weigh(rule, scores, federation.crowd)
    holders = [holder for holder in federation.holders if holder in online]
    check_quorum(sum(arrives("key-share", holder) for holder in holders), federation.quorum)
    total = np.zeros_like(baseline.yardstick.baseline, dtype=np.int64)
    for member, weight in result.weights.items():
        total += weight * encoded[member]
    result.update = baseline.rescale(total, list(result.weights.values()))
