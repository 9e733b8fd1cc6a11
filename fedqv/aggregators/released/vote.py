"""The authors' vote beside a defence."""

import math
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from fedqv.aggregators._guards import private
from fedqv.aggregators._math.matrix import spread, weighted_sum
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.quadratic.reputation import Reputation, checked_assessment
from fedqv.aggregators.robust.krum import MultiKrum
from fedqv.core.arguments import between, positive
from fedqv.core.errors import require
from fedqv.core.reports import Outcome, Reports
from fedqv.voting import min_max, shares

Reward = Literal["high", "low", "none"]
REWARD_THRESHOLD = 0.9


class ReleasedFedQV(Aggregator):
    """The authors' vote, as their code joins it with a defence and with reputation.

    Between the margins a party has the credit c = 1 − ln s̄, and pays min(c, B). It votes √(n·payment), or √payment
    after a defence. Nobody is penalised, and a round without votes takes the plain mean. With neither defence nor
    reputation it is `FedQV(charge="credits", penalty=False, on_empty="uniform")`.

    Args:
        budget: What each party has to spend at the start.
        theta: The margin at either end of the scaled scores in which nobody votes, from 0 to 0.5.
        defence: The rule that picks the voters, such as ReleasedMultiKrum or ReleasedTrimmedMean.
        reputation: The model that rectifies the k voters' updates and gives each an R in [0, 1]; under 1/k it is 0.
        reward: Whose credit and budget grow by R: those with a `high` R, above 0.9, while R = 0 loses both; those
            with a `low` one, below 0.9; or `none`.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> ReleasedFedQV()(toy_reports([[0], [4]], scores=[0, 1])).update
        tensor([2.])
    """

    averages_buffers = True

    def __init__(
        self,
        budget: float = 30.0,
        theta: float = 0.2,
        defence: MultiKrum | None = None,
        reputation: Reputation | None = None,
        reward: Reward = "high",
    ) -> None:
        require(reward in get_args(Reward), f"ReleasedFedQV.reward must be high, low or none, not {reward!r}")
        self.budget = positive("ReleasedFedQV.budget", budget)
        self.theta = between("ReleasedFedQV.theta", theta, 0, 0.5)
        self.defence = defence
        self.reputation = reputation
        self.reward = reward
        self._budgets: dict[int, float] = {}

    def check(self, per_round: int) -> None:
        if self.defence is not None:
            self.defence.check(per_round)

    def aggregate(self, reports: Reports) -> Outcome:
        if self.defence is None:
            return self._vote(reports, reports.sizes)
        chosen = self.defence.select(private(reports, self.defence))
        vote = self._vote(reports.select(chosen), torch.ones(int(chosen.sum())))
        assert vote.weights is not None
        details = {name: spread(column, chosen, math.nan) for name, column in vote.details.items()}
        details |= self.standing(reports) | {"selected": chosen.double()}
        return Outcome(vote.update, spread(vote.weights, chosen, 0.0), details)

    def standing(self, reports: Reports) -> dict[str, Tensor]:
        budgets = [self._budgets.get(party, self.budget) for party in reports.parties.tolist()]
        return {"budget": torch.tensor(budgets, dtype=torch.float64)}

    def state_dict(self) -> dict[str, Any]:
        return {"budgets": dict(self._budgets)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._budgets = dict(state_dict["budgets"])

    def _vote(self, voters: Reports, sizes: Tensor) -> Outcome:
        scaled, budgets = min_max(voters.scores, tied=0.5), self.standing(voters)["budget"]
        credits = torch.where((self.theta < scaled) & (scaled < 1 - self.theta), 1 - scaled.log(), 0.0)
        updates, details = voters.updates, {"scaled_score": scaled}
        if self.reputation is not None:
            assessed, updates = checked_assessment(self.reputation, voters)
            reputation = min_max(assessed, tied=1.0)
            details["reputation"] = reputation = reputation * (reputation >= 1 / len(voters))
            credits, budgets = self._rewarded(credits, reputation), self._rewarded(budgets, reputation)
        payments = torch.minimum(credits, budgets)
        self._budgets.update(zip(voters.parties.tolist(), (budgets - payments).tolist(), strict=True))
        votes = sizes.sqrt() * payments.sqrt()
        weights = shares(votes if votes.any() else torch.ones_like(votes))
        return Outcome(weighted_sum(updates, weights), weights, details | {"vote": votes} | self.standing(voters))

    def _rewarded(self, amounts: Tensor, reputation: Tensor) -> Tensor:
        if self.reward == "high":
            return (amounts + reputation * (reputation > REWARD_THRESHOLD)) * (reputation > 0)
        return amounts + reputation * (reputation < REWARD_THRESHOLD) if self.reward == "low" else amounts
