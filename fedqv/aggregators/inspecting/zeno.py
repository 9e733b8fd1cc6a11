"""Zeno."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fedqv.aggregators._math.matrix import lowest, norms, weighted_sum
from fedqv.aggregators.assuming import AssumesAttackers
from fedqv.aggregators.inspecting._server import server_of
from fedqv.core.arguments import between, whole
from fedqv.core.errors import require
from fedqv.core.randomness import stream
from fedqv.core.reports import Outcome, Reports
from fedqv.models.handling import logits_of
from fedqv.voting import shares


class Zeno(AssumesAttackers):
    """Drops the updates that lower the loss on a batch of the server's samples least.

    The score is loss(w) − loss(w + uᵢ) − ρ‖uᵢ‖², on a fresh batch in each round. All but the f lowest are averaged: at
    least one.

    Xie, Koyejo and Gupta, "Zeno: Distributed Stochastic Gradient Descent with Suspicion-based Fault-tolerance", ICML
    2019.

    Args:
        f: The number of updates dropped: at least that of the attackers. Left out, as many as the run leads one to
            expect.
        samples: The size of the batch.
        rho: ρ. Left out, 0.1 divided by the number of parameters, which is the authors' value for single steps.

    Examples:
        >>> from fedqv.testing import toy_models
        >>> Zeno()(toy_models([[1, 0], [0, 1]])).weights.tolist()
        [1.0, 0.0]
    """

    averages_buffers = False
    needs_server_data = True

    def __init__(self, f: int | None = None, samples: int = 4, rho: float | None = None) -> None:
        super().__init__(f)
        self.samples = whole("Zeno.samples", samples, least=1)
        self.rho = None if rho is None else between("Zeno.rho", rho, 0)

    def check(self, per_round: int) -> None:
        require(
            per_round > self.f,
            f"Zeno with f = {self.f} needs more than f updates a round, not {per_round}; lower f or raise per_round",
        )

    @torch.no_grad()
    def aggregate(self, reports: Reports) -> Outcome:
        server = server_of(reports)
        rows = stream(reports.seed, "zeno", reports.round).permutation(len(server.data.y))[: self.samples]

        def loss(update: Tensor | None) -> Tensor:
            return F.cross_entropy(logits_of(server.model(update), server.data.x[rows]).double(), server.data.y[rows])

        rho = 0.1 / len(reports.global_model) if self.rho is None else self.rho
        gains = loss(None) - torch.stack(list(map(loss, reports.updates))) - rho * norms(reports.updates).square()
        suspicion = (-gains).nan_to_num(math.inf)
        weights = shares(lowest(suspicion, max(1, len(reports) - self.f), reports.parties))
        return Outcome(weighted_sum(reports.updates, weights), weights, {"gain": gains, "suspicion": suspicion})
