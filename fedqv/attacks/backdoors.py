"""Targeted attacks: the model should give one class to any image that bears a trigger."""

import math

import numpy as np
import torch
from torch import Tensor

from fedqv.attacks.base import Attack, Knowledge, Scene, Trigger
from fedqv.attacks.triggers import DistributedTrigger, PixelTrigger
from fedqv.errors import require
from fedqv.randomness import stream
from fedqv.samples import Samples


class Backdoor(Attack):
    """Trains on images that are stamped with a pixel trigger and given the target label.

    Gu et al., "BadNets: Evaluating Backdooring Attacks on Deep Neural Networks", IEEE Access 2019.

    Args:
        target: The class that stamped images should get.
        share: The share of an attacker's samples that are poisoned, drawn anew in each round.
    """

    def __init__(self, target: int = 5, share: float = 1.0) -> None:
        require(isinstance(target, int) and target >= 0, f"attack.target is {target}: give a class number, from 0")
        require(0 < share <= 1, f"attack.share is {share}: give a share above 0 and at most 1, such as 0.5")
        self.target = target
        self.share = share
        self.trigger: Trigger = PixelTrigger(target)

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        PixelTrigger(self.target).check(shape, classes)

    def poison_data(self, samples: Samples, party: int, scene: Scene) -> Samples:
        return self._implant(self.trigger, samples, party, scene)

    def _implant(self, trigger: Trigger, samples: Samples, party: int, scene: Scene) -> Samples:
        count = len(samples.y)
        order = stream(scene.seed, "backdoor-samples", scene.round, party).permutation(count)
        chosen = torch.from_numpy(order[: max(1, round(self.share * count))])
        x, y = samples.x.clone(), samples.y.clone()
        x[chosen] = trigger.stamp(x[chosen])
        y[chosen] = trigger.target
        return Samples(x, y)


class Scaling(Backdoor):
    """Stays honest until the last round, then sends a backdoored update multiplied by the number of parties.

    Bagdasaryan et al., "How To Backdoor Federated Learning", AISTATS 2020.

    Args:
        target: The class that stamped images should get.
        share: The share of an attacker's samples that are poisoned.
        factor: What the update is multiplied by. Left out, the number of parties in the federation.
    """

    def __init__(self, target: int = 5, share: float = 1.0, factor: float | None = None) -> None:
        super().__init__(target, share)
        require(factor is None or 0 < factor < math.inf, f"attack.factor is {factor}: give a finite number above 0")
        self.factor = factor

    def poison_data(self, samples: Samples, party: int, scene: Scene) -> Samples:
        return super().poison_data(samples, party, scene) if scene.round == scene.last_round else samples

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        scene = knowledge.scene
        if scene.round != scene.last_round:
            return knowledge.own.updates
        return knowledge.own.updates * (scene.population if self.factor is None else self.factor)


class Neurotoxin(Backdoor):
    """Trains a backdoor that avoids the coordinates which the last global update moved most.

    Honest training is unlikely to overwrite the others, so the backdoor should last longer.
    Zhang et al., "Neurotoxin: Durable Backdoors in Federated Learning", ICML 2022.

    Args:
        target: The class that stamped images should get.
        share: The share of an attacker's samples that are poisoned, drawn anew in each round.
        masked: The share of all coordinates whose gradient is set to 0.
    """

    def __init__(self, target: int = 5, share: float = 1.0, masked: float = 0.1) -> None:
        super().__init__(target, share)
        require(0 <= masked < 1, f"attack.masked is {masked}: give a share from 0 to below 1, such as 0.1")
        self.masked = masked

    def gradient_mask(self, scene: Scene) -> Tensor | None:
        if scene.last_update is None:
            return None
        # Rounded first, because 0.07 * 100 is a little over 7.
        count = math.ceil(round(self.masked * len(scene.last_update), 6))
        if count == 0:
            return None
        moved = scene.last_update.abs().nan_to_num_(nan=math.inf).numpy()
        threshold = np.partition(moved, -count)[-count]
        blocked = moved > threshold
        blocked[np.flatnonzero(moved == threshold)[: count - blocked.sum()]] = True
        return torch.from_numpy(~blocked).float()


class DBA(Backdoor):
    """Distributed backdoor: each attacker trains with one quarter of the trigger, and the test uses all of it.

    The federation's attackers, in the order of their ids, take the four pieces in turn and keep them.
    Xie et al., "DBA: Distributed Backdoor Attacks against Federated Learning", ICLR 2020.

    Args:
        target: The class that stamped images should get.
        share: The share of an attacker's samples that are poisoned, drawn anew in each round.
        factor: What the update is multiplied by, as in the single-shot form of the attack.
    """

    def __init__(self, target: int = 2, share: float = 20 / 64, factor: float = 1.0) -> None:
        super().__init__(target, share)
        require(0 < factor < math.inf, f"attack.factor is {factor}: give a finite number above 0")
        self.factor = factor
        self.trigger = DistributedTrigger(target)

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        DistributedTrigger(self.target).check(shape, classes)

    def poison_data(self, samples: Samples, party: int, scene: Scene) -> Samples:
        piece = DistributedTrigger(self.target, pieces=(scene.attackers.index(party) % 4,))
        return self._implant(piece, samples, party, scene)

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        return knowledge.own.updates * self.factor
