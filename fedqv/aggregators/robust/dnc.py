"""Divide and conquer."""

import math

import torch
from torch import Tensor

from fedqv.aggregators._math.many import MANY
from fedqv.aggregators._math.matrix import gram, weighted_sum
from fedqv.aggregators.assuming import AssumesAttackers
from fedqv.core.arguments import positive, whole
from fedqv.core.errors import require
from fedqv.core.randomness import stream
from fedqv.core.reports import Outcome, Reports
from fedqv.voting import shares


class DnC(AssumesAttackers):
    """Drops the updates that lie furthest out along the main direction of spread, in random sets of coordinates.

    Each trial centres the updates on some coordinates and keeps the ⌊n − c·f⌋ with the least squared projection on the
    top singular vector, or one if screening leaves fewer. Those kept in every trial are averaged; if none is, the round
    is empty.

    Shejwalkar and Houmansadr, "Manipulating the Byzantine: Optimizing Model Poisoning Attacks and Defenses for
    Federated Learning", NDSS 2021.

    Args:
        f: The number of attackers assumed in a round. Left out, as many as the run leads one to expect.
        filtering: c, the updates dropped in a trial for each attacker assumed.
        trials: How many sets of coordinates are drawn.
        coordinates: How many coordinates are in a set.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> DnC(f=1)(toy_reports([[1], [3], [90]])).update
        tensor([2.])
    """

    averages_buffers = False

    def __init__(self, f: int | None = None, filtering: float = 1.0, trials: int = 5, coordinates: int = 2000) -> None:
        super().__init__(f)
        self.filtering = positive("DnC.filtering", filtering)
        self.trials = whole("DnC.trials", trials, least=1)
        self.coordinates = whole("DnC.coordinates", coordinates, least=1)

    def most_attackers(self, per_round: int) -> int:
        return min(super().most_attackers(per_round), math.floor((per_round - 1) / self.filtering))

    def check(self, per_round: int) -> None:
        require(
            per_round >= self.filtering * self.f + 1,
            f"DnC with f = {self.f} needs at least filtering·f + 1 = {self.filtering * self.f + 1:g} updates a round, "
            f"not {per_round}; lower f or filtering, or raise per_round",
        )

    def aggregate(self, reports: Reports) -> Outcome:
        count, columns = reports.updates.shape
        keep = max(1, math.floor(count - self.filtering * self.f))
        random = stream(reports.seed, "dnc-coordinates", reports.round)
        # Beside one huge update the other scores differ by rounding alone, which must not depend on the rows' order.
        by_id = reports.parties.argsort()
        worst_rank = torch.zeros(count, dtype=torch.int64)
        for _ in range(self.trials):
            chosen = torch.from_numpy(random.choice(columns, min(self.coordinates, columns), replace=False))
            ranks = _outlier_scores(reports.updates[:, chosen][by_id]).argsort(stable=True).argsort()
            worst_rank[by_id] = worst_rank[by_id].maximum(ranks)
        weights = shares(worst_rank < keep)
        return Outcome(weighted_sum(reports.updates, weights), weights, {"suspicion": worst_rank.double()})


def _outlier_scores(rows: Tensor) -> Tensor:
    """Squared projections on the top singular vector, up to a common factor."""
    products = gram(rows, origin=torch.from_numpy(rows.numpy().mean(axis=0, dtype="float64")))
    if len(rows) < MANY or not products.any():
        return (products * torch.linalg.eigh(products).eigenvectors[:, -1]).sum(dim=1).square()
    from scipy.sparse.linalg import eigsh

    _, top = eigsh(products.numpy(), k=1, v0=stream(0, "dnc-start").normal(size=len(rows)), tol=1e-10)
    return torch.from_numpy(products.numpy() @ top[:, 0]).square()
