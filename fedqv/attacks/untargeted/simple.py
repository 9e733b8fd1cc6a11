"""Untargeted attacks that need no knowledge of other parties."""

import math

import numpy as np
import torch
from torch import Tensor

from fedqv.attacks.base import Attack, Knowledge, Scene
from fedqv.core.errors import require
from fedqv.core.randomness import stream
from fedqv.core.samples import Samples


class LabelFlip(Attack):
    """Trains with every label k replaced by K − 1 − k.

    Fang et al., "Local Model Poisoning Attacks to Byzantine-Robust Federated Learning", USENIX Security 2020.

    Examples:
        >>> from fedqv.testing import toy_scene
        >>> LabelFlip().poison_data(Samples(torch.zeros(2, 4), torch.tensor([0, 3])), 0, toy_scene()).y
        tensor([9, 6])
    """

    def poison_data(self, samples: Samples, party: int, scene: Scene) -> Samples:
        return Samples(samples.x, scene.classes - 1 - samples.y)


class Gaussian(Attack):
    """Sends Gaussian noise as the update.

    Every coordinate is drawn from N(0, std²). The FedQV paper counts this as data poisoning, so the attacker
    reports the true score of the noisy model.

    Args:
        std: The standard deviation of the noise.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> Gaussian(std=2).poison_updates(toy_knowledge(own=[[0] * 9999])).std().round()
        tensor(2.)
    """

    def __init__(self, std: float = 1.0) -> None:
        require(0 < std < math.inf, f"attack.std is {std}: give a finite number above 0")
        self.std = std

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        scene = knowledge.scene
        noise = np.empty(knowledge.own.updates.shape, dtype=np.float32)
        for row, party in zip(noise, knowledge.own.parties.tolist(), strict=True):
            stream(scene.seed, "gaussian-attack", scene.round, party).standard_normal(dtype=np.float32, out=row)
        return torch.from_numpy(noise).mul_(self.std)


class SignFlip(Attack):
    """Each attacker sends minus its own clean update.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> SignFlip().poison_updates(toy_knowledge(own=[[1, -2]]))
        tensor([[-1.,  2.]])
    """

    reports_clean_score = True

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        return -knowledge.own.updates
