"""The named data sets, each with the model and the training settings that suit it."""

import os
from collections.abc import Collection
from pathlib import Path

import numpy as np

from vfefl.errors import InputError, path_of
from vfefl.lab.data.examples import Data
from vfefl.lab.data.images import read_cifar, read_idx
from vfefl.lab.settings import Settings

# More server momentum or a smaller root set lowers the honest cosines, which the rules need to
# tell a reversed update from an honest one. MNIST is easy enough to afford both. CIFAR-10's are
# the lowest, and weight decay raises them.
_FOR_IMAGES = Settings(
    rounds=40, local_steps=25, learning_rate=0.05, momentum=0.9, server_momentum=0.2, root_size=1000
)
_FOR_CIFAR = _FOR_IMAGES.changed(local_steps=15, weight_decay=0.01, server_momentum=0.1)
_IMAGES = {
    "mnist": (read_idx, "deep-cnn", _FOR_IMAGES.changed(server_momentum=0.7, root_size=200)),
    "fashion-mnist": (read_idx, "cnn", _FOR_IMAGES),
    "cifar10": (read_cifar, "deep-cnn", _FOR_CIFAR),
}
DATASETS = ("digits", "breast-cancer", *_IMAGES)


def _bundled(name: str) -> Data:
    from sklearn import datasets  # takes a second to import

    if name == "digits":
        digits = datasets.load_digits()
        pixels = np.rint(digits.images[:, None] * 255 / 16).astype(np.uint8)
        return Data.of((pixels, digits.target), name=name)
    table = datasets.load_breast_cancer()
    return Data.of(
        (table.data, table.target),
        name=name,
        class_names=tuple(map(str, table.target_names)),
        feature_names=tuple(map(str, table.feature_names)),
    )


def load_data(
    dataset: str | os.PathLike[str] = "digits",
    *,
    data_dir: str | os.PathLike[str] | None = None,
    label: str | None = None,
    ignore: Collection[str] = (),
) -> Data:
    """A named data set, or a CSV file whose column `label` holds the classes."""
    name = str(path_of("dataset", dataset))
    if data_dir is not None and name not in _IMAGES:
        raise InputError(f"--data-dir is for {', '.join(_IMAGES)}, and the dataset is {name!r}")
    if name not in DATASETS:
        from vfefl.lab.data.table import read_table

        if not (Path(name).suffix or Path(name).exists()):
            raise InputError(f"dataset must be {', '.join(DATASETS)} or a CSV file, not {name!r}")
        return read_table(Path(name), label, ignore)
    if label is not None or ignore:
        raise InputError(f"--label and --ignore are for a CSV file, and the dataset is {name!r}")
    if name not in _IMAGES:
        return _bundled(name)
    if data_dir is None:
        from vfefl.lab.data.downloads import fetch

        data_dir = fetch(name)
    read, model, settings = _IMAGES[name]
    return Data.of(
        *read(path_of("data_dir", data_dir), name), name=name, model=model, settings=settings
    )


def as_data(data: Data | str) -> Data:
    if isinstance(data, str):
        return load_data(data)
    if not isinstance(data, Data):
        raise InputError("data must be a name, or come from load_data or Data.of")
    return data
