"""The global model: local training from it, steps applied to it, and its accuracy."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from vfefl.errors import InputError
from vfefl.lab.data.examples import Data, Examples, model_inputs
from vfefl.lab.settings import Settings

type Vector = NDArray[np.float32]
"""All trainable parameters in a row. A matrix of this type has one client's in each row."""

_INFERENCE_BATCH = 256
_LAST_RATE = 0.05


def usable_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"the device {name!r} cannot be used: {reason}") from None
    return torch.device(name)


def learning_rate(settings: Settings, round_number: int) -> float:
    """Falls in a straight line, to a twentieth of its start in the last round."""
    progress = (round_number - 1) / max(1, settings.rounds - 1)
    return settings.learning_rate * (1 - (1 - _LAST_RATE) * progress)


class Trainer:
    """Holds the global model between calls. Its buffers are the server's, never a client's."""

    def __init__(self, model: nn.Module, data: Data, settings: Settings) -> None:
        self._settings = settings
        self._device = usable_device(settings.device)
        self.model = model.to(self._device)
        self._check_fit(data)
        self._parameters = [tensor for tensor in model.parameters() if tensor.requires_grad]
        if not self._parameters:
            raise InputError("the model has no trainable parameter")
        self.weights = self._flattened()
        self._velocity = np.zeros_like(self.weights)

    def _check_fit(self, data: Data) -> None:
        sample = data.train.inputs[:2]
        try:
            with torch.no_grad():
                outputs = self.model.eval()(self._prepared(sample))
        except (RuntimeError, ValueError, IndexError) as error:
            shape = tuple(sample.shape[1:])
            raise InputError(f"the model fails on inputs of shape {shape}: {error}") from error
        if not isinstance(outputs, Tensor) or outputs.ndim != 2 or outputs.shape[1] < data.classes:
            raise InputError(f"the model must return one logit for each of {data.classes} classes")

    def _prepared(self, inputs: Tensor) -> Tensor:
        inputs = model_inputs(inputs.to(self._device))
        if not inputs.is_floating_point():
            return inputs
        return inputs.to(next(self.model.parameters(), inputs).dtype)

    def _flattened(self) -> Vector:
        flat = torch.cat([tensor.detach().reshape(-1).float() for tensor in self._parameters])
        return flat.cpu().numpy()

    @torch.no_grad()
    def _load_weights(self) -> None:
        parts = torch.from_numpy(self.weights).split([p.numel() for p in self._parameters])  # type: ignore[no-untyped-call]
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.copy_(part.view(parameter.shape))

    def _batches(self, examples: Examples, rng: np.random.Generator) -> Iterator[Examples]:
        """Shuffled passes over the examples, as many as the local steps need."""
        size, steps = self._settings.batch_size, self._settings.local_steps
        passes = math.ceil(size * steps / examples.size)
        order = np.concatenate([rng.permutation(examples.size) for _ in range(passes)])
        return map(examples.take, order[: size * steps].reshape(steps, size))

    def update(self, examples: Examples, rate: float, rng: np.random.Generator) -> Vector:
        """Train from the global model with SGD, and return the difference."""
        buffers = {name: buffer.clone() for name, buffer in self.model.named_buffers()}
        momentum, decay = self._settings.momentum, self._settings.weight_decay
        optimiser = torch.optim.SGD(
            self._parameters, rate, momentum, weight_decay=decay, foreach=True
        )
        self.model.train()
        for inputs, labels in self._batches(examples, rng):
            optimiser.zero_grad()
            outputs = self.model(self._prepared(inputs))
            torch.autograd.backward(nn.functional.cross_entropy(outputs, labels.to(self._device)))
            optimiser.step()
        update = self._flattened() - self.weights
        self._load_weights()
        for name, buffer in self.model.named_buffers():
            buffer.copy_(buffers[name])
        return update

    @torch.no_grad()
    def step(self, update: Vector, root: Examples) -> None:
        """Move the model, then measure the BatchNorm statistics of its new weights."""
        kept = np.float32(self._settings.server_momentum)
        self._velocity = kept * self._velocity + (np.float32(1) - kept) * update
        self.weights = self.weights + np.float32(self._settings.step_size) * self._velocity
        self._load_weights()
        self.model.eval()
        momenta = {m: m.momentum for m in self.model.modules() if isinstance(m, _BatchNorm)}
        if not momenta:
            return
        for layer in momenta:
            layer.train().reset_running_stats()
            layer.momentum = None  # a plain mean over the batches
        for inputs in root.inputs.tensor_split(math.ceil(root.size / _INFERENCE_BATCH)):
            self.model(self._prepared(inputs))
        for layer, momentum in momenta.items():
            layer.eval().momentum = momentum

    @torch.no_grad()
    def accuracy(self, examples: Examples) -> float:
        self.model.eval()
        batches = examples.inputs.tensor_split(math.ceil(examples.size / _INFERENCE_BATCH))
        guesses = torch.cat([self.model(self._prepared(inputs)).argmax(1) for inputs in batches])
        return int((guesses.cpu() == examples.labels).sum()) / examples.size
