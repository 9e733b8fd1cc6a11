"""Multi-metrics."""

import torch
from torch import Tensor

from fedqv.aggregators._math.matrix import column_blocks, cosines, gram, lowest, weighted_sum
from fedqv.aggregators.base import Aggregator
from fedqv.core.arguments import between
from fedqv.core.errors import require
from fedqv.core.reports import Outcome, Reports
from fedqv.voting import shares


class MultiMetrics(Aggregator):
    """Keeps the models that lie nearest the others by angle, Manhattan distance and length together.

    xᵢ holds three sums over the other models: of (1 − cos)², of ‖θᵢ − θⱼ‖₁ and of |‖θᵢ‖ − ‖θⱼ‖|. With C their sample
    covariance, the lowest by xᵢᵀC⁻¹xᵢ are averaged by size: at least one. We standardise the three and take a
    pseudo-inverse, so that a singular C does no harm.

    Huang et al., "Multi-Metrics Adaptively Identifies Backdoors in Federated Learning", ICCV 2023.

    Args:
        share: The share of the parties that is kept, rounded down.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> MultiMetrics()(toy_reports([[0, 1], [1, 1], [1, 0], [2, 1], [90, -40]])).weights[-1].item()
        0.0
    """

    averages_buffers = False

    def __init__(self, share: float = 0.3) -> None:
        self.share = between("MultiMetrics.share", share, 0, 1)

    def check(self, per_round: int) -> None:
        require(per_round >= 4, f"MultiMetrics needs at least 4 updates a round, not {per_round}; raise per_round")

    def aggregate(self, reports: Reports) -> Outcome:
        by_id = reports.parties.argsort()
        divergence = whitened_lengths(_features(reports)[by_id])[by_id.argsort()]
        kept = lowest(divergence, max(1, int(self.share * len(reports) + 1e-9)), reports.parties)
        weights = shares(reports.sizes * kept)
        details = {"divergence": divergence, "suspicion": divergence}
        return Outcome(weighted_sum(reports.updates, weights), weights, details)


def whitened_lengths(features: Tensor) -> Tensor:
    """(n,): xᵀC⁻¹x of each row x, uncentred."""
    if len(features) < 2:
        return features.new_zeros(len(features))
    spread = features.std(dim=0)
    scaled = torch.where(spread > 1e-9 * features.abs().amax(dim=0), features / spread, 0.0)
    return (scaled @ torch.linalg.pinv(scaled.T.cov(), rtol=1e-12, hermitian=True) * scaled).sum(dim=1)


def _features(reports: Reports) -> Tensor:
    from scipy.spatial.distance import pdist, squareform

    products, rows = gram(reports.updates, origin=-reports.global_model), reports.updates.numpy()
    lengths = products.diagonal().sqrt()
    manhattan = sum(pdist(rows[:, block], "cityblock") for block in column_blocks(rows.shape[1], len(rows)))
    angles = (1 - cosines(products)).fill_diagonal_(0).square()
    return torch.stack([angles, torch.from_numpy(squareform(manhattan)), (lengths[:, None] - lengths).abs()]).sum(2).T
