"""The built-in models. Each scales its own inputs, so a saved one needs no preprocessing."""

import copy
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from vfefl.errors import InputError
from vfefl.lab.data.examples import Data, model_inputs
from vfefl.lab.settings import choose

type Model = str | nn.Module | Callable[[], nn.Module]
"""A built-in model's name, a module to start from, or a function that makes a new one."""

_SAMPLE = 2000


class Standardise(nn.Module):
    """Zero mean and unit variance, for each column of a table or each channel of an image."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, data: Data) -> None:
        super().__init__()
        sample = model_inputs(data.train.inputs[:: max(1, data.train.size // _SAMPLE)]).double()
        axes = [0, *range(2, sample.ndim)]
        deviation = sample.std(axes, keepdim=True).float()
        self.register_buffer("mean", sample.mean(axes, keepdim=True).float())
        self.register_buffer("deviation", torch.where(deviation > 0, deviation, 1.0))

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) / self.deviation


def mlp(data: Data) -> nn.Module:
    return nn.Sequential(
        Standardise(data),
        nn.Flatten(),
        nn.Linear(data.train.inputs[0].numel(), 64),
        nn.ReLU(),
        nn.Linear(64, data.classes),
    )


def cnn(data: Data, *, widths: tuple[int, ...], hidden: int, batch_norm: bool) -> nn.Module:
    """Each convolution halves the image: the first by its stride, the others by pooling."""
    shape = tuple(data.train.inputs.shape[1:])
    if len(shape) != 3 or min(shape[1:]) < 2 ** len(widths):
        raise InputError(
            f"this CNN needs images (channels, height, width) of {2 ** len(widths)} pixels a side "
            f"or more, and the inputs have shape {shape}"
        )
    layers: list[nn.Module] = [Standardise(data)]
    channels, height, width = shape
    for depth, filters in enumerate(widths):
        if depth == 0:
            layers.append(nn.Conv2d(channels, filters, 4, stride=2, padding=1))
        else:
            layers += [nn.Conv2d(channels, filters, 3, padding=1), nn.MaxPool2d(2)]
        layers += [nn.BatchNorm2d(filters), nn.ReLU()] if batch_norm else [nn.ReLU()]
        channels, height, width = filters, height // 2, width // 2
    layers += [
        nn.Flatten(),
        nn.Linear(channels * height * width, hidden),
        nn.ReLU(),
        nn.Linear(hidden, data.classes),
    ]
    # Convolution and pooling are twice as fast on a CPU in this layout.
    model: nn.Module = nn.Sequential(*layers).to(memory_format=torch.channels_last)
    return model


MODELS: dict[str, Callable[[Data], nn.Module]] = {
    "mlp": mlp,
    "small-cnn": partial(cnn, widths=(8, 16), hidden=32, batch_norm=False),
    "cnn": partial(cnn, widths=(16, 32), hidden=64, batch_norm=True),
    "deep-cnn": partial(cnn, widths=(16, 32, 64), hidden=128, batch_norm=True),
}


def build_model(model: Model, data: Data) -> nn.Module:
    """A module that the run may change. The caller's own is copied."""
    if isinstance(model, nn.Module):
        return copy.deepcopy(model)
    if not callable(model):
        return choose("model", model, MODELS)(data)
    if not isinstance(built := model(), nn.Module):
        raise InputError(f"the model function returned {type(built).__name__}, not a Module")
    return copy.deepcopy(built)
