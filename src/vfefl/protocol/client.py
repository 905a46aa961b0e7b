"""The client: one signed reply for each of the server's requests."""

import hashlib
from collections.abc import Callable

import msgspec
import numpy as np

from vfefl import ccdvfe
from vfefl.algebra.curve import FIELD
from vfefl.errors import InputError, check_type, require
from vfefl.parallel import resolve_workers, using_threads
from vfefl.proofs.transcript import decode_all
from vfefl.protocol import messages
from vfefl.protocol.federation import Federation
from vfefl.protocol.identity import Identity
from vfefl.protocol.joining import Joining
from vfefl.protocol.keyring import EpochKeys, Keyring
from vfefl.protocol.messages import CiphertextRequest, Greeting, KeyShareRequest, Topic
from vfefl.protocol.store import Place, Record
from vfefl.updates.crowd import is_balanced, is_dense
from vfefl.updates.encoding import MAX_PARAMETERS, MAX_WEIGHT, Encoding, Yardstick
from vfefl.updates.tensors import Tensors, UnusableTensors, as_arrays, direction_of, model_digest


def _yardstick(request: CiphertextRequest) -> Yardstick:
    require(request.cipher in MAX_PARAMETERS, "the request names an unknown cipher")
    parameters = request.layout.parameters
    require(
        1 <= parameters <= MAX_PARAMETERS[request.cipher],
        "the model is empty, or too large for the cipher",
    )
    encoding = Encoding(parameters, request.cipher)
    require(len(request.baseline) == 4 * encoding.size, "the baseline does not fit the layout")
    baseline = np.frombuffer(request.baseline, dtype="<i4").reshape(encoding.rows, -1)
    squared_norm = np.einsum("ij,ij", baseline, baseline, dtype=np.float64)
    require(0 < squared_norm <= 4 * encoding.baseline_norm**2, "the baseline is zero or too long")
    return Yardstick(encoding, np.require(baseline, requirements="A"))


def _unused_keys(keyring: Keyring, request: CiphertextRequest) -> EpochKeys:
    keys = keyring.use(request.epoch)
    require(
        request.round > keys.last_encrypted,
        f"round {request.round} is not after round {keys.last_encrypted}, the last one encrypted",
    )
    return keys


class Client:
    """One member of a federation.

    `store` is the folder for its secrets and round counters, or None to keep them in memory.
    Restoring that folder from a backup voids the privacy of updates: enrol again instead.
    """

    def __init__(
        self,
        federation: Federation,
        identity: Identity,
        store: Place = None,
        *,
        workers: int | None = None,
    ) -> None:
        check_type("federation", federation, Federation, "a Federation")
        member = check_type("identity", identity, Identity, "an Identity").member
        if federation.by_id.get(identity.id) != member:
            raise InputError(f"the federation file does not list {identity.id!r} with this key")
        self.federation = federation
        self._identity, self._workers = identity, resolve_workers(workers)
        owner = hashlib.sha256(federation.digest + bytes.fromhex(member.key)).digest()
        self._record = Record(store, "client", owner, Keyring)
        self._joining = Joining(federation, identity, self._record)

    def respond(
        self,
        request: bytes,
        *,
        update: Tensors | Callable[[], Tensors] | None = None,
        model: Tensors | None = None,
        address: str = "",
    ) -> bytes:
        """The reply to send. Raises InvalidMessage for a request that must not be answered.

        At the ciphertext stage, `update` is the difference from the global `model`, or a function
        that computes it once the request has passed its checks. At the hello stage, `address` is
        this client's own address on the transport.
        """
        request = messages.as_bytes("request", request)
        fields, topic = messages.decode_request(request), Topic(request)
        if isinstance(fields, messages.HelloRequest):
            return self._greet(fields, topic, address)
        require(
            fields.federation == self.federation.digest, "the server has another federation file"
        )
        with using_threads(self._workers):
            if isinstance(fields, messages.AnnounceRequest):
                return self._joining.announce(fields, topic)
            if isinstance(fields, messages.DealRequest):
                return self._joining.deal(fields, topic)
            if isinstance(fields, messages.AcceptRequest):
                return self._joining.accept(fields, topic)
            if isinstance(fields, KeyShareRequest):
                return self._share(fields, topic)
        try:
            return self._encrypt(fields, topic, update, model)
        except UnusableTensors as error:
            return topic.refusal(self._identity, str(error))

    def decline(self, request: bytes, reason: str) -> bytes:
        """A signed refusal, which the server reports. `reason` must hold no secret."""
        check_type("reason", reason, str, "a string")
        return Topic(messages.as_bytes("request", request)).refusal(self._identity, reason)

    def _greet(self, request: messages.HelloRequest, topic: Topic, address: str) -> bytes:
        # Even a server with another file gets an answer, so that it can name the mismatch.
        known = self._record.read().epochs if request.federation == self.federation.digest else []
        epochs = tuple(keys.epoch for keys in known)
        greeting = Greeting(self._identity.id, str(address), self.federation.digest, epochs)
        return topic.reply(self._identity, msgspec.msgpack.encode(greeting))

    def _encrypt(
        self, request: CiphertextRequest, topic: Topic, update: Tensors, model: Tensors | None
    ) -> bytes:
        if update is None:
            raise InputError("a ciphertext request needs an update; to sit out, call decline")
        yardstick = _yardstick(request)
        _unused_keys(self._record.read(), request)
        require(
            model_digest(model) == request.model, "the server's global model is not this client's"
        )
        arrays = as_arrays(update() if callable(update) else update)
        encoded = yardstick.encoding.encode_update(direction_of(arrays, request.layout).unit)
        with self._record.change() as keyring:
            keys = _unused_keys(keyring, request)
            keys.last_encrypted = request.round
        parameters = ccdvfe.setup(request.epoch, request.round, topic.digest)
        with using_threads(self._workers):
            body = ccdvfe.encrypt(
                parameters, yardstick, self._identity.id, FIELD.decode(keys.secret), encoded
            )
        return topic.reply(self._identity, body)

    def _share(self, request: KeyShareRequest, topic: Topic) -> bytes:
        weights, me = request.weights, self._identity.id
        with self._record.change() as keyring:
            keys = keyring.use(request.epoch)
            require(keys.dealt, "this member holds no shares in the request's epoch")
            dealt = decode_all(FIELD, keys.dealt)
            require(len(weights) == len(dealt), "the weights are not one per dealing")
            require(max(weights) <= MAX_WEIGHT, f"a weight is above {MAX_WEIGHT}")
            require(max(weights) > 0, "every weight is zero")
            require(
                is_balanced(weights, self.federation.crowd),
                "the weights are too lopsided to hide an update in the crowd",
            )
            require(
                is_dense(weights, self.federation.crowd),
                "the other weights are too thin to hide the largest one's update",
            )
            require(
                request.round > keys.last_answered or topic.digest == keys.answered_request,
                f"this holder has answered another request for round {keys.last_answered}",
            )
            keys.last_answered, keys.answered_request = request.round, topic.digest
        parameters = ccdvfe.setup(request.epoch, request.round, request.task)
        number = self.federation.holder_number(me)
        body = ccdvfe.dkeygen_share(parameters, weights, me, number, dealt)
        return topic.reply(self._identity, body)
