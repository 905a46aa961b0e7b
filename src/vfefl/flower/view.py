"""Everything from the server that a train function can see, as the protocol's `model`.

Only nodes with the same view are summed. Otherwise a server could give all but one node another
learning rate, so that it knows their updates, and read the last one's from the sum.
"""

import hashlib
import json
from collections.abc import Mapping

import numpy as np
from flwr.app import ArrayRecord, MessageType, RecordDict

from vfefl.updates.tensors import Arrays


def digest_of_values(values: object) -> bytes:
    text = json.dumps(values, sort_keys=True, default=lambda data: {"bytes": data.hex()})
    return hashlib.sha256(text.encode()).digest()


def _described(record: Mapping[str, object]) -> object:
    if not isinstance(record, ArrayRecord):
        return type(record).__name__, dict(record)
    # In order, because an app may load tensors by position.
    return [
        (name, array.dtype, array.shape, array.stype, hashlib.sha256(array.data).digest())
        for name, array in record.items()
    ]


def view_of(
    content: RecordDict,
    model_key: str,
    run_config_digest: bytes,
    message_type: str = MessageType.TRAIN,
    group: str = "",
) -> Arrays:
    records = {key: _described(record) for key, record in content.items()}
    digest = digest_of_values([records, model_key, run_config_digest, message_type, group])
    return {"view": np.frombuffer(digest, dtype=np.uint8)}
