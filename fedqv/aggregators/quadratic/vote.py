"""FedQV: the quadratic vote with its budgets, alone or joined with a defence."""

import math
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from fedqv.aggregators._guards import blamed, private
from fedqv.aggregators._math.matrix import spread
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.weighted import Claims, Weighing, WeightedMean, checked_weighing
from fedqv.core.arguments import between, positive, whole
from fedqv.core.errors import require
from fedqv.core.reports import Outcome, Reports, Similarity, similarity_scores
from fedqv.core.turnout import Turnout
from fedqv.voting import Charge, SizeUnit, cast_votes, shares

OnEmpty = Literal["keep", "uniform"]
Score = Literal["reported", "submitted"]

FEWEST_VOTERS = 5
"""With fewer, over a quarter of the rounds are empty at the default θ if scores are normally distributed."""


class FedQV(WeightedMean):
    """Quadratic voting: parties with middling similarity scores buy votes from a limited budget.

    The update is Σ vᵢuᵢ / Σ vᵢ with the votes of `fedqv.voting.cast_votes`. Budgets follow party ids across rounds.
    The paper's budget lasts for about ten rounds of taking part, so a run renews them all after that time.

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
        refill: Budget given back to every party at the start of each round, up to `budget`. It takes the place of the
            default renewal, so 0 is the paper's rule, in which budgets only fall.
        min_reputation: λ. With the Reputation defence, a party below it has no vote.
        renew_every: All budgets return to `budget` after every so many rounds. If this and `refill` are left out, it
            is 10·parties/per_round, and at most the number of parties: 100 in the paper's setting.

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
        refill: float | None = None,
        min_reputation: float = 0.5,
        renew_every: int | None = None,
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
        self.refill = None if refill is None else between("FedQV.refill", refill, 0)
        self.renew_every = None if renew_every is None else whole("FedQV.renew_every", renew_every, least=1)
        self.min_reputation = between("FedQV.min_reputation", min_reputation, 0, 1)
        self.needs_server_update = defence is not None and defence.needs_server_update
        self._budgets: dict[int, float] = {}
        self._round = 0
        self._usual_period: int | None = None

    def set_turnout(self, turnout: Turnout) -> None:
        self._usual_period = turnout.budget_period

    def derived_arguments(self) -> dict[str, float]:
        if self.refill is not None or self._period is None:
            return {}
        return {"refill": 0.0, "renew_every": self._period}

    def check(self, per_round: int) -> None:
        voters = per_round if self.defence is None else self.defence.check_as_defence(per_round)
        if voters is None:
            return
        mend = "raise per_round" if voters == per_round else "let the defence keep more"
        if self.theta == 0.5:
            warnings.warn("FedQV.theta = 0.5 leaves no score between the margins, so nobody will vote", stacklevel=2)
        elif voters == 2:
            message = f"of 2 parties one scores lowest and one highest, so under FedQV neither will vote; {mend}"
            warnings.warn(message, stacklevel=2)
        elif 2 < voters < FEWEST_VOTERS and self.on_empty == "keep":
            warnings.warn(
                f"under FedQV at most {voters - 2} of {voters} parties vote, so many rounds will be empty and training "
                f"will be slow; {mend}, to {FEWEST_VOTERS} at least, or set on_empty to uniform",
                stacklevel=2,
            )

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

    @property
    def _period(self) -> int | None:
        return self.renew_every or (self._usual_period if self.refill is None else None)

    def _averages_by_default(self) -> bool | None:
        if self.defence is not None and not self.defence.averages_buffers:
            return self.defence.averages_buffers
        return True if type(self).aggregate is FedQV.aggregate else None

    def _vote(self, claims: Claims, reputation: Tensor | None = None) -> Weighing:
        rounds = max(1, claims.round - self._round)
        if self.refill or self._is_renewed(rounds):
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
        gain = self.budget if self._is_renewed(rounds) else rounds * (self.refill or 0.0)
        # Reputation can lift a budget above its start, and a refill takes nothing away.
        return max(budget, min(self.budget, budget + gain))

    def _is_renewed(self, rounds: int) -> bool:
        """Whether a new period starts within so many rounds after the last vote."""
        return self._period is not None and (self._round - 1) % self._period + rounds >= self._period
