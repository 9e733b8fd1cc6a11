"""The oracle: a federation without its attackers."""

import math

import torch
from torch import Tensor

from fedqv.attacks.base import Attack, Knowledge, Scene
from fedqv.core.samples import Samples


class Absent(Attack):
    """The attackers send nothing, so the aggregator acts as an oracle that knows and drops them.

    Their updates are NaN, which the server screens out. The honest parties of each round are the same as under any
    other attack with the same seed.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> Absent().poison_updates(toy_knowledge(own=[[0]], benign=[[1], [2], [3]]))
        tensor([[nan]])
    """

    def poison_data(self, samples: Samples, party: int, scene: Scene) -> Samples:
        return Samples(samples.x[:2], samples.y[:2])  # Their training is thrown away, so keep it short.

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        return torch.full_like(knowledge.own.updates, math.nan)
