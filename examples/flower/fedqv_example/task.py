"""The data, and plain PyTorch training. Replace this file to train a model of your own."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedqv.core.randomness import seeded_torch, stream, stream_key
from fedqv.data import DataSettings, load_dataset
from fedqv.data.partition import dirichlet
from fedqv.models import CNN


def build_model(seed: int) -> nn.Module:
    with seeded_torch(stream_key(seed, "model")):
        return CNN()


def party_data(party: int, parties: int, seed: int) -> tuple[Tensor, Tensor]:
    """One party's share of the sample. A real party would read its own files."""
    split = load_dataset(DataSettings("sample")).train
    rows = dirichlet(split.y, parties, 0.9, stream(seed, "partition"))[party]
    return _tensors(split.x[rows], split.y[rows])


def train(model: nn.Module, x: Tensor, y: Tensor, key: int) -> float:
    """One epoch, shuffled by the key. Returns the mean loss."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.5)
    total = 0.0
    model.train()
    with seeded_torch(key):
        for batch in torch.randperm(len(y)).split(10):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x[batch]), y[batch])
            loss.backward()
            optimizer.step()
            total += loss.item() * len(batch)
    return total / len(y)


@torch.no_grad()
def accuracy(model: nn.Module) -> float:
    """On the sample's test set, in percent."""
    split = load_dataset(DataSettings("sample")).test
    x, y = _tensors(split.x, split.y)
    return 100 * (model.eval()(x).argmax(dim=1) == y).double().mean().item()


def _tensors(pixels: np.ndarray, labels: np.ndarray) -> tuple[Tensor, Tensor]:
    return torch.tensor(pixels) / 127.5 - 1, torch.tensor(labels)
