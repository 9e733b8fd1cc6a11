"""The model and the data as attackers get them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from fedqv.attacks.base import Scene
from fedqv.config.settings import Settings
from fedqv.core.errors import PluginError
from fedqv.core.randomness import stream_key
from fedqv.core.samples import Samples
from fedqv.data import FederatedData
from fedqv.local.engine import Job
from fedqv.models.copying import duplicate
from fedqv.models.handling import logits_of
from fedqv.models.modes import training_switch


class WithNormalisation(nn.Module):
    """A model, `network`, that takes raw inputs."""

    def __init__(self, network: nn.Module, normalise: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.network, self.normalise = network, normalise
        self._to_training = training_switch(network)

    def __deepcopy__(self, memo: dict[int, Any]) -> "WithNormalisation":
        # Attacks copy their models with `deepcopy`, which alone would lose hooks and share closures.
        twin = WithNormalisation.__new__(WithNormalisation)
        vars(twin).update(duplicate(vars(self)))
        return twin

    def train(self, mode: bool = True) -> Self:
        """The parts that the model's author has set to `eval()` stay so."""
        if mode:
            self._to_training()
        else:
            self.network.train(False)
        self.training = mode
        return self

    def forward(self, x: Tensor) -> Tensor:
        return logits_of(self.network, self.normalise(x))


@dataclass(frozen=True)
class AttackersMeans:
    """What stands behind the functions of a `Scene`."""

    settings: Settings
    federated: FederatedData
    global_model: nn.Module
    attackers: tuple[int, ...]
    round: int

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # An attack that copies its scene or its model must not copy the data set.
        return self

    def scene(self, parameters: Tensor, last_update: Tensor | None, last_round: int) -> Scene:
        """What the attackers know of a round that starts from these trainable parameters."""
        return Scene(
            round=self.round,
            last_round=last_round,
            seed=self.settings.seed,
            population=self.settings.data.parties,
            attackers=self.attackers,
            classes=self.federated.dataset.classes,
            global_model=parameters,
            last_update=last_update,
            model=self.model,
            data=self.data,
            batches=self.batches,
            local=self.settings.local,
            server_lr=self.settings.server_lr,
        )

    def copy(self) -> nn.Module:
        """The global model, in the modes that its author set."""
        return WithNormalisation(duplicate(self.global_model), self._normalise)

    def model(self) -> nn.Module:
        return self.copy().eval()

    def data(self, party: int) -> Samples:
        if party not in self.attackers:
            raise PluginError(f"scene.data({party}): that party is honest; choose from scene.attackers")
        return Samples(*(tensor.clone() for tensor in self.federated.party(party)))

    def batches(self, samples: Samples, party: int, epochs: int) -> Iterator[Samples]:
        job, local = Job(samples, self.key(party)), replace(self.settings.local, epochs=epochs)
        for order in torch.from_numpy(job.epoch_orders(local)):
            yield from (Samples(samples.x[rows], samples.y[rows]) for rows in order.split(local.batch_size))

    def key(self, party: int) -> int:
        """The one that the engine would have got."""
        return stream_key(self.settings.seed, "party training", self.round, party)

    def _normalise(self, x: Tensor) -> Tensor:
        return self.federated.normalise(x)
