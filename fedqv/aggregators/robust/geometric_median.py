"""The geometric median."""

import numpy as np
import torch

from fedqv.aggregators._math.matrix import LONG, gram, quick_gram, weighted_sum
from fedqv.aggregators.base import Aggregator
from fedqv.core.arguments import positive, whole
from fedqv.core.reports import Outcome, Reports
from fedqv.voting import shares


class GeometricMedian(Aggregator):
    """The point with the least summed distance to the updates (RFA).

    Smoothed Weiszfeld steps: v ← Σ βᵢuᵢ / Σ βᵢ with βᵢ = αᵢ / max(ν, ‖v − uᵢ‖). The weights are the last β. They start
    from the mean of the shorter half of the updates, as the way back from a huge one would take hundreds of steps.

    Pillutla et al., "Robust Aggregation for Federated Learning", IEEE Transactions on Signal Processing 2022.

    Args:
        steps: The most steps that are taken. Their cost does not depend on the size of the model.
        smoothing: ν, the distance below which an update gains no more weight.
        by_size: Whether α is the size that a party claims, and not the same for all.
        from_zero: Start at v = 0, as ByzFL and the Bucketing paper's code do. It matters with few steps.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> GeometricMedian()(toy_reports([[1], [2], [90]])).update.round()
        tensor([2.])
    """

    averages_buffers = False
    results_version = 1

    def __init__(
        self, steps: int = 100, smoothing: float = 1e-6, by_size: bool = False, from_zero: bool = False
    ) -> None:
        self.steps = whole("GeometricMedian.steps", steps, least=1)
        self.smoothing = positive("GeometricMedian.smoothing", smoothing)
        self.by_size, self.from_zero = by_size, from_zero

    def aggregate(self, reports: Reports) -> Outcome:
        # Every step's v is a mix of the updates, so their inner products give all the distances needed.
        is_quick = self.from_zero and reports.updates.shape[1] >= LONG  # Stored runs have the rounding of `gram`.
        products = (
            quick_gram(reports.updates.numpy(), np.arange(len(reports))) if is_quick else gram(reports.updates).numpy()
        )
        importance = shares(reports.sizes if self.by_size else torch.ones(len(reports))).numpy()
        lengths = products.diagonal()
        mix = importance * (lengths <= np.quantile(lengths, 0.5, weights=importance, method="inverted_cdf"))
        mix = 0 * mix if self.from_zero else mix / mix.sum()
        for _ in range(self.steps):
            with_mix = (products * mix).sum(axis=1)
            squared = (with_mix * mix).sum() - 2 * with_mix + products.diagonal()
            pull = importance / np.sqrt(squared.clip(min=0)).clip(min=self.smoothing)
            previous, mix = mix, pull / pull.sum()
            # Not a test on the objective: one huge update would hide all progress in its rounding.
            if (np.abs(mix - previous) <= 1e-12 * mix).all():
                break
        weights = torch.from_numpy(mix)
        return Outcome(weighted_sum(reports.updates, weights), weights)
