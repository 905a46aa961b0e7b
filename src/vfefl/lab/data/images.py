"""The file formats of MNIST and CIFAR-10."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vfefl.errors import InputError

Pixels = NDArray[np.uint8]
Part = tuple[Pixels, Pixels]

IDX_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
MAX_FILE_SIZE = 1 << 30
_CIFAR_RECORD = 1 + 3 * 32 * 32


def _find(folder: Path, subfolders: tuple[str, ...], *patterns: str) -> list[Path]:
    """The matches in the folder, or in a subfolder where an archive or torchvision puts them."""
    for subfolder in ("", *subfolders):
        for pattern in patterns:
            if found := sorted((folder / subfolder).glob(pattern)):
                return found
    raise InputError(f"{folder} holds no file named {' or '.join(patterns)}")


def _read(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            content = file.read(MAX_FILE_SIZE + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if len(content) > MAX_FILE_SIZE:
        raise InputError(f"{path} holds more than 1 GiB")
    return content


def _idx(path: Path, dimensions: int) -> Pixels:
    content, start = _read(path), 4 + 4 * dimensions
    if len(content) < start or content[:4] != bytes([0, 0, 8, dimensions]):
        raise InputError(f"{path} is not an IDX file of {dimensions}-dimensional bytes")
    shape = struct.unpack_from(f">{dimensions}I", content, 4)
    if len(content) != start + math.prod(shape):
        raise InputError(f"{path} is cut short or too long for its stated shape {shape}")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def read_idx(folder: Path, name: str) -> tuple[Part, Part]:
    """The training and test sets of MNIST or Fashion-MNIST."""
    subfolders = (name, "raw", {"mnist": "MNIST/raw", "fashion-mnist": "FashionMNIST/raw"}[name])
    paths = [_find(folder, subfolders, file, f"{file}.gz")[0] for file in IDX_FILES]
    train, test = ((_idx(paths[at], 3)[:, None], _idx(paths[at + 1], 1)) for at in (0, 2))
    return train, test


def _cifar_part(paths: list[Path]) -> Part:
    batches = []
    for path in paths:
        content = _read(path)
        if not content or len(content) % _CIFAR_RECORD:
            raise InputError(f"{path} is not a whole batch of CIFAR-10's binary version")
        batches.append(np.frombuffer(content, np.uint8).reshape(-1, _CIFAR_RECORD))
    records = np.concatenate(batches)
    return records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0]


def read_cifar(folder: Path, name: str) -> tuple[Part, Part]:
    """As many training batches as the folder holds, and the test batch."""
    train, test = (
        _cifar_part(_find(folder, (name, "cifar-10-batches-bin"), pattern))
        for pattern in ("data_batch_*.bin", "test_batch.bin")
    )
    return train, test
