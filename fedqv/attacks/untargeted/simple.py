"""Untargeted attacks that need no knowledge of other parties."""

import numpy as np
import torch
from torch import Tensor

from fedqv.attacks._crafting import as_float32
from fedqv.attacks.base import Attack, Knowledge, Scene
from fedqv.core.arguments import positive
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
        self.std = positive("attack.std", std)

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


class PoisonedStatistics(Attack):
    """Sends honest parameters, with BatchNorm statistics that are multiplied by a factor.

    No test of the update can see it, and the model's answers in evaluation mode go wrong wherever the rule averages
    the buffers. It does nothing to a model without any. This attack is fedqv's own.

    Args:
        factor: What the running means and variances, and any other floating buffers, are multiplied by.

    Examples:
        >>> from dataclasses import replace
        >>> from fedqv.testing import toy_knowledge
        >>> known = toy_knowledge(own=[[1]])
        >>> PoisonedStatistics().poison_buffers(replace(known, own=replace(known.own, buffers=torch.ones(1, 2))))
        tensor([[100., 100.]])
    """

    needs_model_with_buffers = True

    def __init__(self, factor: float = 100.0) -> None:
        self.factor = positive("attack.factor", factor)

    def poison_buffers(self, knowledge: Knowledge) -> Tensor | None:
        buffers = knowledge.own.buffers
        return None if buffers is None else as_float32(buffers.double() * self.factor)
