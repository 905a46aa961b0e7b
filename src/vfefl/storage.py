"""Files that are private to the user, replaced atomically, and checked when they are read."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vfefl.errors import StorageError

_DIGEST_SIZE = 32


def make_private_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except FileExistsError:
        raise StorageError(f"{folder} is a file, and must be a folder") from None


def write_atomically(path: Path, data: bytes, *, overwrite: bool = True, mode: int = 0o600) -> None:
    """After a crash or a full disk, `path` holds its old content or all of `data`."""
    try:
        make_private_folder(path.parent)
        descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.chmod(name, mode)
                os.fsync(descriptor)
            # Unlike a rename, a link fails when the target exists.
            (os.replace if overwrite else os.link)(name, path)
        except FileExistsError:
            raise StorageError(f"{path} already exists and was left as it is") from None
        finally:
            Path(name).unlink(missing_ok=True)
        _sync_folder(path.parent)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def sole_writer(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Keep other processes from `path`, and clear what a killed writer of it left."""
    from filelock import FileLock, Timeout  # slow to import

    lock = FileLock(f"{path}.lock", timeout=-1 if wait else 0, mode=0o600)
    try:
        make_private_folder(path.parent)
        lock.acquire()
    except Timeout:
        raise StorageError(f"another run is using {path.parent}") from None
    except OSError as error:
        raise StorageError(f"cannot lock {path}: {error.strerror}") from error
    try:
        # Such a file may be as large as a model, or hold erased secrets.
        for leftover in path.parent.glob(f".{path.name}.*"):
            leftover.unlink()
        yield
    finally:
        lock.release()


def read_private(path: Path) -> bytes:
    """Read a file that nobody but its owner, this user, may read or change."""
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if os.name == "posix" and (status.st_mode & 0o077 or status.st_uid != os.geteuid()):
                raise StorageError(f"{path} must belong to this user alone (chmod 600)")
            return file.read()
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error.strerror}") from error


def seal(kind: str, version: int, payload: bytes) -> bytes:
    """The line `vfefl KIND VERSION`, the payload, and the SHA-256 of both."""
    content = f"vfefl {kind} {version}\n".encode() + payload
    return content + hashlib.sha256(content).digest()


def unseal(kind: str, version: int, data: bytes, source: object) -> bytes:
    """The payload of `seal`. `source` names the file in errors."""
    content, digest = data[:-_DIGEST_SIZE], data[-_DIGEST_SIZE:]
    header, _, payload = content.partition(b"\n")
    prefix = f"vfefl {kind} ".encode()
    found = header.removeprefix(prefix)
    if header.startswith(prefix) and found.isdigit() and found != b"%d" % version:
        raise StorageError(
            f"{source} is a version {found[:9].decode()} {kind} file, "
            f"and this release reads version {version}"
        )
    if header != prefix + b"%d" % version or hashlib.sha256(content).digest() != digest:
        raise StorageError(f"{source} is damaged, or is not a {kind} file")
    return payload
