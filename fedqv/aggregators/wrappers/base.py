"""What the steps before a rule share."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from fedqv.aggregators._math.matrix import mixed
from fedqv.aggregators.averages import FixedWeights
from fedqv.aggregators.base import Aggregator
from fedqv.core.errors import require
from fedqv.core.reports import Outcome, Reports


class Wrapper(Aggregator):
    """Passes everything but `aggregate` through to the rule inside."""

    averages_buffers = False

    def __init__(self, rule: Aggregator | None) -> None:
        require(
            rule is None or isinstance(rule, Aggregator),
            f"{type(self).__name__}.rule must be an aggregator, such as Median(), not {rule!r}",
        )
        self.rule = FixedWeights() if rule is None else rule
        self.similarity = self.rule.similarity
        self.needs_server_update = self.rule.needs_server_update

    def check(self, per_round: int) -> None:
        self.rule.check(per_round)

    def metrics(self) -> dict[str, float]:
        return self.rule.metrics()

    def standing(self, reports: Reports) -> dict[str, Tensor]:
        return self.rule.standing(reports)

    def state_dict(self) -> dict[str, Any]:
        return self.rule.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rule.load_state_dict(state_dict)

    def _on_mixtures(self, reports: Reports, mixing: Tensor) -> Outcome:
        """The rule's outcome on mixtures of the models, with each mixture's weight passed on to its ingredients."""
        buffers = None if reports.buffers is None else mixed(reports.buffers.double(), mixing)
        outcome = self.rule(replace(reports, updates=mixed(reports.updates, mixing), buffers=buffers))
        outcome = replace(outcome, buffers=None)  # One party's wild statistics would be in most mixtures.
        if outcome.weights is None:
            return outcome
        return replace(outcome, weights=(outcome.weights[:, None] * mixing).sum(dim=0))
