"""The covariance-bound agnostic filter."""

import math

import torch

from fedqv.aggregators._math.matrix import squared_distances, weighted_sum
from fedqv.aggregators.assuming import AssumesAttackers
from fedqv.core.errors import require
from fedqv.core.reports import Outcome, Reports
from fedqv.voting import shares


class CAF(AssumesAttackers):
    """Again and again, takes weight from the updates that lie furthest along the main direction of spread.

    Weights cᵢ start at 1. While Σc > n − 2f, with the weighted mean m and the weighted covariance's top eigenpair
    (λ, v), cᵢ is multiplied by 1 − tᵢ/max t, where tᵢ = (v·(uᵢ − m))². The m with the least λ is returned.

    Allouah, Guerraoui and Stephan, "Towards Trustworthy Federated Learning with Untrusted Participants", ICML 2025.

    Their code takes one power iteration from a random start. We solve for v exactly, take the maximum over the updates
    that still have a weight, and return the mean for f = 0.

    Args:
        f: The number of attackers assumed in a round. Left out, as many as the run leads one to expect.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> CAF(f=1)(toy_reports([[0], [0], [0], [10]])).update
        tensor([0.])
    """

    averages_buffers = False

    def __init__(self, f: int | None = None) -> None:
        super().__init__(f)

    def check(self, per_round: int) -> None:
        require(
            per_round > 2 * self.f,
            f"CAF with f = {self.f} needs more than 2f updates a round, not {per_round}; lower f or raise per_round",
        )

    def aggregate(self, reports: Reports) -> Outcome:
        squared, trust = squared_distances(reports.updates), torch.ones(len(reports), dtype=torch.float64)
        best, least = shares(trust), math.inf
        while trust.sum() > max(0, len(reports) - 2 * self.f):
            live = trust > 0
            weights, distances = shares(trust[live]), squared[live][:, live]
            from_mean = distances @ weights
            centred = (from_mean[:, None] + from_mean - distances - weights @ from_mean) / 2
            values, vectors = torch.linalg.eigh(weights.sqrt()[:, None] * centred * weights.sqrt())
            if values[-1] < least:
                best, least = shares(trust), float(values[-1])
            along = centred @ (weights.sqrt() * vectors[:, -1])
            if not along.any():
                break
            trust[live] *= 1 - (along / along.abs().max()).square()
        return Outcome(weighted_sum(reports.updates, best), best)
