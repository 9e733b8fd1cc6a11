"""The model and the data as aggregators get them."""

from functools import partial

import torch
from torch import nn

from fedqv.aggregators.server import Server
from fedqv.core.samples import Samples
from fedqv.data import FederatedData
from fedqv.models.copying import duplicate


def server_for(model: nn.Module, data: FederatedData, round: int, seed: int) -> Server:
    """A round's `reports.server`. It hands out copies only."""
    black_and_white = torch.stack([torch.zeros(data.dataset.shape), torch.ones(data.dataset.shape)])
    return Server(partial(duplicate, model), partial(_samples, data), round, seed, data.normalise(black_and_white))


def _samples(data: FederatedData) -> Samples | None:
    samples = data.server
    return None if samples is None else Samples(data.normalise(samples.x), samples.y.clone())
