"""Krum and Multi-Krum."""

import warnings

from torch import Tensor

from fedqv.aggregators._guards import private
from fedqv.aggregators._math.matrix import lowest, ranking_distances, weighted_sum
from fedqv.aggregators.assuming import AssumesAttackers
from fedqv.aggregators.base import Vote
from fedqv.core.arguments import positive, whole
from fedqv.core.errors import require
from fedqv.core.reports import Outcome, Reports
from fedqv.voting import shares


def krum_scores(squared: Tensor, f: int) -> Tensor:
    """Each row's summed squared distance to its n − f − 2 nearest others, or to one if that leaves none."""
    neighbours = max(1, len(squared) - f - 2)
    return squared.sort(dim=1).values[:, 1 : neighbours + 1].sum(dim=1)


class MultiKrum(AssumesAttackers):
    """The plain mean of the updates that lie closest to their neighbours.

    An update's score is its summed squared distance to the n − f − 2 nearest others, and the `keep` lowest are
    averaged. If screening leaves under f + 3 parties, f is lowered to fit; under three, all are averaged.

    Blanchard et al., "Machine Learning with Adversaries: Byzantine Tolerant Gradient Descent", NeurIPS 2017.

    Args:
        f: The number of attackers assumed in a round. Left out, as many as the run leads one to expect.
        keep: How many updates are averaged. Left out, n − f − 2, as in the FedQV authors' code.
        power: The power of the distances in a score. The Bucketing paper's code has 4.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> MultiKrum(f=1)(toy_reports([[0], [2], [3], [7], [90]])).update
        tensor([2.5000])
    """

    averages_buffers = False

    def __init__(self, f: int | None = None, keep: int | None = None, power: float = 2.0) -> None:
        super().__init__(f)
        self.power = positive(f"{type(self).__name__}.power", power)
        self.keep = None if keep is None else whole(f"{type(self).__name__}.keep", keep, least=1)

    def most_attackers(self, per_round: int) -> int:
        return (per_round - 3) // 2

    def check(self, per_round: int) -> None:
        name = type(self).__name__
        require(
            per_round >= self.f + 3,
            f"{name} with f = {self.f} needs at least f + 3 = {self.f + 3} updates a round, not {per_round}; "
            "lower f or raise per_round",
        )
        require(
            self.keep is None or self.keep <= per_round,
            f"{name}.keep is {self.keep} but a round has {per_round} updates; lower keep or raise per_round",
        )
        if per_round < 2 * self.f + 3:
            message = f"{name} with f = {self.f} has no guarantee below 2f + 3 = {2 * self.f + 3} updates a round"
            warnings.warn(message, stacklevel=2)

    def kept(self, count: int) -> int:
        """How many of `count` updates are kept."""
        if count < 3:
            return count
        return max(1, count - self.f - 2) if self.keep is None else min(self.keep, count)

    def select(self, reports: Reports) -> Tensor:
        """(n,) bool: the parties that are kept."""
        return self._select_by_score(reports)[0]

    def aggregate(self, reports: Reports) -> Outcome:
        selected, details = self._selection(reports)
        weights = shares(selected)
        return Outcome(weighted_sum(reports.updates, weights), weights, details)

    def join_vote(self, reports: Reports, vote: Vote) -> Outcome:
        """The parties that it keeps hold the whole vote among themselves."""
        selected, details = self._selection(private(reports, self))
        weighing = vote(among=selected)
        return Outcome(weighted_sum(reports.updates, weighing.weights), weighing.weights, weighing.details | details)

    def check_as_defence(self, per_round: int) -> int:
        self.check(per_round)
        return self.kept(per_round)

    def _selection(self, reports: Reports) -> tuple[Tensor, dict[str, Tensor]]:
        """`select`, with the scores as details, unless a subclass selects in its own way."""
        return self._select_by_score(reports) if type(self).select is MultiKrum.select else (self.select(reports), {})

    def _select_by_score(self, reports: Reports) -> tuple[Tensor, dict[str, Tensor]]:
        scores = krum_scores(ranking_distances(reports.updates) ** (self.power / 2), self.f)
        return lowest(scores, self.kept(len(reports)), reports.parties), {"suspicion": scores}


class Krum(MultiKrum):
    """The one update that lies closest to its neighbours.

    Multi-Krum that keeps one.

    Blanchard et al., "Machine Learning with Adversaries: Byzantine Tolerant Gradient Descent", NeurIPS 2017.

    Args:
        f: The number of attackers assumed in a round. Left out, as many as the run leads one to expect.
        power: The power of the distances in a score. The Bucketing paper's code has 4.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> Krum(f=1)(toy_reports([[0], [2], [3], [7], [90]])).update
        tensor([2.])
    """

    def __init__(self, f: int | None = None, power: float = 2.0) -> None:
        super().__init__(f, keep=1, power=power)
