"""AlignIns."""

import numpy as np
import torch

from fedqv.aggregators._math.matrix import dots, norms
from fedqv.aggregators._math.outliers import clipped_mean, largest, sign_sums, z_scores
from fedqv.aggregators.base import Aggregator
from fedqv.core.arguments import between, positive
from fedqv.core.reports import Outcome, Reports


class AlignIns(Aggregator):
    """Drops the updates that align unusually with the global model, or with the majority's signs.

    It measures cos(uᵢ, w), and the share of uᵢ's largest coordinates whose sign is that of Σ sign uⱼ. A party is kept
    if both lie near their median. The kept updates are clipped to their median length, and averaged by size.

    Xu, Zhang and Hu, "Detecting Backdoor Attacks in Federated Learning via Direction Alignment Inspection", CVPR 2025.

    Args:
        share: The share of the coordinates that count as an update's largest.
        tolerance: How many standard deviations from the median a measure must stay below.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> AlignIns()(toy_reports([[1], [2], [3], [4], [-9]])).update
        tensor([1.7500])
    """

    averages_buffers = False

    def __init__(self, share: float = 0.3, tolerance: float = 1.0) -> None:
        self.share = between("AlignIns.share", share, 0, 1)
        self.tolerance = positive("AlignIns.tolerance", tolerance)

    def aggregate(self, reports: Reports) -> Outcome:
        lengths, model = norms(reports.updates), reports.global_model
        alignment = (dots(reports.updates, model) / (lengths * norms(model[None]))).nan_to_num(0)
        majority, count = sign_sums(reports.updates).sign().numpy(), max(1, int(self.share * len(model) + 1e-9))
        tops = ((row, largest(np.abs(row), count)) for row in reports.updates.numpy())
        agreement = torch.tensor([np.mean(np.sign(row[top]) == majority[top]) for row, top in tops])
        suspicion = z_scores(alignment).maximum(z_scores(agreement))
        kept = suspicion < self.tolerance
        radius = float(lengths[kept].median()) if kept.any() else 0.0
        details = {"alignment": alignment, "agreement": agreement, "suspicion": suspicion}
        return clipped_mean(reports, reports.sizes * kept, lengths, radius, **details)
