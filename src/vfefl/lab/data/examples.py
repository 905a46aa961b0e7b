"""Labelled examples, held in memory as tensors."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader

from vfefl.errors import InputError
from vfefl.lab.settings import Settings

MAX_CLASSES = 100_000
_TEST_STRIDE = 5


class Examples(NamedTuple):
    """Inputs of type uint8 are pixels, which a model receives divided by 255."""

    inputs: Tensor
    labels: Tensor

    @property
    def size(self) -> int:
        return len(self.labels)

    def take(self, indices: NDArray[Any] | Tensor) -> Examples:
        chosen = torch.as_tensor(indices)
        return Examples(self.inputs[chosen], self.labels[chosen])


def model_inputs(inputs: Tensor) -> Tensor:
    return inputs / 255 if inputs.dtype == torch.uint8 else inputs


def _tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach().cpu()
    return torch.from_numpy(np.array(values, order="C"))


def _examples(part: str, source: Any) -> Examples:
    try:
        if not (isinstance(source, tuple | list) and len(source) == 2):
            batches = list(DataLoader(source, batch_size=1024, generator=torch.Generator()))
            source = [torch.cat(column) for column in zip(*batches, strict=True)]
        inputs, labels = map(_tensor, source)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"the {part} set must be a pair of numeric arrays (inputs, labels), "
            f"or a torch Dataset of such pairs: {error}"
        ) from error
    if labels.ndim != 1 or inputs.ndim < 2 or not 0 < len(labels) == len(inputs):
        raise InputError(
            f"the {part} set needs one label for each input, but the inputs have shape "
            f"{tuple(inputs.shape)} and the labels {tuple(labels.shape)}"
        )
    classes = labels.long()
    if (classes != labels).any() or classes.min() < 0 or classes.max() >= MAX_CLASSES:
        raise InputError(f"the {part} labels must be whole numbers from 0 to {MAX_CLASSES - 1:,}")
    if inputs.is_floating_point():
        inputs = inputs.float()
        if not inputs.isfinite().all():
            raise InputError(f"the {part} inputs hold a NaN, an infinity or a number over 3e38")
    return Examples(inputs.contiguous(), classes)


@dataclass(frozen=True, eq=False)
class Data:
    """A classification task, with the model and the settings that suit it."""

    train: Examples = field(repr=False)
    test: Examples = field(repr=False)
    name: str = "custom"
    model: str = "mlp"
    settings: Settings = field(default_factory=Settings)
    class_names: tuple[str, ...] = ()
    feature_names: tuple[str, ...] = ()

    @classmethod
    def of(cls, train: Any, test: Any = None, **details: Any) -> Data:
        """From pairs (inputs, labels) or torch Datasets. Without `test`, a fifth is held out."""
        train = _examples("training", train)
        if test is None:
            held = held_out(train.labels.numpy())
            train, test = train.take(~held), train.take(held)
        test = _examples("test", test)
        if train.inputs.shape[1:] != test.inputs.shape[1:]:
            raise InputError("the training and test inputs have different shapes")
        details.setdefault("settings", Settings(root_size=max(2, min(100, train.size // 10))))
        return cls(train, test, **details)

    @cached_property
    def classes(self) -> int:
        return int(max(self.train.labels.max(), self.test.labels.max())) + 1

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for tensor in (*self.train, *self.test):
            digest.update(repr(tuple(tensor.shape)).encode())
            digest.update(tensor.numpy().data)
        return digest.hexdigest()[:16]


def held_out(labels: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Every fifth example of each class, the same for every seed so that runs are comparable."""
    if len(labels) < _TEST_STRIDE:
        raise InputError(f"{len(labels)} examples are too few to hold out a test set")
    shuffled = np.random.default_rng(0).permutation(len(labels))
    order = shuffled[np.argsort(labels[shuffled], kind="stable")]
    return np.isin(np.arange(len(labels)), order[_TEST_STRIDE - 1 :: _TEST_STRIDE])
