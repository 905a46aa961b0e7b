"""Metrics that nodes report. Nothing proves them, so none may be able to stop a run."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from logging import WARNING

import numpy as np
from flwr.app import Message, MetricRecord, RecordDict
from flwr.common.logger import log

_MAX_BYTES = 1 << 16
"""For one reply. Metrics stay in every later checkpoint, where a node could fill the disk."""


def reported(replies: Iterable[Message]) -> list[RecordDict]:
    """The metric records of the replies that have any."""
    contents = []
    for reply in filter(Message.has_content, replies):
        records = reply.content.metric_records
        if sum(record.count_bytes() for record in records.values()) > _MAX_BYTES:
            log(WARNING, "Ignored node %d's metrics: over 64 KiB", reply.metadata.src_node_id)
        elif records:
            contents.append(RecordDict(dict(records)))
    return contents


def average(contents: list[RecordDict], weighted_by_key: str) -> MetricRecord:
    """Each metric's weighted mean, over the nodes that sent finite values of its usual length.

    A node that keeps its weight private, or sends an unusable one, counts as the median node.
    """
    nodes = [
        {
            name: value
            for record in content.metric_records.values()
            for name, value in record.items()
        }
        for content in contents
    ]
    weights = [_usable_weight(node.pop(weighted_by_key, None)) for node in nodes]
    usual_weight = float(np.median([weight for weight in weights if weight] or [1.0]))
    columns = defaultdict(list)
    for node, weight in zip(nodes, weights, strict=True):
        for name, value in node.items():
            if np.isfinite(array := np.asarray(value, dtype=np.float64)).all():
                columns[name].append((weight or usual_weight, array))
    means = MetricRecord()
    for name, column in columns.items():
        [(shape, _)] = Counter(value.shape for _, value in column).most_common(1)
        kept = [(weight, value) for weight, value in column if value.shape == shape]
        total = sum(weight for weight, _ in kept)
        mean = np.asarray(sum(weight / total * value for weight, value in kept))
        if np.isfinite(mean).all():
            means[name] = mean.tolist()
    return means


def _usable_weight(value: object) -> float | None:
    if isinstance(value, int | float) and 0 < value < 2**64:
        return float(value)
    return None
