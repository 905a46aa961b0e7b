"""Identities that last for one run of Flower's simulation, whose nodes cannot be configured."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from flwr.app import ConfigRecord, Context

from vfefl.errors import InputError
from vfefl.flower.transport import Link
from vfefl.protocol.client import Client
from vfefl.protocol.federation import MAX_HOLDERS, Federation
from vfefl.protocol.identity import Identity, Member
from vfefl.protocol.store import MemoryStore

THROWAWAY = "throwaway-federation"
"""The header's entry with the federation file, or with nothing to ask for a node's public key."""

_STATE = "vfefl-throwaway"


def in_simulation() -> bool:
    """Whether this process is one of Ray's actors. No message or run config can make it so."""
    ray = sys.modules.get("ray")
    return bool(ray and ray.is_initialized() and ray.get_runtime_context().get_actor_id())


def introduction(context: Context) -> bytes:
    return msgspec.json.encode(_identity(context).member)


@contextmanager
def simulated_client(federation_file: bytes, context: Context) -> Iterator[Client]:
    """A client whose secrets live in the node's context, which Flower keeps between messages."""
    identity = _identity(context)
    state = context.state.config_records[_STATE]
    store = MemoryStore(msgspec.convert(state["store"], bytes))
    try:
        yield Client(msgspec.json.decode(federation_file, type=Federation), identity, store)
    finally:
        state["store"] = store.data or b""


def _identity(context: Context) -> Identity:
    member_id = f"node-{context.node_config['partition-id']}"
    if _STATE not in context.state:
        secret = Identity.generate(member_id).secret
        context.state[_STATE] = ConfigRecord({"secret": secret, "store": b""})
    return Identity(member_id, msgspec.convert(context.state[_STATE]["secret"], bytes))


def gather_federation(link: Link, sample_size: Callable[[int], int]) -> Federation:
    """Ask every simulated node for a new public key, and make a federation of them all.

    From then on, the link's messages carry that federation.
    """
    members: dict[int, Member] = {}
    link.header[THROWAWAY] = b""
    deadline = time.monotonic() + link.timeout
    while not list(link.grid.get_node_ids()) and time.monotonic() < deadline:
        time.sleep(0.1)  # the simulation registers its nodes after the ServerApp has started
    while new := set(link.grid.get_node_ids()) - members.keys():
        keys, failures = link.exchange(dict.fromkeys(new, b""))
        if failures:
            raise InputError(f"a node gave no throwaway identity: {min(failures.values())}")
        members |= {node: msgspec.json.decode(key, type=Member) for node, key in keys.items()}
    listed = sorted(members.values(), key=lambda member: (len(member.id), member.id))
    federation = Federation.create(
        "throwaway",
        listed,
        holders=[member.id for member in listed[:MAX_HOLDERS]],
        clients_per_round=min(len(listed), sample_size(len(listed))),
    )
    link.header[THROWAWAY] = msgspec.json.encode(federation)
    return federation
