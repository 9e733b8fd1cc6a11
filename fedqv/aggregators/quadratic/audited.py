"""AuditedFedQV: a quadratic vote in which the server does the scoring."""

import math
from typing import Any

import torch
from torch import Tensor

from fedqv.aggregators._math.matrix import clip_factors, weighted_sum
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.quadratic import audit
from fedqv.core.arguments import positive
from fedqv.core.reports import Outcome, Reports
from fedqv.voting import shares

INCOME = 4.0
"""Credits for a report that passes, and the fine for one that fails. It sustains twice the median party's vote."""
MOST_SAVINGS, MOST_DEBT = 2 * INCOME, 3 * INCOME
DEBTORS_SAY = 0.5
"""Any less, and a third of the parties could keep the rest in debt once they had put them there."""
CLIP_AT = 2.0
"""In typical update lengths."""
REPORTS_TO_TRUST_A_MEDIAN = 30


class AuditedFedQV(Aggregator):
    """Quadratic voting with credits that parties earn when their updates pass the server's outlier test.

    An update fails if it is unusually long or short for its party's size, resembles another party's, or points against
    the global model. A failure leaves a debt that later reports must pay off. Reported scores are ignored. This rule is
    fedqv's own, not the paper's.

    Its measure of alignment is the first of AlignIns: Xu, Zhang and Hu, "Detecting Backdoor Attacks in Federated
    Learning via Direction Alignment Inspection", CVPR 2025.

    Args:
        tolerance: How many robust standard deviations an update may lie from the typical one. Lower is stricter.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> copied = toy_reports([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]])
        >>> AuditedFedQV()(copied).weights.tolist()
        [0.5, 0.5, 0.0, 0.0]
    """

    averages_buffers = False

    def __init__(self, tolerance: float = 4.0) -> None:
        self.tolerance = positive("AuditedFedQV.tolerance", tolerance)
        self._budgets: dict[int, float] = {}
        self._recent: audit.Records | None = None

    def aggregate(self, reports: Reports) -> Outcome:
        latest = audit.measure(reports, self._recent)
        recent = self._recent = latest if self._recent is None else self._recent.followed_by(latest)
        say = audit.say(recent) * torch.where(self._balance(recent.party) < 0, DEBTORS_SAY, 1.0)
        if say.any():
            suspicion = audit.suspicion(latest, recent, say)
            wanted = reports.sizes / audit.quantile(recent.size, say, 0.5)
            # Attackers may well be the majority of the first reports, and only a long update does lasting harm.
            radius = CLIP_AT * audit.quantile(recent.norm, say, min(1, len(recent) / REPORTS_TO_TRUST_A_MEDIAN) / 2)
        else:
            suspicion, wanted, radius = torch.full_like(reports.sizes, math.inf), torch.zeros_like(reports.sizes), 0.0

        passed, findings = self._judge(reports, suspicion, say)
        votes = self._sell_votes(reports.parties, wanted, passed)
        weights = shares(votes)
        update = weighted_sum(reports.updates, weights * clip_factors(latest.norm, radius))
        return Outcome(update, weights, self.standing(reports) | {"vote": votes, "suspicion": suspicion} | findings)

    def standing(self, reports: Reports) -> dict[str, Tensor]:
        return {"budget": self._balance(reports.parties)}

    def state_dict(self) -> dict[str, Any]:
        return {"budgets": dict(self._budgets), "recent": None if self._recent is None else self._recent.columns()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._budgets, recent = dict(state_dict["budgets"]), state_dict["recent"]
        self._recent = None if recent is None else audit.Records(**{name: recent[name].cpu() for name in recent})

    def _judge(self, reports: Reports, suspicion: Tensor, say: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Who passes, and the columns of any further tests. `say` is of the recent reports, this round's last."""
        return suspicion <= self.tolerance, {}

    def _sell_votes(self, parties: Tensor, wanted: Tensor, passed: Tensor) -> Tensor:
        """Pay or fine each party, and charge it the square of its vote."""
        before = self._balance(parties)
        paid = (before + INCOME).clamp(max=MOST_SAVINGS)
        fined = (before.clamp(max=0) - INCOME).clamp(min=-MOST_DEBT)
        budgets = torch.where(passed, paid, fined)
        credits = torch.minimum(wanted.square(), budgets.clamp(min=0))
        self._budgets.update(zip(parties.tolist(), (budgets - credits).tolist(), strict=True))
        return credits.sqrt()

    def _balance(self, parties: Tensor) -> Tensor:
        return torch.tensor([self._budgets.get(party, 0.0) for party in parties.tolist()], dtype=torch.float64)
