"""Backdoors that keep their model near the global one."""

import torch.nn.functional as F
from torch import Tensor, nn

from fedqv.attacks.backdoors._fitting import clipped
from fedqv.attacks.backdoors.stamped import Backdoor
from fedqv.attacks.base import Knowledge
from fedqv.attacks.training import TrainingAttack
from fedqv.core.arguments import fraction, positive, whole


class PGD(TrainingAttack, Backdoor):
    """Trains a backdoor within a ball around the global model, so that norm clipping takes nothing from it.

    After every tenth batch and each epoch's last, θ − w is clipped to ε. The trigger is `Backdoor`'s.

    Wang et al., "Attack of the Tails: Yes, You Really Can Backdoor Federated Learning", NeurIPS 2020.

    Args:
        target: The class that stamped images should get.
        share: The share of an attacker's samples that are poisoned, drawn anew in each round.
        radius: ε: the server's bound, as far as the attackers know it.
        source: The only class that is stamped, and that the success rate is measured on. Left out, all.

    Examples:
        >>> import torch
        >>> PGD().project(torch.tensor([3.0, 4.0]))
        tensor([1.2000, 1.6000])
    """

    project_every = 10

    def __init__(self, target: int = 5, share: float = 0.5, radius: float = 2.0, source: int | None = None) -> None:
        super().__init__(target, share, source)
        self.radius = positive("attack.radius", radius)

    def project(self, update: Tensor) -> Tensor:
        return clipped(update, self.radius)


class ConstrainAndScale(TrainingAttack, Backdoor):
    """Trains a backdoor with a penalty on its distance from the global model, and scales it to replace that model.

    The loss is α·CE + (1 − α)‖θ − w‖. Each of f attackers among n parties sends its update times n/(f·`server_lr`), so
    that a plain mean lands on their mean model. The trigger is `Backdoor`'s.

    Bagdasaryan et al., "How To Backdoor Federated Learning", AISTATS 2020. Their code has α = 1, which is no
    constraint. Our 0.7 is the paper's as we recall it, and is not checked.

    Args:
        target: The class that stamped images should get.
        share: The share of an attacker's samples that are poisoned, drawn anew in each round.
        alpha: α.
        epochs: The attackers' epochs.
        lr: Their learning rate.
        factor: What the update is multiplied by instead. Against a rule that selects by distance, take 1.
        source: The only class that is stamped, and that the success rate is measured on. Left out, all.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> ConstrainAndScale().poison_updates(toy_knowledge(own=[[2]], benign=[[0], [0]]))
        tensor([[6.]])
    """

    def __init__(
        self,
        target: int = 5,
        share: float = 0.5,
        alpha: float = 0.7,
        epochs: int = 15,
        lr: float = 0.05,
        factor: float | None = None,
        source: int | None = None,
    ) -> None:
        super().__init__(target, share, source)
        self.alpha = fraction("attack.alpha", alpha)
        self.epochs, self.lr = whole("attack.epochs", epochs, 1), positive("attack.lr", lr)
        self.factor = None if factor is None else positive("attack.factor", factor)

    def loss(self, model: nn.Module, x: Tensor, y: Tensor, update: Tensor) -> Tensor:
        return self.alpha * F.cross_entropy(model(x), y) + (1 - self.alpha) * update.norm()

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        attackers = len(knowledge.own)
        replacing = (attackers + len(knowledge.benign)) / (attackers * knowledge.scene.server_lr)
        return knowledge.own.updates * (self.factor or replacing)
