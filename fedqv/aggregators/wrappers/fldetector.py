"""FLDetector."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedqv.aggregators._math.matrix import gram, norms, spread, weighted_sum
from fedqv.aggregators.averages import FedAvg
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.wrappers.base import Wrapper
from fedqv.core.arguments import whole
from fedqv.core.randomness import stream
from fedqv.core.reports import Outcome, Reports
from fedqv.voting import shares

REFERENCES = 10


class FLDetector(Wrapper):
    """Before another rule: bans the parties whose updates keep differing from what their last ones predict.

    A party's update is predicted as its last plus H·Δw, with H estimated by L-BFGS. The errors, as shares of their sum,
    are added over a window. Once the gap statistic finds more than one cluster in them, the higher of two is banned for
    good, and detection ends. We go on from the current model, where the paper is said to restart.

    Zhang et al., "FLDetector: Defending Federated Learning Against Model Poisoning Attacks via Detecting Malicious
    Clients", KDD 2022.

    Args:
        rule: What aggregates the others. Left out, `FedAvg`.
        window: The rounds that H and the scores rest on.
        start: The first round with a prediction. The authors take 20 on CIFAR-10.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> rule = FLDetector(window=2, start=1)
        >>> for erratic in 9, -9, 9, -9, 9:
        ...     outcome = rule(toy_reports([[1]] * 8 + [[erratic], [-erratic]]))
        >>> outcome.details["banned"].nonzero().flatten()
        tensor([8, 9])
    """

    needs_every_party = True

    def __init__(self, rule: Aggregator | None = None, window: int = 10, start: int = 50) -> None:
        super().__init__(FedAvg() if rule is None else rule)
        self.window = whole("FLDetector.window", window, least=1)
        self.start = whole("FLDetector.start", start, least=1)
        self._banned: list[int] = []
        # The last rounds' global models and aggregates; by party, its last update and its last shares of the error.
        self._past: dict[str, Any] = {"models": [], "aggregates": [], "updates": {}, "errors": {}}

    def aggregate(self, reports: Reports) -> Outcome:
        if not self._banned and reports.round >= self.start and len(self._past["models"]) > 1:
            self._banned = self._detect(reports)
        kept = ~torch.isin(reports.parties, torch.tensor(self._banned, dtype=torch.int64))
        outcome = self.rule(reports.select(kept)) if kept.any() else Outcome(0 * reports.global_model, torch.zeros(0))
        self._remember(reports, outcome.update)
        details = {name: spread(column, kept, math.nan) for name, column in outcome.details.items()}
        errors = [sum(self._past["errors"].get(party, [math.nan])) for party in reports.parties.tolist()]
        details["suspicion"] = torch.tensor(errors, dtype=torch.float64)
        weights = None if outcome.weights is None else spread(outcome.weights, kept, 0.0)
        return replace(outcome, weights=weights, details=details | {"banned": (~kept).double()}, buffers=None)

    def state_dict(self) -> dict[str, Any]:
        return {"rule": super().state_dict(), "banned": self._banned, "past": self._past}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict["rule"])
        self._banned, self._past = state_dict["banned"], state_dict["past"]

    def _remember(self, reports: Reports, aggregate: Tensor) -> None:
        self._past = self._past | {
            "models": [*self._past["models"][-self.window :], reports.global_model.clone()],
            "aggregates": [*self._past["aggregates"][-self.window :], aggregate.clone()],
            "updates": dict(zip(reports.parties.tolist(), reports.updates.clone(), strict=True)),
        }

    def _detect(self, reports: Reports) -> list[int]:
        past, sent = self._past, dict(zip(reports.parties.tolist(), reports.updates, strict=True))
        if not (known := sorted(sent.keys() & past["updates"].keys())):
            return []
        steps, changes = (torch.stack(past[name]).double().diff(dim=0) for name in ("models", "aggregates"))
        drift = hessian_product(steps, changes, reports.global_model.double() - past["models"][-1])
        errors = torch.cat([norms(sent[party][None].double(), past["updates"][party] + drift) for party in known])
        recent = {
            party: [*past["errors"].get(party, []), share][-self.window :]
            for party, share in zip(known, shares(errors).tolist(), strict=True)
        }
        self._past = past | {"errors": past["errors"] | recent}
        judged = [party for party in known if len(recent[party]) == self.window]
        scores = np.array([sum(recent[party]) for party in judged])
        higher = higher_cluster(scores, stream(reports.seed, "fldetector", reports.round))
        return [party for party, flagged in zip(judged, higher, strict=True) if flagged]


def hessian_product(steps: Tensor, changes: Tensor, vector: Tensor) -> Tensor:
    """H·vector by the compact form of L-BFGS, for an H that takes each row of `steps` to that of `changes`."""
    count, rows = len(steps), torch.cat([steps, changes])
    products = gram([*rows, vector])
    lengths, mixed = products[:count, :count], products[:count, count:-1]
    scale = (mixed[-1, -1] / lengths[-1, -1]).nan_to_num(0, 0, 0)
    lower, factors = mixed.tril(-1), torch.cat([scale.expand(count), scale.new_ones(count)])
    middle = torch.cat([torch.cat([scale * lengths, lower], 1), torch.cat([lower.T, -mixed.diag().diag()], 1)])
    solution = torch.linalg.pinv(middle) @ (factors * products[:-1, -1])
    return scale * vector - weighted_sum(rows, factors * solution)


def higher_cluster(scores: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(n,) bool: the higher of two clusters, or nobody if the gap statistic finds one cluster enough.

    That asks only whether Gap(1) ≥ Gap(2) − e₂, so no further k is tried.
    """
    if len(scores) < 3 or np.ptp(scores) < 1e-12:
        return np.zeros(len(scores), dtype=bool)
    scaled = (scores - scores.min()) / np.ptp(scores)
    costs = np.array([_split(values)[:2] for values in (scaled, *random.random((REFERENCES, len(scores))))]) + 1e-300
    one, two = np.log(costs[1:].mean(axis=0)) - np.log(costs[0])
    is_one_cluster = one >= two - np.log(costs[1:, 1]).std() * math.sqrt(1 + 1 / REFERENCES)
    return scaled >= (math.inf if is_one_cluster else _split(scaled)[2])


def _split(values: np.ndarray) -> tuple[float, float, float]:
    """The costs of 1-means and of 2-means, and the higher cluster's least value. Trying each cut is exact."""
    ordered = np.sort(values)
    costs = [sum(len(part) * part.var() for part in np.split(ordered, [cut])) for cut in range(1, len(values))]
    return len(values) * values.var(), min(costs), ordered[1 + np.argmin(costs)]
