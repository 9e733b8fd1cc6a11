"""The coordinate-wise trimmed mean and median."""

import numpy as np
from torch import Tensor

from fedqv.aggregators.arguments import whole
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.matrix import by_columns
from fedqv.aggregators.sorting import median, order_statistics, ranks
from fedqv.errors import require
from fedqv.reports import Reports


class TrimmedMean(Aggregator):
    """Each coordinate's mean without its f lowest and f highest values.

    If screening leaves 2f parties or fewer, it is their median.
    Yin et al., "Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates", 2018.

    Args:
        f: The number of attackers assumed in a round, and so of values cut from each end.
    """

    def __init__(self, f: int = 1) -> None:
        self.f = whole("TrimmedMean.f", f)

    def check(self, per_round: int) -> None:
        require(
            per_round > 2 * self.f,
            f"TrimmedMean with f = {self.f} needs more than 2f = {2 * self.f} updates a round, not {per_round}; "
            "lower f or raise per_round",
        )

    def aggregate(self, reports: Reports) -> Tensor:
        places = self._surviving(len(reports))

        def trimmed(block: np.ndarray) -> np.ndarray:
            total = np.zeros(block.shape[1])
            for row in order_statistics(block, places):
                total += row
            return total / len(places)

        return by_columns(reports.updates, trimmed)

    def combine(self, reports: Reports, weights: Tensor) -> Tensor:
        """Each coordinate's weighted mean of the values that survive; their plain mean where none has a weight."""
        places = self._surviving(len(reports))
        # Equal values are ranked by party id, since it matters whose weight survives.
        by_id = reports.parties.argsort().numpy()
        factors = weights.numpy()[by_id, None]

        def trimmed(block: np.ndarray) -> np.ndarray:
            values = block[by_id]
            place = ranks(values)
            survives = (place >= places.start) & (place < places.stop)
            counted = survives * factors
            counted = np.where(counted.any(axis=0), counted, survives)
            return (counted * values).sum(axis=0) / counted.sum(axis=0)

        return by_columns(reports.updates, trimmed)

    def _surviving(self, count: int) -> range:
        cut = min(self.f, (count - 1) // 2)
        return range(cut, count - cut)


class Median(Aggregator):
    """Each coordinate's median.

    The mean of the middle two for an even count. Yin et al., 2018.
    """

    def aggregate(self, reports: Reports) -> Tensor:
        return by_columns(reports.updates, median)
