"""Means of clipped updates."""

from typing import Any

import torch
from torch import Tensor

from fedqv.aggregators.arguments import positive, whole
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.matrix import clip_factors, norms, weighted_sum
from fedqv.reports import Outcome, Reports


class NormClipping(Aggregator):
    """The plain mean of the updates, each cut down to a largest length.

    The mean of uᵢ·min(1, τ/‖uᵢ‖). Sun et al., "Can You Really Backdoor Federated Learning?", 2019.

    Args:
        radius: τ. It depends on the task; the length of an honest update is a good start.
    """

    def __init__(self, radius: float = 2.0) -> None:
        self.radius = positive("NormClipping.radius", radius)

    def aggregate(self, reports: Reports) -> Outcome:
        factors = clip_factors(norms(reports.updates), self.radius)
        return Outcome(weighted_sum(reports.updates, factors / len(reports)), details={"clip_factor": factors})


class CenteredClipping(Aggregator):
    """Moves from last round's update toward the parties', each of which pulls by a limited length.

    From the last result v, or 0: v ← v + the mean of (uᵢ − v)·min(1, τ/‖uᵢ − v‖), several times.
    Karimireddy et al., "Learning from History for Byzantine Robust Optimization", 2021.

    Args:
        radius: τ.
        steps: How often v moves in a round.
    """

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
