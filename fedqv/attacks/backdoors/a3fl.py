"""A3FL."""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedqv.attacks.backdoors._fitting import descend, large_batches, loss_toward
from fedqv.attacks.backdoors.learnt import LearntPixels, Units
from fedqv.attacks.base import Scene
from fedqv.core.arguments import between, whole
from fedqv.core.samples import Samples
from fedqv.models.flat import trainable

_PATCH = tuple((row, column, 0.5) for row in range(2, 7) for column in range(2, 7))
_STEP, _UNLEARNING_RATE = 0.01, 0.01


class A3FL(LearntPixels):
    """Learns a patch that works on the global model, and also on a copy that was trained to ignore it.

    In each attacked round, one attacker steps the 5×5 patch t by −0.01·sign ∇[CE(w) + λs·CE(w′)], toward the target.
    Before every pass but the first, w′ is trained from w on stamped images with their true labels. s is the mean cosine
    between the two models' latest gradients, over the convolutions, or the weight matrices if there are none.

    Zhang et al., "A3FL: Adversarially Adaptive Backdoor Attacks to Federated Learning", NeurIPS 2023. That s follows
    their code; we could not check the paper's. Three details differ. t stays among valid pixels, where theirs is
    clamped to ±2. s takes the latest gradient of w, where their code never clears it, so that it sums up the search.
    w′ trains without their weight decay of 0.0005, which does next to nothing in so few steps.

    Args:
        target: The class that stamped images should get.
        share: The share of an attacker's samples that are poisoned, drawn anew in each round.
        passes: Passes over the attacker's data in each round. The search's time is proportional to them.
        unlearning: The epochs that train w′.
        weight: λ.
        source: The only class that is stamped, and that the success rate is measured on. Left out, all.
        units: What the trigger's initial values and steps are measured in: `normalised` inputs, as in the authors'
            code, or `pixels` from 0 to 1, in which a step is several times larger.

    Examples:
        >>> A3FL().trigger.stamp(torch.zeros(1, 1, 28, 28)).sum()
        tensor(12.5000)
    """

    def __init__(
        self,
        target: int = 5,
        share: float = 0.25,
        passes: int = 200,
        unlearning: int = 5,
        weight: float = 0.01,
        source: int | None = None,
        units: Units = "normalised",
    ) -> None:
        super().__init__(target, share, source, _PATCH, units)
        self.passes, self.unlearning = whole("attack.passes", passes, 1), whole("attack.unlearning", unlearning, 1)
        self.weight = between("attack.weight", weight, 0)

    def begin_round(self, scene: Scene) -> None:
        if (party := self._searcher(scene)) is None:
            return
        model, data = scene.model(), self.of_source(scene.data(party))
        judges: list[tuple[Any, nn.Module]] = [(1.0, model)]
        for number in range(self.passes):
            if number and self.weight:
                hardened = self._hardened(model, data)
                judges[1:] = [(self.weight * _gradient_cosine(model, hardened), hardened)]
            for x, _ in large_batches(data):
                model.zero_grad()
                stamped = self.stamp(x, values := self.values.clone().requires_grad_())
                loss = torch.stack([say * loss_toward(self.target, judge(stamped)) for say, judge in judges]).sum()
                loss.backward(inputs=[values, *trainable(model)])
                self.move(-_STEP * self.unit * torch.as_tensor(values.grad).sign())

    def _hardened(self, model: nn.Module, data: Samples) -> nn.Module:
        hardened = copy.deepcopy(model).train()
        batches = large_batches(Samples(self.stamp(data.x), data.y), self.unlearning)
        descend(trainable(hardened), lambda x, y: F.cross_entropy(hardened(x), y), batches, _UNLEARNING_RATE)
        return hardened.eval()


def _gradient_cosine(first: nn.Module, second: nn.Module) -> Tensor:
    gradients = [(a.grad, b.grad) for a, b in zip(trainable(first), trainable(second), strict=True)]
    pairs = [(a.to_dense(), b.to_dense()) for a, b in gradients if a is not None and b is not None]
    rank = max(a.ndim for a, _ in pairs)
    return torch.stack([F.cosine_similarity(a.flatten(), b.flatten(), 0) for a, b in pairs if a.ndim == rank]).mean()
