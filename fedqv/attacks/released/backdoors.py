"""The authors' targeted attacks."""

from dataclasses import replace

import torch
from torch import Tensor

from fedqv.attacks._crafting import as_float32
from fedqv.attacks.base import Attack, Knowledge, Scene
from fedqv.attacks.released.roaming import SQUARE, RoamingTrigger
from fedqv.core.arguments import below_one, positive, whole
from fedqv.core.randomness import stream
from fedqv.core.samples import Samples


class ReleasedBackdoor(Attack):
    """The authors' backdoor: every image gets the target label, and a trigger of random size at a random place.

    The trigger is drawn again in every epoch.

    Args:
        target: The class that stamped images should get.

    Examples:
        >>> from fedqv.testing import toy_scene
        >>> ReleasedBackdoor().poison_data(Samples(torch.zeros(1, 1, 28, 28), torch.tensor([0])), 0, toy_scene()).y
        tensor([5])
    """

    poisons_each_epoch = True
    trigger: RoamingTrigger

    def __init__(self, target: int = 5) -> None:
        self.trigger = RoamingTrigger(whole("attack.target", target))

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        self.trigger.check(shape, classes)

    def use_normalisation(self, mean: Tensor, std: Tensor) -> None:
        self.trigger = replace(self.trigger, mean=mean, std=std)

    def poison_data(self, samples: Samples, party: int, scene: Scene) -> Samples:
        draws = stream(scene.seed, f"roaming trigger {scene.epoch}", scene.round, party)
        return Samples(self.trigger.stamp_with(samples.x, draws), torch.full_like(samples.y, self.trigger.target))


class ReleasedScaling(ReleasedBackdoor):
    """The authors' scaling attack: a roaming white square in every round, and the whole model scaled in the last.

    A scaled model keeps its cosine with the global one.

    Args:
        target: The class that stamped images should get.
        factor: What the model is multiplied by.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> ReleasedScaling().poison_updates(toy_knowledge(own=[[2]]))
        tensor([[29.]])
    """

    def __init__(self, target: int = 7, factor: float = 10.0) -> None:
        super().__init__(target)
        self.trigger = RoamingTrigger(target, SQUARE)
        self.factor = positive("attack.factor", factor)

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        scene, updates = knowledge.scene, knowledge.own.updates
        if scene.round != scene.last_round:
            return updates
        return as_float32(self.factor * updates.double() + (self.factor - 1) * scene.global_model.double())


class ReleasedNeurotoxin(ReleasedBackdoor):
    """The authors' Neurotoxin: their backdoor, after which each tensor's largest global weights are put back.

    The attackers report the scores of their models as trained.

    Args:
        target: The class that stamped images should get.
        masked: The share of each tensor that is put back, rounded down.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> ReleasedNeurotoxin(masked=0.5).poison_updates(toy_knowledge(own=[[2, 2]])).sum()
        tensor(2.)
    """

    reports_clean_score = True

    def __init__(self, target: int = 5, masked: float = 0.1) -> None:
        super().__init__(target)
        self.masked = below_one("attack.masked", masked)

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        sent = knowledge.own.updates.clone()
        for layer in knowledge.own.layer_columns():
            weights = knowledge.scene.global_model[layer].abs()
            sent[:, layer.start + weights.topk(int(self.masked * len(weights))).indices] = 0
        return sent
