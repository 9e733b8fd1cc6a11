"""Reputation by subjective logic."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fedqv.aggregators._guards import bad_answer, blamed, private, returned_tensor
from fedqv.aggregators._math.matrix import weighted_sum
from fedqv.aggregators.base import Aggregator, Vote
from fedqv.core.arguments import between, positive, whole
from fedqv.core.errors import require
from fedqv.core.reports import Outcome, Reports
from fedqv.voting import min_max, shares

FEWEST_PARTIES = 3


class Reputation(Aggregator):
    """Repairs outlying coordinates, and weights each party by how few of them it has sent lately.

    With N of a party's values outlying and P not, its reputation is R = (κP + W·a)/(κP + (1 − κ)N + W). The recent R
    are averaged with weights e^(−decay·age) and scaled to [0, 1] over the round; under 1/n they count as 0. If
    screening leaves under three parties, they are averaged plainly. For another model, override `assess`.

    In each coordinate the n values are fitted against their ranks by a repeated-median line, and a value's confidence
    falls with its distance from the line. With the defaults, a round needs four parties for any value to be outlying.
    Age counts the party's own rounds. This follows its authors' text; `ReleasedReputation` follows their code.

    Chu et al., "Securing Federated Sensitive Topic Classification against Poisoning Attacks", NDSS 2023.

    Args:
        tolerance: Λ. The larger it is, the further a value may lie from its coordinate's line.
        min_confidence: δ. A value of lower confidence is outlying, and is moved onto the line.
        kappa: κ, the weight of a sound value; an outlying one weighs 1 − κ.
        prior: a, the reputation without any evidence.
        prior_weight: W, the amount of evidence that the prior is worth.
        decay: How fast a party's earlier reputations fade. FedQV uses the current round's alone.
        window: How many of a party's reputations are remembered.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> Reputation()(toy_reports([[0], [1], [3], [4], [100]])).weights.tolist()
        [0.25, 0.25, 0.25, 0.25, 0.0]
    """

    averages_buffers = False
    # For subclasses whose constructors never call this one.
    decay: float = 0.5
    window: int = 10

    def __init__(
        self,
        tolerance: float = 2.0,
        min_confidence: float = 0.1,
        kappa: float = 0.3,
        prior: float = 0.5,
        prior_weight: float = 2.0,
        decay: float = 0.5,
        window: int = 10,
    ) -> None:
        self.tolerance = positive("Reputation.tolerance", tolerance)
        self.min_confidence = between("Reputation.min_confidence", min_confidence, 0, 1)
        self.kappa = between("Reputation.kappa", kappa, 0, 1)
        self.prior = between("Reputation.prior", prior, 0, 1)
        self.prior_weight = positive("Reputation.prior_weight", prior_weight)
        self.decay = between("Reputation.decay", decay, 0)
        self.window = whole("Reputation.window", window, least=1)

    def check(self, per_round: int) -> None:
        require(
            per_round >= FEWEST_PARTIES,
            f"{type(self).__name__} needs at least {FEWEST_PARTIES} updates a round, not {per_round}; raise per_round",
        )

    def assess(self, reports: Reports) -> tuple[Tensor, Tensor]:
        """For three parties or more: this round's (n,) reputations on any scale, and the (n, d) updates to average."""
        from fedqv.aggregators._math.residuals import rectify

        rectified, outliers = rectify(reports.updates, reports.parties, self.tolerance, self.min_confidence)
        good = self.kappa * (reports.updates.shape[1] - outliers).double()
        bad = (1 - self.kappa) * outliers.double()
        return (good + self.prior_weight * self.prior) / (good + bad + self.prior_weight), rectified

    def aggregate(self, reports: Reports) -> Outcome:
        current, updates = checked_assessment(self, reports)
        if len(reports) >= FEWEST_PARTIES:
            for party, value in zip(reports.parties.tolist(), current.tolist(), strict=True):
                self._history[party] = [value, *self._history.get(party, [])][: self.window]
            faded = [self._faded(self._history[party]) for party in reports.parties.tolist()]
            current = torch.tensor(faded, dtype=torch.float64)
        scaled = min_max(current, tied=1.0)
        weights = shares(scaled * (scaled >= 1 / len(reports)))
        return Outcome(weighted_sum(updates, weights), weights, {"reputation": scaled, "suspicion": -scaled})

    def join_vote(self, reports: Reports, vote: Vote) -> Outcome:
        """The adaptive budget: this round's reputations enter the vote, which weights the rectified updates."""
        reputation, updates = checked_assessment(self, reports)
        weighing = vote(reputation=min_max(reputation, tied=1.0))
        return Outcome(weighted_sum(updates, weighing.weights), weighing.weights, weighing.details)

    def check_as_defence(self, per_round: int) -> None:
        """Reputable parties vote wherever their scores lie, however few they are."""

    def state_dict(self) -> dict[str, Any]:
        return {"history": {party: list(values) for party, values in self._history.items()}}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._history.clear()
        self._history.update({party: list(values) for party, values in state_dict["history"].items()})

    @property
    def _history(self) -> dict[int, list[float]]:
        """Each party's recent reputations, the newest first."""
        return vars(self).setdefault("_recent_reputations", {})

    def _faded(self, values: Sequence[float]) -> float:
        weights = [math.exp(-self.decay * age) for age in range(len(values))]
        # Averaging differences keeps equal reputations exactly equal; scaling would stretch any rounding to [0, 1].
        change = sum(weight * (value - values[0]) for weight, value in zip(weights, values, strict=True))
        return values[0] + change / sum(weights)


def checked_assessment(model: Reputation, reports: Reports) -> tuple[Tensor, Tensor]:
    """The model's reputations and updates; 1 for all and the updates as sent, if there are too few to compare."""
    if len(reports) < FEWEST_PARTIES:
        return torch.ones(len(reports), dtype=torch.float64), reports.updates
    with blamed(model.assess):
        answer = model.assess(private(reports, model))
    if not isinstance(answer, tuple) or len(answer) != 2:
        raise bad_answer(model.assess, f"must return (reputations, updates), not {type(answer).__name__}")
    reputations = returned_tensor(model.assess, "the reputations", answer[0], (len(reports),)).double()
    if not reputations.isfinite().all():
        raise bad_answer(model.assess, "returned a reputation that is not finite")
    updates = returned_tensor(model.assess, "the updates", answer[1], tuple(reports.updates.shape))
    return reputations, updates.to(reports.updates.dtype)
