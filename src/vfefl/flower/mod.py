"""The ClientApp's side: everything that leaves the node passes through here."""

from collections.abc import Callable
from logging import ERROR, WARNING
from pathlib import Path

from flwr.app import ConfigRecord, Context, Error, Message, MessageType, MetricRecord, RecordDict
from flwr.common.constant import ErrorCode
from flwr.common.logger import log

from vfefl.errors import InputError, InvalidMessage, StorageError
from vfefl.flower import throwaway
from vfefl.flower.models import arrays_of, difference
from vfefl.flower.records import HEADER, MODEL_RECORD, PAYLOAD, RUN_CONFIG, error_text, pack, unpack
from vfefl.flower.view import digest_of_values, view_of
from vfefl.protocol.client import Client
from vfefl.protocol.federation import Federation
from vfefl.protocol.identity import Identity
from vfefl.protocol.messages import CiphertextRequest, HelloRequest, decode_request
from vfefl.updates.tensors import STATISTICS, Arrays, Layout

FEDERATION_KEY = "vfefl-federation"
KEYS_KEY = "vfefl-keys"
METRICS_KEY = "vfefl-metrics"
STATISTICS_KEY = "vfefl-statistics"

App = Callable[[Message, Context], Message]


class _Refusal(Exception):
    """Its text is written here and holds nothing private, so the server may read it."""


class _AppFailed(_Refusal):
    """The app's own function gave no usable reply."""


def vfefl_mod(message: Message, context: Context, call_next: App) -> Message:
    """Encrypt what the app's train function returns, and keep everything else on the node.

    The node config names the federation file (`vfefl-federation`), the key folder (`vfefl-keys`)
    and, separated by commas, the training metrics that may be sent in the clear (`vfefl-metrics`).
    Other functions, such as evaluate, may reply with metrics only. Errors stay in the node's log.

    This protects nothing on a node that runs whatever app the server sends: start the node with
    `vfefl supernode --app`.
    """
    try:
        if message.metadata.message_type.partition(".")[0] == MessageType.TRAIN:
            content = _answer(message, context, call_next)
        else:
            content = RecordDict(dict(_call(call_next, message, context).metric_records))
        return Message(content, reply_to=message)
    except (_Refusal, InvalidMessage) as refusal:
        log(WARNING, "vfefl: %r", str(refusal), exc_info=refusal.__cause__)
        error = Error(ErrorCode.MOD_FAILED_PRECONDITION, str(refusal))
    except Exception:
        log(ERROR, "vfefl: the request failed", exc_info=True)
        error = Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, "it failed; see the node's own log")
    return Message(error, reply_to=message)


def _call(app: App, message: Message, context: Context) -> RecordDict:
    try:
        reply = app(message, context)
        if reply.has_error():
            raise RuntimeError(f"the app replied with an error: {error_text(reply)}")
        return reply.content
    except Exception as error:
        raise _AppFailed("its app failed; see the node's own log") from error


def _answer(message: Message, context: Context, train: App) -> RecordDict:
    request = unpack(message.content)
    if request is None:
        raise _Refusal("this node trains only for VerifiedStrategy, and sends no plain update")
    federation_file = _header(message).get(throwaway.THROWAWAY)
    if not isinstance(federation_file, bytes):
        return _respond(_configured_client(context), request, message, context, train)
    if not throwaway.in_simulation() or FEDERATION_KEY in context.node_config:
        raise _Refusal("throwaway identities work only in Flower's simulation")
    if not federation_file:
        return RecordDict({PAYLOAD: pack(throwaway.introduction(context))})
    with throwaway.simulated_client(federation_file, context) as client:
        return _respond(client, request, message, context, train)


def _header(message: Message) -> ConfigRecord:
    return message.content.config_records.get(HEADER, ConfigRecord())


def _configured_client(context: Context) -> Client:
    federation_file, keys = (_configured_path(context, key) for key in (FEDERATION_KEY, KEYS_KEY))
    try:
        federation = Federation.load(federation_file)
    except StorageError as error:
        raise _Refusal("it cannot read its federation file; see the node's own log") from error
    try:
        identity = Identity.load(keys)
    except StorageError as error:
        raise _Refusal("it cannot read its key; see the node's own log") from error
    try:
        return Client(federation, identity, keys)
    except InputError as error:  # it names only the id that the file does not list
        raise _Refusal(str(error)) from None


def _configured_path(context: Context, key: str) -> Path:
    value = context.node_config.get(key)
    if not value or not isinstance(value, str):
        raise _Refusal(f"its node config must set {key} to a path")
    return Path(value).expanduser()


def _respond(
    client: Client, request: bytes, message: Message, context: Context, train: App
) -> RecordDict:
    fields, run_config = decode_request(request), digest_of_values(context.run_config)
    content = RecordDict()
    if isinstance(fields, HelloRequest):
        content[HEADER] = ConfigRecord({RUN_CONFIG: run_config})
    if not isinstance(fields, CiphertextRequest):
        content[PAYLOAD] = pack(client.respond(request, address=str(context.node_id)))
        return content
    model_key = str(_header(message).get(MODEL_RECORD))
    if model_key not in message.content.array_records:
        raise _Refusal("the request holds no model")
    model = arrays_of(message.content.array_records[model_key])
    message.content = RecordDict(
        {key: record for key, record in message.content.items() if key not in (PAYLOAD, HEADER)}
    )
    _refuse_statistics(fields.layout, model, context)
    metadata = message.metadata
    view = view_of(message.content, model_key, run_config, metadata.message_type, metadata.group_id)

    def update() -> Arrays:
        trained = _call(train, message, context)
        if metrics := _allowed_metrics(trained, context):
            content["metrics"] = metrics
        return difference(_trained_model(trained, model_key), model)

    try:
        content[PAYLOAD] = pack(client.respond(request, update=update, model=view))
    except _AppFailed as failure:
        log(ERROR, "vfefl: %s", failure, exc_info=failure.__cause__)
        content[PAYLOAD] = pack(client.decline(request, str(failure)))
    return content


def _refuse_statistics(layout: Layout, model: Arrays, context: Context) -> None:
    if context.node_config.get(STATISTICS_KEY) is True:
        return
    for name in layout.shapes:
        if name.endswith(STATISTICS) or (name in model and model[name].dtype.kind in "biu"):
            raise _Refusal(
                f"the server asks for the statistic {name!r}, and the node config does not set "
                f"{STATISTICS_KEY}=true; add it to the strategy's server_owned"
            )


def _trained_model(trained: RecordDict, model_key: str) -> Arrays:
    records = trained.array_records
    if len(records) != 1 and model_key not in records:
        raise _AppFailed(f"its train function returned {len(records)} models, not one")
    return arrays_of(records[model_key if model_key in records else next(iter(records))])


def _allowed_metrics(trained: RecordDict, context: Context) -> MetricRecord:
    allowed = {name.strip() for name in str(context.node_config.get(METRICS_KEY, "")).split(",")}
    return MetricRecord(
        {
            name: value
            for record in trained.metric_records.values()
            for name, value in record.items()
            if name and name in allowed
        }
    )
