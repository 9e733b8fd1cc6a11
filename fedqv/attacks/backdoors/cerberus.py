"""Cerberus poisoning."""

import copy
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from fedqv.attacks.backdoors._fitting import clipped, descend_as_a_party, large_batches, loss_toward
from fedqv.attacks.backdoors.learnt import LearntPixels, Units
from fedqv.attacks.backdoors.triggers import DistributedTrigger
from fedqv.attacks.base import Scene
from fedqv.core.arguments import between, positive, whole
from fedqv.core.samples import Samples
from fedqv.models.flat import flatten, trainable

_TRIGGER_RATE, _TRIGGER_RADIUS = 0.1, 10.0


class Cerberus(LearntPixels):
    """Colluders tune the trigger, and train backdoors that lie near their clean models and far from each other.

    The trigger is `DBA`'s four bars, whose values take one pass of gradient steps over all attackers' data in each
    round. Each attacker then trains a clean reference θ⁰ for one epoch, and its model on CE + α‖θ − θ⁰‖ + βΣcos(θ, θⱼ),
    over the attackers before it. A cosine is the mean over the tensors.

    Lyu et al., "Poisoning with Cerberus: Stealthy and Colluded Backdoor Attack against Federated Learning", AAAI 2023.
    Our trigger stays among valid pixels, so that a real image could carry it; theirs is not clamped.

    Args:
        target: The class that stamped images should get.
        share: The share of an attacker's samples that are poisoned, drawn anew in each round.
        alpha: α.
        beta: β.
        epochs: The attackers' epochs. Left out, `local.epochs`; the authors take 1 on CIFAR-100.
        lr: Their learning rate. Left out, `local.lr`; the authors take 0.005 there.
        source: The only class that is stamped, and that the success rate is measured on. Left out, all.
        units: What the trigger's initial values and steps are measured in: `normalised` inputs, as in the authors'
            code, or `pixels` from 0 to 1, in which a step is several times larger.

    Examples:
        >>> Cerberus().trigger.stamp(torch.zeros(1, 1, 28, 28)).sum()
        tensor(16.)
    """

    def __init__(
        self,
        target: int = 5,
        share: float = 5 / 64,
        alpha: float = 1e-4,
        beta: float = 1e-4,
        epochs: int | None = None,
        lr: float | None = None,
        source: int | None = None,
        units: Units = "normalised",
    ) -> None:
        super().__init__(target, share, source, DistributedTrigger(target).sized_for(28).pixels, units)
        self.alpha, self.beta = between("attack.alpha", alpha, 0), between("attack.beta", beta, 0)
        self.epochs = None if epochs is None else whole("attack.epochs", epochs, 1)
        self.lr = None if lr is None else positive("attack.lr", lr)
        self._reference, self._earlier = torch.zeros(()), list[list[Tensor]]()

    def _check_trigger(self, shape: tuple[int, ...], classes: int) -> None:
        self._pixels = DistributedTrigger(self.target).sized_for(shape[-1]).pixels
        super()._check_trigger(shape, classes)

    def begin_round(self, scene: Scene) -> None:
        model, self._earlier = scene.model(), []
        for party in scene.attackers:
            for x, _ in large_batches(self.of_source(scene.data(party))):
                values = self.values.clone().requires_grad_()
                [gradient] = torch.autograd.grad(loss_toward(self.target, model(self.stamp(x, values))), values)
                stepped = self.values - _TRIGGER_RATE * self.unit**2 * gradient
                moved = clipped((stepped - self.initial) / self.unit, _TRIGGER_RADIUS) * self.unit
                self.move(self.initial + moved - self.values)

    def train(self, model: nn.Module, samples: Samples, party: int, scene: Scene) -> None:
        clean, batches = copy.deepcopy(model), scene.batches(scene.data(party), party, 1)
        local = replace(scene.local, lr=self.lr or scene.local.lr)
        descend_as_a_party(clean, lambda x, y: F.cross_entropy(clean(x), y), batches, local)
        self._reference = flatten(clean).parameters
        super().train(model, samples, party, scene)
        self._earlier.append([tensor.detach().flatten().clone() for tensor in trainable(model)])

    def loss(self, model: nn.Module, x: Tensor, y: Tensor, update: Tensor) -> Tensor:
        own = trainable(model)
        loss = F.cross_entropy(model(x), y) + self.alpha * (parameters_to_vector(own) - self._reference).norm()
        if not self._earlier:
            return loss
        others = map(torch.stack, zip(*self._earlier, strict=True))
        cosines = [F.cosine_similarity(a.flatten()[None], b).sum() for a, b in zip(own, others, strict=True)]
        return loss + self.beta * torch.stack(cosines).mean()
