"""Where the protocol's bytes sit in a Flower message."""

from flwr.app import Array, ArrayRecord, Message, RecordDict

from vfefl.protocol.messages import printable

PAYLOAD = "vfefl"
HEADER = "vfefl-header"
"""A ConfigRecord beside a request, for what concerns the mod and not the protocol."""
MODEL_RECORD = "model-record"
"""The header's entry that names the record with the global model."""
RUN_CONFIG = "run-config"
"""In the header of a node's greeting, the hash of its run config, which a strategy cannot see."""

_BYTES = "bytes"


def pack(data: bytes) -> ArrayRecord:
    # An Array, unlike a ConfigRecord, travels in chunks, so it can be of any size.
    return ArrayRecord({_BYTES: Array("uint8", (len(data),), "vfefl", data)})


def unpack(content: RecordDict) -> bytes | None:
    array = content.array_records.get(PAYLOAD, ArrayRecord()).get(_BYTES)
    return None if array is None else array.data


def error_text(reply: Message) -> str:
    """A peer's error as one short line that cannot forge log lines or steer a terminal."""
    return printable(reply.error.reason or f"error {reply.error.code}")
