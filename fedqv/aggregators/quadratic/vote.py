"""FedQV: the quadratic vote with its budgets, alone or joined with a defence."""

import math
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from fedqv.aggregators._guards.arguments import between, positive
from fedqv.aggregators._guards.plugins import blamed, private
from fedqv.aggregators._math.matrix import spread
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.weighted import Claims, Weighing, WeightedMean, checked_weighing
from fedqv.core.errors import require
from fedqv.core.reports import Outcome, Reports, Similarity, similarity_scores
from fedqv.voting import Charge, SizeUnit, cast_votes, shares

OnEmpty = Literal["keep", "uniform"]
Score = Literal["reported", "submitted"]


class FedQV(WeightedMean):
    """Quadratic voting: parties with middling similarity scores buy votes from a limited budget.

    The update is Σ vᵢuᵢ / Σ vᵢ with the votes of `fedqv.voting.cast_votes`. Budgets follow party ids across rounds.

    Chu and Laoutaris, "FedQV: Leveraging Quadratic Voting in Federated Learning", SIGMETRICS 2024.

    Args:
        budget: What each party has to spend at the start.
        theta: The margin at either end of the scaled scores in which nobody votes, from 0 to 0.5.
        defence: Any rule. MultiKrum picks who votes, TrimmedMean combines by the votes, and Reputation adapts the
            budgets. Another aggregates the parties that got a weight.
        size_unit: Count sizes in multiples of the round's `median`, or in `samples` as the paper does.
        charge: `votes` takes v² from the budget. `credits` takes the credit alone, as the authors' code does.
        penalty: Whether parties in the margins lose budget.
        on_empty: When nobody votes, `keep` the global model or take the `uniform` mean.
        score: Use the score `reported` by the party, or compute it from the model `submitted`.
        similarity: The score: the `cosine` between a party's model and the global one, or minus their `l2` distance.
        credit_offset: The 1 in the credit 1 − ln s̄.
        refill: Budget given back to every party at the start of each round, up to `budget`.
        min_reputation: λ. With the Reputation defence, a party below it has no vote.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> FedQV()(toy_reports([[1], [2], [4], [9]], scores=[0, 0.5, 0.5, 1])).weights.tolist()
        [0.0, 0.5, 0.5, 0.0]
    """

    def __init__(
        self,
        budget: float = 30.0,
        theta: float = 0.2,
        defence: Aggregator | None = None,
        size_unit: SizeUnit = "median",
        charge: Charge = "votes",
        penalty: bool = True,
        on_empty: OnEmpty = "keep",
        score: Score = "reported",
        similarity: Similarity = "cosine",
        credit_offset: float = 1.0,
        refill: float = 0.0,
        min_reputation: float = 0.5,
    ) -> None:
        for name, value, kind in (
            ("size_unit", size_unit, SizeUnit),
            ("charge", charge, Charge),
            ("on_empty", on_empty, OnEmpty),
            ("score", score, Score),
            ("similarity", similarity, Similarity),
        ):
            require(value in get_args(kind), f"FedQV.{name} must be {' or '.join(get_args(kind))}, not {value!r}")
        require(
            defence is None or isinstance(defence, Aggregator),
            f"FedQV.defence must be an aggregator, such as Median(), not {defence!r}",
        )
        self.budget = positive("FedQV.budget", budget)
        self.theta = between("FedQV.theta", theta, 0, 0.5)
        self.defence = defence
        self.size_unit = size_unit
        self.charge = charge
        self.penalty = penalty
        self.on_empty = on_empty
        self.score = score
        self.similarity = similarity
        self.credit_offset = between("FedQV.credit_offset", credit_offset, 0)
        self.refill = between("FedQV.refill", refill, 0)
        self.min_reputation = between("FedQV.min_reputation", min_reputation, 0, 1)
        self.needs_server_update = defence is not None and defence.needs_server_update
        self._budgets: dict[int, float] = {}
        self._round = 0

    @property
    def averages_buffers(self) -> bool | None:  # type: ignore[override]
        return self.defence is None or self.defence.averages_buffers

    def check(self, per_round: int) -> None:
        voters = per_round if self.defence is None else self.defence.check_as_defence(per_round)
        if voters is None:
            return
        if self.theta == 0.5:
            warnings.warn("FedQV.theta = 0.5 leaves no score between the margins, so nobody will vote", stacklevel=2)
        elif voters == 2:
            mend = "raise per_round" if per_round == 2 else "let the defence keep more"
            message = f"of 2 parties one scores lowest and one highest, so under FedQV neither will vote; {mend}"
            warnings.warn(message, stacklevel=2)

    def reads_updates(self) -> str | None:
        if self.defence is not None:
            return f"its defence {type(self.defence).__name__} compares them"
        if self.score == "submitted":
            return "score=submitted has the server score each one"
        return "it has an aggregate method of its own" if type(self).aggregate is not FedQV.aggregate else None

    def weigh(self, claims: Claims) -> Weighing:
        return self._vote(claims)

    def aggregate(self, reports: Reports) -> Outcome:
        if self.score == "submitted":
            reports = replace(reports, scores=similarity_scores(reports.updates, reports.global_model, self.similarity))
        if self.defence is None:
            return super().aggregate(reports)
        with blamed(self.defence.join_vote):
            return self.defence.join_vote(private(reports, self.defence), partial(self._hold, Claims.of(reports)))

    def standing(self, reports: Reports) -> dict[str, Tensor]:
        # A round in which everyone was screened has not been refilled yet.
        return {"budget": self._balance(reports.parties, rounds_owed=max(0, reports.round - self._round))}

    def metrics(self) -> dict[str, float]:
        return {} if self.defence is None else self.defence.metrics()

    def state_dict(self) -> dict[str, Any]:
        defence = {} if self.defence is None else self.defence.state_dict()
        return {"budgets": dict(self._budgets), "round": self._round, "defence": defence}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._budgets, self._round = dict(state_dict["budgets"]), state_dict["round"]
        if self.defence is not None:
            self.defence.load_state_dict(state_dict["defence"])

    def _vote(self, claims: Claims, reputation: Tensor | None = None) -> Weighing:
        if self.refill:
            rounds = max(1, claims.round - self._round)
            self._budgets = {party: self._refilled(budget, rounds) for party, budget in self._budgets.items()}
        self._round = claims.round
        ballot = cast_votes(
            claims.scores,
            claims.sizes,
            self._balance(claims.parties),
            self.theta,
            self.size_unit,
            charge=self.charge,
            penalty=self.penalty,
            credit_offset=self.credit_offset,
            reputation=reputation,
            min_reputation=self.min_reputation,
        )
        self._budgets.update(zip(claims.parties.tolist(), ballot.budgets.tolist(), strict=True))
        details = {"budget": ballot.budgets, "vote": ballot.votes, "scaled_score": ballot.scaled_scores}
        if reputation is not None:
            details["reputation"] = reputation
        if self.on_empty == "uniform" and not ballot.weights.any():
            return Weighing(shares(torch.ones_like(ballot.weights)), details)
        return Weighing(ballot.weights, details)

    def _hold(self, claims: Claims, among: Tensor | None = None, reputation: Tensor | None = None) -> Weighing:
        """The `Vote` that a defence is given."""
        if among is None:
            return checked_weighing(self, claims) if reputation is None else self._vote(claims, reputation)
        chosen = Claims(claims.parties[among], claims.sizes[among], claims.scores[among], claims.round)
        weighing = self._hold(chosen, reputation=None if reputation is None else reputation[among])
        details = {
            name: spread(column, among, 0.0 if name == "vote" else math.nan)
            for name, column in weighing.details.items()
        }
        details |= {"budget": self._balance(claims.parties), "selected": among.double()}
        return Weighing(spread(weighing.weights, among, 0.0), details)

    def _balance(self, parties: Tensor, rounds_owed: int = 0) -> Tensor:
        budgets = [self._refilled(self._budgets.get(party, self.budget), rounds_owed) for party in parties.tolist()]
        return torch.tensor(budgets, dtype=torch.float64)

    def _refilled(self, budget: float, rounds: int) -> float:
        # Reputation can lift a budget above its start, and a refill takes nothing away.
        return max(budget, min(self.budget, budget + rounds * self.refill))
