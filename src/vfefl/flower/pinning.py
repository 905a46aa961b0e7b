"""A SuperNode that runs one app.

Flower runs whatever code the server sends, unless `--trusted-entities` is set; then it wants a
signature, which only Flower Hub attaches. So the node trusts a key of its own, and signs a
delivered app only if it is the reviewed one. Should a Flower release bypass the hook below,
nothing is signed and nothing runs.
"""

import base64
import hashlib
import json
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from logging import ERROR, INFO
from pathlib import Path
from typing import Any, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from flwr.cli.build import build_fab_from_disk
from flwr.cli.config_utils import get_fab_metadata
from flwr.common.logger import log
from flwr.supercore.constant import TaskType
from flwr.supercore.fab import Fab
from flwr.supercore.primitives.asymmetric_ed25519 import create_message_to_sign
from flwr.supercore.run import Run
from flwr.supernode.cli.flower_supernode import flower_supernode

from vfefl.errors import InputError

_SIGNER = "this-node"
_SIGNED_AT = 0


@dataclass(frozen=True)
class Pin:
    """The reviewed app, by the SHA-256 of its bundle."""

    app_id: str
    version: str
    digest: str

    @classmethod
    def of(cls, app: Path) -> Self:
        try:
            bundle = build_fab_from_disk(app) if app.is_dir() else app.read_bytes()
            return cls(*get_fab_metadata(bundle), hashlib.sha256(bundle).hexdigest())
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(f"{app} is not a Flower app: {error}") from error

    def allows(self, run: Run, fab: Fab) -> bool:
        # Flower picks the folder to import from by the run's names, and the program by its type.
        return (
            hashlib.sha256(fab.content).hexdigest() == fab.hash_str == run.fab_hash == self.digest
            and (run.fab_id, run.fab_version) == (self.app_id, self.version)
            and run.primary_task_type == TaskType.SERVER_APP
        )


class Gate:
    """Stands between a SuperNode and the runs and apps that its SuperLink delivers."""

    def __init__(
        self,
        pin: Pin,
        key: Ed25519PrivateKey,
        get_run: Callable[[int], Run],
        get_fab: Callable[[str, int], Fab],
    ) -> None:
        self._pin, self._key, self._get_run, self._get_fab = pin, key, get_run, get_fab
        self._run: Run | None = None

    def get_run(self, run_id: int) -> Run:
        # Flower stores a run under its own id, which must not replace an approved run.
        self._run = replace(self._get_run(run_id), run_id=run_id)
        return self._run

    def get_fab(self, fab_hash: str, run_id: int) -> Fab:
        fab = self._get_fab(fab_hash, run_id)
        verifications = {"valid_license": "Valid"}
        if (
            self._run is not None
            and self._run.run_id == run_id
            and self._pin.allows(self._run, fab)
        ):
            content = create_message_to_sign(bytes.fromhex(self._pin.digest), _SIGNED_AT)
            signature = base64.urlsafe_b64encode(self._key.sign(content)).decode()
            verifications[_SIGNER] = json.dumps({"signed_at": _SIGNED_AT, "signature": signature})
        else:
            log(ERROR, "Refused run %d: it is not the pinned app %s", run_id, self._pin.digest)
        return Fab(fab.hash_str, fab.content, verifications)


def run_pinned_supernode(app: Path, arguments: Sequence[str]) -> None:
    """Become `flower-supernode ARGUMENTS`, refusing every run but those of `app`."""
    pin, key = Pin.of(app), Ed25519PrivateKey.generate()
    log(INFO, "Pinned %s %s, SHA-256 %s", pin.app_id, pin.version, pin.digest)
    node: Any = import_module("flwr.supernode.start_client_internal")
    connect = node.http_request_response
    folder = tempfile.TemporaryDirectory()

    @contextmanager
    def connect_through_gate(*args: Any, **kwargs: Any) -> Iterator[tuple[Any, ...]]:
        folder.cleanup()  # Flower has read the file by now, and exits without unwinding
        with connect(*args, **kwargs) as (node_id, receive, send, get_run, get_fab, *rest):
            gate = Gate(pin, key, get_run, get_fab)
            yield (node_id, receive, send, gate.get_run, gate.get_fab, *rest)

    node.http_request_response = connect_through_gate
    public_key = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    with folder:
        trusted = Path(folder.name, "trusted-entities.yaml")
        trusted.write_text(json.dumps({_SIGNER: public_key.decode()}))
        sys.argv = ["flower-supernode", *arguments, "--trusted-entities", str(trusted)]
        flower_supernode()
