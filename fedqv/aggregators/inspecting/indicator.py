"""BackdoorIndicator."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from fedqv.aggregators._math.matrix import weighted_sum
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.inspecting._server import server_of
from fedqv.aggregators.server import Server
from fedqv.core.arguments import between, positive, whole
from fedqv.core.randomness import seeded_torch, stream, stream_key
from fedqv.core.reports import Outcome, Reports
from fedqv.core.samples import Samples
from fedqv.models.flat import flatten, join, statistics, trainable, write
from fedqv.models.handling import logits_of
from fedqv.voting import shares

_BATCH, _MOMENTUM = 64, 0.9


class BackdoorIndicator(Aggregator):
    """Plants a task of its own in the model that it sends out, and drops the parties whose models keep it for a class.

    Honest training forgets such a task, and training a backdoor preserves it for the target. In each round the server
    trains on fixed foreign images with balanced random labels, by CE + λ‖θ − w‖. It keeps the resulting BatchNorm
    statistics to itself, and tests the returned models with them. The others are averaged plainly. It is meant for a
    trained model with BatchNorm, and for an honest rate near 0.1, at which the task is forgotten within a round.

    Li and Dai, "BackdoorIndicator: Leveraging OOD Data for Proactive Backdoor Detection in Federated Learning", USENIX
    Security 2024. The column `indicator_acc` shows whether the task was learnt; if not, lower `anchor` or take a larger
    model. Our server's rate is constant, and has no weight decay beside the anchor.

    Args:
        samples: The number of images.
        epochs: The passes over them in each round.
        lr: The rate of SGD, which has momentum 0.9 and batches of 64.
        anchor: λ.
        threshold: A model is dropped if its accuracy on any class of the task reaches this share.
        images: The built-in data set that they come from, such as cifar10 for a run on fashion-mnist. Left out, they
            are noise, which needs no download and fits any data, but which honest training hardly forgets.

    Examples:
        >>> from fedqv.testing import toy_models
        >>> BackdoorIndicator()(toy_models([[0, 0], [9, 0]])).details["indicator"].tolist()
        [1.0, 1.0]
    """

    needs_trained_model = True
    averages_buffers = False

    def __init__(
        self,
        samples: int = 800,
        epochs: int = 200,
        lr: float = 0.005,
        anchor: float = 0.2,
        threshold: float = 0.95,
        images: str | None = None,
    ) -> None:
        self.samples = whole("BackdoorIndicator.samples", samples, least=2)
        self.epochs = whole("BackdoorIndicator.epochs", epochs, least=1)
        self.lr = positive("BackdoorIndicator.lr", lr)
        self.anchor = between("BackdoorIndicator.anchor", anchor, 0)
        self.threshold = between("BackdoorIndicator.threshold", threshold, 0, 1)
        self.images = images
        self._statistics: Tensor | None = None  # Of this round alone, so no checkpoint needs them.
        self._planted = math.nan

    def metrics(self) -> dict[str, float]:
        return {"indicator_acc": self._planted}

    def before_round(self, server: Server) -> Tensor:
        (x, y), model = self._task(server), server.model_to_train()
        parameters, start = trainable(model), flatten(model).parameters
        optimizer = torch.optim.SGD(parameters, self.lr, _MOMENTUM)
        with seeded_torch(stream_key(server.seed, "indicator training", server.round)), torch.enable_grad():
            for _ in range(self.epochs):
                for rows in torch.randperm(len(y)).tensor_split(-(-len(y) // _BATCH)):
                    optimizer.zero_grad()
                    distance = (parameters_to_vector(parameters) - start).norm()
                    (F.cross_entropy(logits_of(model, x[rows]), y[rows]) + self.anchor * distance).backward()
                    optimizer.step()
        with torch.no_grad():
            self._planted = 100 * (logits_of(model.eval(), x).argmax(dim=1) == y).double().mean().item()
        trained = flatten(model)
        diverged = not trained.parameters.isfinite().all()
        self._statistics = None if diverged else join(statistics(model), torch.float32)
        return torch.zeros_like(start) if diverged else trained.parameters - start

    @torch.no_grad()
    def aggregate(self, reports: Reports) -> Outcome:
        server = server_of(reports)
        x, y = self._task(server)

        def best_accuracy(update: Tensor) -> Tensor:
            model = server.model(update)
            if self._statistics is not None:
                write(statistics(model), self._statistics)
            right = logits_of(model, x).argmax(dim=1) == y
            return (y.bincount(right.double()) / y.bincount()).max()

        indicator = torch.stack(list(map(best_accuracy, reports.updates)))
        weights = shares(indicator < self.threshold)
        return Outcome(
            weighted_sum(reports.updates, weights), weights, {"indicator": indicator, "suspicion": indicator}
        )

    @torch.no_grad()
    def _task(self, server: Server) -> Samples:
        draw = server.noise if self.images is None else partial(server.images, self.images)
        x = draw(self.samples, stream(server.seed, "indicator"))
        return Samples(x, torch.arange(self.samples) % logits_of(server.model(), x[:2]).shape[1])
