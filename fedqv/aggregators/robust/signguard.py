"""SignGuard."""

import warnings

import numpy as np
import torch

from fedqv.aggregators._math.matrix import norms
from fedqv.aggregators._math.outliers import clipped_mean
from fedqv.aggregators.base import Aggregator
from fedqv.core.arguments import between
from fedqv.core.randomness import stream
from fedqv.core.reports import Outcome, Reports


class SignGuard(Aggregator):
    """Keeps the largest cluster of updates by their shares of positive, zero and negative signs.

    The shares are taken on one random stretch of the coordinates, each divided by its largest over the parties, and
    clustered by mean shift from binned seeds, which leaves far points in no cluster. Members between 0.1 and 3 times
    the median length are clipped to it, or to the lower middle length of an even count, and averaged.

    Xu et al., "Byzantine-robust Federated Learning through Collaborative Malicious Gradient Filtering", ICDCS 2022.

    Args:
        share: The stretch's share of all coordinates.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> SignGuard()(toy_reports([[2], [2], [2], [8], [-2]])).weights.count_nonzero()
        tensor(3)
    """

    averages_buffers = False
    results_version = 1

    def __init__(self, share: float = 0.1) -> None:
        self.share = between("SignGuard.share", share, 0, 1)

    def aggregate(self, reports: Reports) -> Outcome:
        columns, by_id = len(reports.global_model), reports.parties.argsort()
        width = max(1, int(self.share * columns))
        start = stream(reports.seed, "signguard", reports.round).integers(columns - width + 1)
        signs = reports.updates[by_id, start : start + width].sign().numpy()
        counts = np.stack([(signs == sign).mean(axis=1) for sign in (1, 0, -1)], axis=1)
        member = torch.from_numpy(_largest_cluster(counts / (counts.max(axis=0) + 1e-8)))[by_id.argsort()]
        lengths = norms(reports.updates)
        median = float(lengths.quantile(0.5))
        kept = member & (lengths >= 0.1 * median) & (lengths <= 3 * median)
        return clipped_mean(reports, kept, lengths, float(lengths.median()))


def _largest_cluster(points: np.ndarray) -> np.ndarray:
    from sklearn.cluster import MeanShift, estimate_bandwidth

    bandwidth = max(estimate_bandwidth(points, quantile=0.5, n_samples=50), 1e-6)  # It is 0 where many points coincide.
    with warnings.catch_warnings(action="ignore"):  # If each point has a bin to itself, the points are the seeds.
        labels = MeanShift(bandwidth=bandwidth, bin_seeding=True, cluster_all=False).fit_predict(points)
    return labels == np.bincount(labels[labels >= 0]).argmax()
