"""The model, the data and the training loop. Nothing here knows of Flower or vfefl."""

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

TEST_SIZE = 360
ROOT_SIZE = 100

Data = tuple[torch.Tensor, torch.Tensor]


def make_model(state: dict[str, torch.Tensor] | None = None) -> nn.Module:
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    if state is not None:
        model.load_state_dict(state)
    return model


def _shuffled_digits(part: slice) -> Data:
    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))[part]
    return torch.tensor(images[order] / 8 - 1, dtype=torch.float32), torch.tensor(labels[order])


def held_out_data(partition: int = 0, partitions: int = 1) -> Data:
    return _shuffled_digits(slice(partition, TEST_SIZE, partitions))


def root_data() -> Data:
    """The server's small clean sample, which no client holds."""
    return _shuffled_digits(slice(TEST_SIZE, TEST_SIZE + ROOT_SIZE))


def client_data(partition: int, partitions: int) -> Data:
    return _shuffled_digits(slice(TEST_SIZE + ROOT_SIZE + partition, None, partitions))


def train(model: nn.Module, data: Data, steps: int, learning_rate: float, seed: int) -> float:
    """Take `steps` steps of SGD, and return the last one's loss."""
    images, labels = data
    generator = torch.Generator().manual_seed(seed)
    optimizer = torch.optim.SGD(model.parameters(), lr=learning_rate)
    for batch in torch.randint(len(labels), (steps, 32), generator=generator):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
        loss.backward()
        optimizer.step()
    return loss.item()


@torch.no_grad()
def accuracy(model: nn.Module, data: Data) -> float:
    images, labels = data
    return (model(images).argmax(dim=1) == labels).double().mean().item()
