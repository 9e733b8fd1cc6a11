"""The authors' reputation model."""

import torch
from torch import Tensor

from fedqv.aggregators._math.matrix import weighted_sum
from fedqv.aggregators.quadratic.reputation import Reputation, checked_assessment
from fedqv.core.reports import Outcome, Reports
from fedqv.voting import min_max, shares

BLOCK = 2000


class ReleasedReputation(Reputation):
    """The authors' reputation, in which outlying values raise a party's weight.

    Values are rectified as in `Reputation`. With N of them outlying and P not, R = (κN + 2a)/(κN + (1 − κ)P + 2).
    Only the last block of 2,000 values in each tensor is counted. The weights are R scaled to [0, 1] over the round,
    and nothing is remembered.

    Args:
        min_confidence: δ. A value of lower confidence is outlying, and is moved onto the line.
        kappa: κ, the weight of an outlying value; a sound one weighs 1 − κ.
        prior: a, the reputation without any evidence.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> ReleasedReputation()(toy_reports([[0], [1], [3], [4], [100]])).weights.tolist()
        [0.0, 0.0, 0.0, 0.0, 1.0]
    """

    averages_buffers = True

    def __init__(self, min_confidence: float = 0.05, kappa: float = 0.5, prior: float = 0.1) -> None:
        super().__init__(min_confidence=min_confidence, kappa=kappa, prior=prior)

    def assess(self, reports: Reports) -> tuple[Tensor, Tensor]:
        from fedqv.aggregators._math.residuals import rectify

        counted = torch.zeros(len(reports.global_model), dtype=torch.bool)
        for layer in reports.layer_columns():
            counted[layer.start + (layer.stop - layer.start - 1) // BLOCK * BLOCK : layer.stop] = True
        settings = reports.parties, self.tolerance, self.min_confidence
        rectified = torch.empty_like(reports.updates)
        rectified[:, counted], outliers = rectify(reports.updates[:, counted], *settings)
        rectified[:, ~counted], _ = rectify(reports.updates[:, ~counted], *settings)
        good, bad = self.kappa * outliers.double(), (1 - self.kappa) * (counted.sum() - outliers).double()
        return (good + self.prior_weight * self.prior) / (good + bad + self.prior_weight), rectified

    def aggregate(self, reports: Reports) -> Outcome:
        reputation, updates = checked_assessment(self, reports)
        scaled = min_max(reputation, tied=1.0)
        return Outcome(weighted_sum(updates, shares(scaled)), shares(scaled), {"reputation": scaled})
