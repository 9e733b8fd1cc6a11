"""The base of attacks that work with the model itself."""

from itertools import cycle

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from fedqv.attacks.base import Attack, Scene
from fedqv.core.samples import Samples
from fedqv.models.flat import trainable, write


class TrainingAttack(Attack):
    """An attack with a say in its own training. Its models take raw inputs, with pixels on the [0, 1] scale.

    If it overrides `loss`, `project` or `train`, or sets `epochs` or `lr`, the attackers train in plain PyTorch on the
    CPU. Honest parties keep their engine.

    Examples:
        >>> class PGD(TrainingAttack):
        ...     def project(self, update):
        ...         return update * (2 / update.norm()).clamp(max=1)
        >>> PGD().project(torch.tensor([3.0, 4.0]))
        tensor([1.2000, 1.6000])
    """

    learns_trigger: bool = False
    """True to have `asr_unpoisoned` logged: the trigger's success on the model as it was before the first attack."""
    epochs: int | None = None
    """The attackers' own number of epochs, in place of `local.epochs`."""
    lr: float | None = None
    """Their own rate, in place of `local.lr`."""
    project_every: int = 1
    """`project` follows every so many steps, and each epoch's last."""

    def withhold(self, training: Samples) -> Tensor | None:
        """Before round 1: (samples,) bool, those of all training samples that no party, nor the server, shall hold.

        Args:
            training: All training samples, not normalised.
        """
        return None

    def victims(self, held_out: Samples) -> Samples | None:
        """What the success rate is measured on, in place of all test or validation samples. The trigger stamps it.

        Args:
            held_out: The test set or the validation split, not normalised.
        """
        return None

    def begin_round(self, scene: Scene) -> None:
        """Called before the attackers train, to learn a trigger for example.

        Args:
            scene: What the attackers know at the start of the round.
        """

    def loss(self, model: nn.Module, x: Tensor, y: Tensor, update: Tensor) -> Tensor:
        """What a step minimises.

        Args:
            model: The attacker's model, which takes raw inputs.
            x: A batch of inputs from `poison_data`.
            y: Their labels.
            update: (d,): the model minus the global one. It has a gradient.
        """
        return F.cross_entropy(model(x), y)

    def project(self, update: Tensor) -> Tensor:
        """(d,): what the update becomes after a step.

        Args:
            update: (d,): the attacker's model minus the global one, without a gradient.
        """
        return update

    def train(self, model: nn.Module, samples: Samples, party: int, scene: Scene) -> None:
        """Train one attacker's copy of the global model in place.

        Args:
            model: The copy, in training mode. It takes raw inputs.
            samples: What `poison_data` returned.
            party: The attacker's id.
            scene: What the attackers know at the start of the round.
        """
        parameters, mask, local = trainable(model), self.gradient_mask(scene), scene.local
        masks = () if mask is None else mask.split([parameter.numel() for parameter in parameters])
        optimizer = torch.optim.SGD(parameters, self.lr or local.lr, local.momentum)
        epochs = self.epochs or local.epochs
        steps = sum(1 for _ in scene.batches(samples, party, 1))
        for step, (x, y) in zip(cycle(range(1, steps + 1)), scene.batches(samples, party, epochs)):
            optimizer.zero_grad()
            weights = parameters_to_vector(parameters)
            loss = self.loss(model, x, y, update := weights - scene.global_model)
            if local.weight_decay or local.proximal:
                loss = loss + (local.weight_decay * weights.dot(weights) + local.proximal * update.dot(update)) / 2
            loss.backward()
            for parameter, part in zip(parameters, masks, strict=False):
                if parameter.grad is not None:
                    parameter.grad.mul_(part.view(parameter.shape))
            optimizer.step()
            if type(self).project is not TrainingAttack.project and (step == steps or step % self.project_every == 0):
                update = parameters_to_vector(parameters).detach() - scene.global_model
                write(parameters, scene.global_model + self.project(update))

    @property
    def trains_itself(self) -> bool:
        """Whether the engine cannot train its parties."""
        hooks = ("loss", "project", "train", "epochs", "lr")
        found = (vars(self).get(name, getattr(type(self), name)) for name in hooks)
        return any(own is not getattr(TrainingAttack, name) for name, own in zip(hooks, found, strict=True))
