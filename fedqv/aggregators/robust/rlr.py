"""The robust learning rate."""

import torch
from torch import Tensor

from fedqv.aggregators._math.matrix import weighted_sum
from fedqv.aggregators._math.outliers import sign_sums
from fedqv.aggregators.base import Aggregator
from fedqv.core.arguments import whole
from fedqv.core.errors import require
from fedqv.core.reports import Reports
from fedqv.voting import shares


class RLR(Aggregator):
    """Robust learning rate: reverses the mean wherever too few parties agree on a coordinate's sign.

    The mean by size, negated in each coordinate where |Σ sign uᵢ| < T. If screening leaves fewer than T parties, all
    of them must agree.

    Ozdayi et al., "Defending against Backdoors in Federated Learning with Robust Learning Rate", AAAI 2021.

    Args:
        threshold: T. The authors take 4 for 10 parties, and 8 for 40.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> RLR(threshold=3)(toy_reports([[1, 1], [1, -1], [1, 3]])).update
        tensor([ 1., -1.])
    """

    averages_buffers = False

    def __init__(self, threshold: int = 4) -> None:
        self.threshold = whole("RLR.threshold", threshold, least=1)

    def check(self, per_round: int) -> None:
        require(
            self.threshold <= per_round,
            f"RLR.threshold is {self.threshold}, which {per_round} parties cannot reach; lower it or raise per_round",
        )

    def aggregate(self, reports: Reports) -> Tensor:
        mean = weighted_sum(reports.updates, shares(reports.sizes))
        return torch.where(sign_sums(reports.updates).abs() < min(self.threshold, len(reports)), -mean, mean)
