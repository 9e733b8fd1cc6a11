"""The authors' Multi-Krum and Trimmed-Mean, which both pick whole parties."""

import torch
from torch import Tensor

from fedqv.aggregators._math.matrix import lowest, squared_distances
from fedqv.aggregators.robust.krum import MultiKrum
from fedqv.core.errors import require
from fedqv.core.reports import Reports


class ReleasedMultiKrum(MultiKrum):
    """The authors' Multi-Krum: the plain mean of the parties in the closest pairs.

    It walks the n − f − 1 closest pairs, and keeps the first n − f − 2 parties that it meets. Pairs at exactly the
    same distance all count as the first of them, so identical attackers shrink the selection.

    Args:
        f: The number of attackers assumed in a round. Left out, as many as the run leads one to expect.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> ReleasedMultiKrum()(toy_reports([[0], [1], [4], [20], [22], [50]])).update
        tensor([7.0000])
    """

    averages_buffers = True

    def __init__(self, f: int | None = None) -> None:
        super().__init__(f)

    def select(self, reports: Reports) -> Tensor:
        if (count := len(reports)) < 3:
            return torch.ones(count, dtype=torch.bool)
        pairs = reports.parties.argsort()[torch.triu_indices(count, count, offset=1)]
        distances, order = squared_distances(reports.updates)[pairs[0], pairs[1]].sort(stable=True)
        walked = order[torch.searchsorted(distances, distances[: self.kept(count) + 1])]
        met = dict.fromkeys(pairs[:, walked].T.flatten().tolist())
        return torch.isin(torch.arange(count), torch.tensor(list(met)[: self.kept(count)]))


class ReleasedTrimmedMean(MultiKrum):
    """The authors' Trimmed-Mean, which trims parties and not coordinates.

    It sums each party's squared distances to the others, and averages the n − 2f parties whose sums are nearest the
    lower median of the sums.

    Args:
        f: The number of attackers assumed in a round. Left out, as many as the run leads one to expect.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> ReleasedTrimmedMean()(toy_reports([[0], [1], [5], [6], [20]])).update
        tensor([2.])
    """

    averages_buffers = True

    def __init__(self, f: int | None = None) -> None:
        super().__init__(f)

    def most_attackers(self, per_round: int) -> int:
        return (per_round - 1) // 2

    def check(self, per_round: int) -> None:
        require(
            per_round > 2 * self.f,
            f"ReleasedTrimmedMean with f = {self.f} needs more than 2f = {2 * self.f} updates a round, "
            f"not {per_round}; lower f or raise per_round",
        )

    def kept(self, count: int) -> int:
        return max(1, count - 2 * self.f)

    def select(self, reports: Reports) -> Tensor:
        # Summed in ascending order, so that the order of the rows changes no bit.
        sums = squared_distances(reports.updates).sort(dim=1).values.sum(dim=1)
        return lowest((sums - sums.median()).abs(), self.kept(len(reports)), reports.parties)
