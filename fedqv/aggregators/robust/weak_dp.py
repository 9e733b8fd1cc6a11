"""Weak differential privacy."""

from dataclasses import replace

import numpy as np
import torch

from fedqv.aggregators.robust.norm_clipping import NormClipping
from fedqv.core.arguments import between, positive
from fedqv.core.randomness import stream
from fedqv.core.reports import Outcome, Reports


class WeakDP(NormClipping):
    """Norm clipping, and then Gaussian noise that is too weak for privacy but wears a backdoor down.

    The mean of uᵢ·min(1, τ/‖uᵢ‖), plus one draw of N(0, s²) in each coordinate.

    Sun et al., "Can You Really Backdoor Federated Learning?", arXiv 2019.

    Args:
        radius: τ. It depends on the task; the length of an honest update is a good start.
        noise: s.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> WeakDP(radius=2, noise=0)(toy_reports([[1], [90]])).update
        tensor([1.5000])
    """

    def __init__(self, radius: float = 2.0, noise: float = 0.025) -> None:
        super().__init__(positive("WeakDP.radius", radius))
        self.noise = between("WeakDP.noise", noise, 0)

    def aggregate(self, reports: Reports) -> Outcome:
        outcome = super().aggregate(reports)
        draws = stream(reports.seed, "weak-dp", reports.round).standard_normal(len(outcome.update), dtype=np.float32)
        return replace(outcome, update=outcome.update + self.noise * torch.from_numpy(draws))
