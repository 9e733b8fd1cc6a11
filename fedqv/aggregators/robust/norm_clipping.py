"""Norm clipping."""

from fedqv.aggregators._math.matrix import clip_factors, norms, weighted_sum
from fedqv.aggregators.base import Aggregator
from fedqv.core.arguments import positive
from fedqv.core.reports import Outcome, Reports


class NormClipping(Aggregator):
    """The plain mean of the updates, each cut down to a largest length.

    The mean of uᵢ·min(1, τ/‖uᵢ‖).

    Sun et al., "Can You Really Backdoor Federated Learning?", arXiv 2019.

    Args:
        radius: τ. It depends on the task; the length of an honest update is a good start.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> NormClipping(radius=2)(toy_reports([[1], [90]])).update
        tensor([1.5000])
    """

    averages_buffers = False

    def __init__(self, radius: float = 2.0) -> None:
        self.radius = positive("NormClipping.radius", radius)

    def aggregate(self, reports: Reports) -> Outcome:
        factors = clip_factors(norms(reports.updates), self.radius)
        return Outcome(weighted_sum(reports.updates, factors / len(reports)), details={"clip_factor": factors})
