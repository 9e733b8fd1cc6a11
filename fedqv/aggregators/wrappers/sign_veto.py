"""A veto by signs, after any rule."""

from dataclasses import replace

import torch

from fedqv.aggregators._math.outliers import sign_sums
from fedqv.aggregators.averages import FedAvg
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.wrappers.base import Wrapper
from fedqv.core.arguments import between
from fedqv.core.reports import Outcome, Reports

FEWEST_VOTERS = 3
"""One party always agrees with itself, and two agree on half of all coordinates by chance."""


class SignVeto(Wrapper):
    """After another rule: steps back in each coordinate on whose sign the accepted parties do not agree.

    The rule's update Δ stays where |Σ sign uᵢ| ≥ margin · n, and becomes −back · Δ elsewhere. The n voters are the
    parties to which the rule gave a weight, with one vote each. If it gives no weights, as `Median`, or accepts fewer
    than three parties, as `Krum`, all parties vote. The veto can slow backdoors down, and costs accuracy.

    The idea is that of `RLR`, which is `SignVeto(back=1)` with ten parties: Ozdayi et al., "Defending against
    Backdoors in Federated Learning with Robust Learning Rate", AAAI 2021.

    Args:
        rule: What gives Δ. Left out, `FedAvg`.
        margin: The lead that one sign needs over the other, as a share of the voters. 0.4 is seven against three.
        back: The length of the step back, as a share of the rule's step. With 0 the coordinate stays as it was.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> SignVeto()(toy_reports([[1, 4], [1, -1], [1, 3]])).update
        tensor([ 1., -1.])
    """

    def __init__(self, rule: Aggregator | None = None, margin: float = 0.4, back: float = 0.5) -> None:
        super().__init__(FedAvg() if rule is None else rule)
        self.margin = between("SignVeto.margin", margin, 0, 1)
        self.back = between("SignVeto.back", back, 0)

    def aggregate(self, reports: Reports) -> Outcome:
        outcome, voters = self.rule(reports), reports.updates
        if outcome.weights is not None and outcome.weights.count_nonzero() >= FEWEST_VOTERS:
            voters = voters[outcome.weights > 0]
        # Rounded, because 0.28 * 25 is a little over 7.
        agreed = sign_sums(voters).abs() >= round(self.margin * len(voters), 6)
        update = torch.where(agreed, outcome.update, -self.back * outcome.update)
        return replace(outcome, update=update, buffers=None)  # They take their median, as under every defence.
