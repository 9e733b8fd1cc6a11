"""The coordinate-wise median."""

from torch import Tensor

from fedqv.aggregators._math.matrix import by_columns
from fedqv.aggregators._math.sorting import median
from fedqv.aggregators.base import Aggregator
from fedqv.core.reports import Reports


class Median(Aggregator):
    """Each coordinate's median.

    The mean of the middle two for an even count.

    Yin et al., "Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates", ICML 2018.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> Median()(toy_reports([[1], [2], [4], [90]])).update
        tensor([3.])
    """

    averages_buffers = False

    def aggregate(self, reports: Reports) -> Tensor:
        return by_columns(reports.updates, median)
