"""LASA."""

import numpy as np
import torch
from torch import Tensor

from fedqv.aggregators._math.matrix import clip_factors, norms, weighted_sum
from fedqv.aggregators._math.outliers import largest, z_scores
from fedqv.aggregators.base import Aggregator
from fedqv.core.arguments import between, positive
from fedqv.core.reports import Reports
from fedqv.voting import shares


class LASA(Aggregator):
    """Sparsifies the updates, then drops outliers by length and by signs in each tensor on its own.

    Updates are clipped to the median length, and lose their smallest values across all weight matrices and kernels. In
    each tensor, those whose length and whose Σ sign / Σ |sign| lie near the median are averaged; all, if none does.
    With an even count, the lower middle length is the one that they are clipped to.

    Xu, Zhang and Hu, "Achieving Byzantine-Resilient Federated Learning via Layer-Adaptive Sparsified Model
    Aggregation", WACV 2025.

    Args:
        sparsity: The share of the values that are set to 0.
        tolerance: How many standard deviations from the median a measure must stay below.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> LASA(sparsity=0.5)(toy_reports([[3, 4], [3, 4], [3, 4], [3, -4]])).update
        tensor([0., 4.])
    """

    averages_buffers = False
    results_version = 1

    def __init__(self, sparsity: float = 0.3, tolerance: float = 1.0) -> None:
        self.sparsity = between("LASA.sparsity", sparsity, 0, 1)
        self.tolerance = positive("LASA.tolerance", tolerance)

    def aggregate(self, reports: Reports) -> Tensor:
        lengths = norms(reports.updates)
        updates = reports.updates * clip_factors(lengths, float(lengths.median()))[:, None].to(reports.updates)
        prunable = _matrix_columns(reports)
        for row in updates.numpy():
            row[prunable[largest(-np.abs(row[prunable]), int(self.sparsity * len(prunable) + 1e-9))]] = 0
        return torch.cat([self._filtered(updates[:, layer]) for layer in reports.layer_columns()])

    def _filtered(self, rows: Tensor) -> Tensor:
        positive, negative = (rows > 0).sum(dim=1), (rows < 0).sum(dim=1)
        purity = (positive - negative).double() / (positive + negative).clamp(min=1)
        kept = (z_scores(norms(rows)) < self.tolerance) & (z_scores(purity) < self.tolerance)
        return weighted_sum(rows, shares(kept if kept.any() else ~kept))


def _matrix_columns(reports: Reports) -> np.ndarray:
    """All columns, if the reports do not tell the shapes."""
    if reports.server is None:
        return np.arange(len(reports.global_model))
    shapes = reports.server.layers.values()
    return np.flatnonzero(np.repeat([len(shape) > 1 for shape in shapes], [shape.numel() for shape in shapes]))
