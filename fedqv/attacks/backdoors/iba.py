"""The irreversible backdoor attack."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedqv.attacks.backdoors._fitting import descend, doubled_loss, loss_toward, success
from fedqv.attacks.backdoors.stamped import Backdoor
from fedqv.attacks.base import Scene
from fedqv.attacks.training import TrainingAttack
from fedqv.core.arguments import fraction, positive, require_class, whole
from fedqv.core.errors import require
from fedqv.core.randomness import seeded_torch, stream_key
from fedqv.core.samples import Samples
from fedqv.models.flat import trainable

_DECAY, _LEAST_EPSILON, _STAMPED_AT_ONCE = 0.999, 0.05, 500


class IBA(TrainingAttack, Backdoor):
    """Learns a generator of faint noise that forces the target, and only then trains the model to obey it.

    The trigger is clamp(x + εG(x)). At first an attacker trains honestly, and then trains G against its frozen model.
    Once that succeeds often enough, attackers train on ½CE(clean) + ½CE(stamped), and G in every second round. After k
    such rounds, ε is max(0.05, ε₀·0.999ᵏ). Our G is a small convolutional autoencoder that fits any image size.

    Nguyen et al., "IBA: Towards Irreversible Backdoor Attacks in Federated Learning", NeurIPS 2023. Our G has GroupNorm
    where theirs has BatchNorm, so that an image's trigger does not depend on its batch. Their G for MNIST also
    normalises its output, and learns faster. There they clamp the normalised image to [−1, 1], which changes white
    pixels by far more than ε; we clamp to valid pixels, as they do on CIFAR-10. On a small network G may never pass the
    gate, and the run is then marked as one whose attack never began.

    Args:
        target: The class that stamped images should get.
        epsilon: ε₀, in normalised units.
        ready: The local success rate, as a share, from which the model is poisoned.
        generator_epochs: The epochs of each training of G.
        generator_lr: Its learning rate. On CIFAR-10 the authors take 10 epochs at 0.0001.
        source: The only class that is stamped, and that the success rate is measured on. Left out, all.

    Examples:
        >>> attack = IBA(epsilon=0.25)
        >>> attack.check((1, 28, 28), classes=10)
        >>> bool(attack.stamp(torch.zeros(1, 1, 28, 28)).max() <= 0.25)
        True
    """

    learns_trigger = True

    def __init__(
        self,
        target: int = 5,
        epsilon: float = 0.3,
        ready: float = 0.85,
        generator_epochs: int = 3,
        generator_lr: float = 0.001,
        source: int | None = None,
    ) -> None:
        super().__init__(target, source=source)
        self.trigger = self
        self.epsilon, self.ready = positive("attack.epsilon", epsilon), fraction("attack.ready", ready)
        self.generator_epochs = whole("attack.generator_epochs", generator_epochs, 1)
        self.generator_lr = positive("attack.generator_lr", generator_lr)
        self._generator, self._unit = nn.Sequential(), torch.ones(())
        self._is_ready, self._poisoned_rounds = False, 0

    def _check_trigger(self, shape: tuple[int, ...], classes: int) -> None:
        require(len(shape) == 3, f"attack: IBA needs images, but the samples have shape {tuple(shape)}")
        require_class("attack.target", self.target, classes)
        with seeded_torch(stream_key(0, "generator")):
            self._generator = _autoencoder(shape[0])

    def use_normalisation(self, mean: Tensor, std: Tensor) -> None:
        self._unit = std

    @torch.no_grad()
    def stamp(self, x: Tensor) -> Tensor:
        return torch.cat([self._perturbed(part) for part in x.split(_STAMPED_AT_ONCE)])

    def poison_data(self, samples: Samples, party: int, scene: Scene) -> Samples:
        return samples

    def begin_round(self, scene: Scene) -> None:
        self._poisoned_rounds += self._is_ready

    def loss(self, model: nn.Module, x: Tensor, y: Tensor, update: Tensor) -> Tensor:
        if not self._poisoned_rounds:
            return F.cross_entropy(model(x), y)
        return doubled_loss(model, self, Samples(x, y), self.of_source(Samples(x, y)))

    def train(self, model: nn.Module, samples: Samples, party: int, scene: Scene) -> None:
        super().train(model, samples, party, scene)
        samples = self.of_source(samples)
        self.has_poisoned |= self._poisoned_rounds > 0 and len(samples.y) > 0
        if (
            self._poisoned_rounds % 2
            or not len(samples.y)
            or not all(each.isfinite().all() for each in trainable(model))
        ):
            return
        model.eval()
        descend(
            self._generator.parameters(),
            lambda x, _: loss_toward(self.target, model(self._perturbed(x))),
            scene.batches(samples, party, self.generator_epochs),
            self.generator_lr,
        )
        self._is_ready = self._is_ready or success(model, self, samples) >= self.ready

    def state_dict(self) -> dict[str, Any]:
        return {"generator": dict(self._generator.state_dict()), "stage": (self._is_ready, self._poisoned_rounds)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._generator.load_state_dict(state_dict["generator"])
        self._is_ready, self._poisoned_rounds = state_dict["stage"]

    def _perturbed(self, x: Tensor) -> Tensor:
        epsilon = max(min(_LEAST_EPSILON, self.epsilon), self.epsilon * _DECAY**self._poisoned_rounds)
        noise = self._generator(x)[..., : x.shape[2], : x.shape[3]].nan_to_num(0)
        return (x + epsilon * self._unit * noise).clamp(0, 1)


def _autoencoder(channels: int) -> nn.Sequential:
    """Its output is at least as large as its input. GroupNorm keeps an image's noise independent of its batch."""
    layers = [
        nn.Conv2d(channels, 16, 3, stride=2, padding=1),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.ConvTranspose2d(32, 16, 4, stride=2, padding=1),
    ]
    blocks = [part for layer in layers for part in (layer, nn.GroupNorm(4, layer.out_channels), nn.ReLU())]
    return nn.Sequential(*blocks, nn.ConvTranspose2d(16, channels, 4, stride=2, padding=1), nn.Tanh())
