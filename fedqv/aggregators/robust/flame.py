"""FLAME."""

import numpy as np
import torch
from torch import Tensor

from fedqv.aggregators._math.matrix import clip_factors, cosines, gram, norms, weighted_sum
from fedqv.aggregators.base import Aggregator
from fedqv.core.arguments import between
from fedqv.core.randomness import stream
from fedqv.core.reports import Outcome, Reports
from fedqv.voting import shares


class FLAME(Aggregator):
    """Keeps the majority cluster of the models, clips its updates to the median length, and adds noise.

    The cluster is HDBSCAN's, on cosine distances, with the least size ⌊n/2⌋ + 1. With S the median length of all n
    updates, the kept ones are clipped to S and averaged, and noise of standard deviation λS is added.

    Nguyen et al., "FLAME: Taming Backdoors in Federated Learning", USENIX Security 2022.

    Args:
        noise: λ.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> FLAME(noise=0)(toy_reports([[1, 0], [1, 0], [0, -9]])).update
        tensor([1., 0.])
    """

    averages_buffers = False

    def __init__(self, noise: float = 0.001) -> None:
        self.noise = between("FLAME.noise", noise, 0)

    def aggregate(self, reports: Reports) -> Outcome:
        weights = shares(majority_cluster(1 - cosines(gram(reports.updates, origin=-reports.global_model))))
        lengths = norms(reports.updates)
        radius = float(lengths.quantile(0.5))
        factors = clip_factors(lengths, radius)
        update = weighted_sum(reports.updates, weights * factors)
        if self.noise:
            draws = stream(reports.seed, "flame-noise", reports.round).standard_normal(len(update), dtype=np.float32)
            update += torch.from_numpy(draws) * (self.noise * radius)
        return Outcome(update, weights, {"clip_factor": factors})


def majority_cluster(distances: Tensor) -> Tensor:
    """(n,) bool: the first group to hold a majority as ever longer links join the points.

    That is what HDBSCAN finds with one sample per core and a least cluster size of a majority.
    """
    from scipy.cluster.hierarchy import cophenet, linkage
    from scipy.spatial.distance import squareform

    if len(distances) == 1:
        return torch.ones(1, dtype=torch.bool)
    joins = torch.from_numpy(squareform(cophenet(linkage(squareform(distances.numpy(), checks=False), "single"))))
    level, member = joins.sort(dim=1).values[:, len(joins) // 2].min(dim=0)
    return joins[member] <= level
