"""Bulyan."""

import numpy as np
import torch

from fedqv.aggregators._math.many import MANY, repeated_krum
from fedqv.aggregators._math.matrix import by_columns, lowest, squared_distances
from fedqv.aggregators._math.sorting import middle, midpoint, order_statistics
from fedqv.aggregators.assuming import AssumesAttackers
from fedqv.aggregators.robust.krum import krum_scores
from fedqv.core.errors import require
from fedqv.core.reports import Outcome, Reports
from fedqv.voting import shares


class Bulyan(AssumesAttackers):
    """Repeated Krum picks a committee, whose values nearest each coordinate's median are averaged.

    Krum runs n − 2f times, each time on the updates not yet picked. In each coordinate, the n − 4f picked values
    nearest their median are averaged. If screening leaves under 4f + 3 parties, f is lowered to fit.

    El Mhamdi et al., "The Hidden Vulnerability of Distributed Learning in Byzantium", ICML 2018.

    Args:
        f: The number of attackers assumed in a round. Left out, as many as the run leads one to expect.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> Bulyan(f=1)(toy_reports([[1], [2], [2], [2], [3], [4], [90]])).update
        tensor([2.])
    """

    averages_buffers = False

    def __init__(self, f: int | None = None) -> None:
        super().__init__(f)

    def most_attackers(self, per_round: int) -> int:
        return (per_round - 3) // 4

    def check(self, per_round: int) -> None:
        require(
            per_round >= 4 * self.f + 3,
            f"Bulyan with f = {self.f} needs at least 4f + 3 = {4 * self.f + 3} updates a round, not {per_round}; "
            "lower f or raise per_round",
        )

    def aggregate(self, reports: Reports) -> Outcome:
        count = len(reports)
        f = max(0, min(self.f, (count - 3) // 4))
        squared = squared_distances(reports.updates)
        picked = torch.zeros(count, dtype=torch.bool)
        if (early := count - 2 * f - MANY) > 0:
            picked = torch.from_numpy(repeated_krum(squared.numpy(), f, early, reports.parties.numpy()))
        for _ in range(count - 2 * f - int(picked.sum())):
            rest = (~picked).nonzero().flatten()
            picked[rest] = lowest(krum_scores(squared[rest][:, rest], f), 1, reports.parties[rest])
        committee = picked.numpy()
        update = by_columns(reports.updates, lambda block: _mean_near_median(block[committee], count - 4 * f))
        return Outcome(update, shares(picked))


def _mean_near_median(values: np.ndarray, keep: int) -> np.ndarray:
    """The nearest values are a run in sorted order; of two equally near ones the lower is kept."""
    ordered = order_statistics(values, range(len(values)))
    centre = midpoint([ordered[place].astype(np.float64) for place in middle(len(values))])
    if len(values) >= MANY:
        table = np.array(ordered)
        first = (centre - table[: len(table) - keep] > table[keep:] - centre).sum(axis=0)
        return np.take_along_axis(table, first + np.arange(keep)[:, None], axis=0).mean(axis=0, dtype=np.float64)
    start = np.zeros(values.shape[1], dtype=np.int32)
    for low, high in zip(ordered, ordered[keep:], strict=False):
        start += centre - low > high - centre
    total = np.zeros(values.shape[1])
    for place, row in enumerate(ordered):
        total += row * ((start <= place) & (start > place - keep))
    return total / keep
