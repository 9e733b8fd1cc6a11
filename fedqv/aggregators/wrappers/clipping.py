"""Clipping before another rule."""

from dataclasses import replace

from torch import Tensor

from fedqv.aggregators._math.matrix import clip_factors, norms, weighted_sum
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.weighted import Claims, WeightedMean, checked_weighing
from fedqv.aggregators.wrappers.base import Wrapper
from fedqv.core.arguments import positive
from fedqv.core.reports import Outcome, Reports


class Clipping(Wrapper):
    """Before another rule: cuts each update down to a fixed length.

    The rule gets uᵢ·min(1, τ/‖uᵢ‖). A paper that clips single gradients to c has τ = c·`local.lr`.

    Sun et al., "Can You Really Backdoor Federated Learning?", arXiv 2019.

    Args:
        radius: τ.
        rule: What aggregates the clipped updates. Left out, the plain mean.

    Examples:
        >>> from fedqv.aggregators import Median
        >>> from fedqv.testing import toy_reports
        >>> Clipping(radius=2, rule=Median())(toy_reports([[1], [50], [90]])).update
        tensor([2.])
    """

    def __init__(self, radius: float = 2.0, rule: Aggregator | None = None) -> None:
        super().__init__(rule)
        self.radius = positive("Clipping.radius", radius)

    def aggregate(self, reports: Reports) -> Outcome:
        return on_scaled(self.rule, reports, clip_factors(norms(reports.updates), self.radius), "clip_factor")


def on_scaled(rule: Aggregator, reports: Reports, factors: Tensor, column: str) -> Outcome:
    """The rule's outcome on the updates times their factors, which become a column of the details."""
    if isinstance(rule, WeightedMean) and rule.reads_updates() is None:
        # A weighted mean needs no scaled copy of the updates.
        weighing = checked_weighing(rule, Claims.of(reports))
        update = weighted_sum(reports.updates, weighing.weights * factors)
        outcome = Outcome(update, weighing.weights, weighing.details)
    elif (factors == 1).all():
        outcome = rule(reports)
    else:
        outcome = rule(replace(reports, updates=reports.updates * factors[:, None].to(reports.updates.dtype)))
    buffers = outcome.buffers if rule.averages_buffers is False else None
    return replace(outcome, buffers=buffers, details=outcome.details | {column: factors})
