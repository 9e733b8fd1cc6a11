"""Centered clipping."""

from typing import Any

import torch
from torch import Tensor

from fedqv.aggregators._math.matrix import clip_factors, norms, weighted_sum
from fedqv.aggregators.base import Aggregator
from fedqv.core.arguments import positive, whole
from fedqv.core.reports import Outcome, Reports


class CenteredClipping(Aggregator):
    """Moves from last round's update toward the parties', each of which pulls by a limited length.

    From the last result v, or 0: v ← v + the mean of (uᵢ − v)·min(1, τ/‖uᵢ − v‖), several times.

    Karimireddy et al., "Learning from History for Byzantine Robust Optimization", ICML 2021.

    Args:
        radius: τ.
        steps: How often v moves in a round.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> CenteredClipping(radius=2, steps=1)(toy_reports([[1], [90]])).update
        tensor([1.5000])
    """

    averages_buffers = False

    def __init__(self, radius: float = 10.0, steps: int = 3) -> None:
        self.radius = positive("CenteredClipping.radius", radius)
        self.steps = whole("CenteredClipping.steps", steps, least=1)
        self._centre: Tensor | None = None

    def aggregate(self, reports: Reports) -> Outcome:
        centre = torch.zeros_like(reports.global_model) if self._centre is None else self._centre
        for _ in range(self.steps):
            factors = clip_factors(norms(reports.updates, centre), self.radius)
            centre = centre * float(1 - factors.mean()) + weighted_sum(reports.updates, factors / len(reports))
        self._centre = centre
        return Outcome(centre.clone(), details={"clip_factor": factors})

    def state_dict(self) -> dict[str, Any]:
        return {"centre": self._centre}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._centre = None if state_dict["centre"] is None else state_dict["centre"].cpu()
