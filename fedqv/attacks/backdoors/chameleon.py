"""Chameleon."""

from collections.abc import Iterator
from itertools import count

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from fedqv.attacks.backdoors._fitting import clipped, descend, large_batches
from fedqv.attacks.backdoors.stamped import Backdoor
from fedqv.attacks.base import Scene
from fedqv.attacks.training import TrainingAttack
from fedqv.core.arguments import positive, whole
from fedqv.core.samples import Samples
from fedqv.models.flat import trainable, write
from fedqv.models.handling import run_with_features
from fedqv.models.modes import training_switch

_TEMPERATURE, _CLASSIFIER_EPOCHS, _CLASSIFIER_SLOWER = 0.07, 3, 5
_MILESTONES, _FALL, _DECAY = (3, 5), 0.005, 5e-4


class Chameleon(TrainingAttack, Backdoor):
    """Moves stamped images' features in among the target class's, so that honest training keeps the backdoor alive.

    All but the last layer train on a supervised contrastive loss of that layer's inputs, in which the target counts β
    times, and stay within a radius. Then the last layer alone trains on CE, for 3 epochs at a fifth of the rate.
    Batches hold 64 samples, and the trigger is `Backdoor`'s. Both rates fall 200-fold in the third epoch, and
    again in the fifth. That is the authors' schedule for EMNIST; on CIFAR-10 the contrastive one falls 10-fold.

    Dai and Li, "Chameleon: Adapting to Peer Images for Planting Durable Backdoors in Federated Learning", ICML 2023.

    Args:
        target: The class that stamped images should get.
        share: The share of an attacker's samples that are poisoned, drawn anew in each round.
        beta: β.
        epochs: The contrastive epochs.
        lr: Their first rate. It is the authors' for EMNIST; on CIFAR-10 they take 0.005.
        radius: What θ − w is clipped to after each contrastive step.
        source: The only class that is stamped, and that the success rate is measured on. Left out, all.

    Examples:
        >>> Chameleon().contrastive_loss(torch.ones(3, 2), torch.tensor([5, 5, 5]))  # 6·ln 2
        tensor(4.1589)
    """

    epochs: int
    lr: float
    results_version = 1

    def __init__(
        self,
        target: int = 5,
        share: float = 7 / 64,
        beta: float = 6.0,
        epochs: int = 10,
        lr: float = 0.05,
        radius: float = 5.0,
        source: int | None = None,
    ) -> None:
        super().__init__(target, share, source)
        self.beta, self.radius = positive("attack.beta", beta), positive("attack.radius", radius)
        self.epochs, self.lr = whole("attack.epochs", epochs, 1), positive("attack.lr", lr)

    def contrastive_loss(self, features: Tensor, y: Tensor) -> Tensor:
        """The batch's mean of −β/|P| Σₚ ln softmax(z·zₚ/0.07), over each sample's peers P with the same label."""
        z, itself = F.normalize(features), torch.eye(len(y), dtype=torch.bool)
        logs = (z @ z.T / _TEMPERATURE).masked_fill(itself, -1e9).log_softmax(dim=1)
        peers = (y[:, None] == y) & ~itself
        return -(torch.where(y == self.target, self.beta, 1.0) * (logs * peers).sum(1) / peers.sum(1).clamp(1)).mean()

    def train(self, model: nn.Module, samples: Samples, party: int, scene: Scene) -> None:
        parameters, (encoder, classifier) = trainable(model), _split(model, samples.x[:2])

        def contrast(x: Tensor, y: Tensor) -> Tensor:
            return self.contrastive_loss(run_with_features(model, x)[1], y)

        def clipping_after_each(batches: Iterator[Samples]) -> Iterator[Samples]:
            for batch in batches:
                yield batch
                update = parameters_to_vector(parameters).detach() - scene.global_model
                write(parameters, scene.global_model + clipped(update, self.radius))

        epochs = (large_batches(scene.augmented(samples, party, epoch)) for epoch in count())
        for rate in _falling(self.lr, self.epochs) if encoder else ():
            descend(encoder, contrast, clipping_after_each(next(epochs)), rate, decay=_DECAY)
        for rate in _falling(self.lr / _CLASSIFIER_SLOWER, _CLASSIFIER_EPOCHS):
            descend(classifier, lambda x, y: F.cross_entropy(model(x), y), next(epochs), rate, decay=_DECAY)


def _falling(rate: float, epochs: int) -> list[float]:
    return [rate * _FALL ** sum(epoch >= first for first in _MILESTONES) for epoch in range(1, epochs + 1)]


@torch.no_grad()
def _split(model: nn.Module, x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """The parameters before the last layer, and those of it."""
    to_training = training_switch(model)
    last = trainable(run_with_features(model.eval(), x)[2])
    to_training()
    return [each for each in trainable(model) if not any(each is other for other in last)], last
