"""Public data sets, fetched once into the user's cache and checked against known hashes."""

from dataclasses import dataclass
from pathlib import Path

import platformdirs
import pooch

from vfefl.errors import InputError


@dataclass(frozen=True)
class Download:
    url: str
    hashes: dict[str, str]


# The hashes are those that the data sets' makers and torchvision publish.
DOWNLOADS = {
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "fashion-mnist": Download(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        {
            "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
        },
    ),
    "cifar10": Download(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "md5:c32a1d4ab5d03f1284b67883e8d87530"},
    ),
}
_CIFAR_MEMBERS = [
    f"cifar-10-batches-bin/{batch}.bin"
    for batch in ("test_batch", *(f"data_batch_{number}" for number in range(1, 6)))
]


def cache_folder() -> Path:
    return platformdirs.user_cache_path("vfefl") / "data"


def fetch(name: str) -> Path:
    """The folder that holds the data set. A file that fails its hash is fetched again."""
    download, folder = DOWNLOADS[name], cache_folder() / name
    for file, known_hash in download.hashes.items():
        url = download.url + file
        try:
            archive = pooch.retrieve(url, known_hash, fname=file, path=folder)
            if file.endswith(".tar.gz"):
                # Unpacked every time, because only the archive has a hash to check.
                pooch.Untar(_CIFAR_MEMBERS, extract_dir=".")(archive, "update", None)
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot download {url}: {error}\n"
                "If you have the files already, name their folder with --data-dir."
            ) from None
    return folder
