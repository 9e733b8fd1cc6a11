"""Momentum for each party, across rounds."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.wrappers.base import Wrapper
from fedqv.core.arguments import below_one
from fedqv.core.reports import Outcome, Reports


class WorkerMomentum(Wrapper):
    """Before another rule: replaces each update by a running mean of that party's updates.

    mᵢ ← βmᵢ + (1 − β)uᵢ, from zero, in the rounds that the party takes part in. Honest updates then scatter less, and
    leave attackers less room. The server keeps the means, one vector for each party, so an attacker cannot set its own
    outright. It suits runs with every party in every round: a rare party's mean is short and stale. In the
    papers the honest parties keep the means, which is the setting `worker_momentum`.

    Karimireddy et al., "Learning from History for Byzantine Robust Optimization", ICML 2021.

    Args:
        rule: What aggregates the means. Left out, the plain mean.
        momentum: β.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> rule = WorkerMomentum(momentum=0.5)
        >>> [rule(toy_reports([[8]])).update.item() for _ in range(3)]
        [4.0, 6.0, 7.0]
    """

    def __init__(self, rule: Aggregator | None = None, momentum: float = 0.9) -> None:
        super().__init__(rule)
        self.momentum = below_one("WorkerMomentum.momentum", momentum)
        self._means: dict[int, Tensor] = {}

    def aggregate(self, reports: Reports) -> Outcome:
        parties = reports.parties.tolist()
        for party, update in zip(parties, reports.updates, strict=True):
            self._means[party] = self.momentum * self._means.get(party, 0) + (1 - self.momentum) * update
        outcome = self.rule(replace(reports, updates=torch.stack([self._means[party] for party in parties])))
        return replace(outcome, buffers=None)

    def state_dict(self) -> dict[str, Any]:
        return {"rule": super().state_dict(), "means": dict(self._means)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict["rule"])
        self._means = dict(state_dict["means"])
