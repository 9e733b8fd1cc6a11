"""What the steps before a rule share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import Tensor

from fedqv.aggregators._guards import blamed, returned_tensor
from fedqv.aggregators._math.matrix import mixed
from fedqv.aggregators.averages import FixedWeights
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.server import Server
from fedqv.core.errors import require
from fedqv.core.reports import Outcome, Reports
from fedqv.core.turnout import Turnout


class Wrapper(Aggregator):
    """The base of a step before or after another rule. It passes on that rule's needs, checks, figures and state.

    Args:
        rule: The rule inside, which `aggregate` calls as `self.rule(reports)`. Left out, the plain mean.

    Examples:
        >>> from dataclasses import replace
        >>> from fedqv.testing import toy_reports
        >>> class Halved(Wrapper):
        ...     def aggregate(self, reports):
        ...         outcome = self.rule(reports)
        ...         return replace(outcome, update=outcome.update / 2)
        >>> Halved()(toy_reports([[2], [6]])).update
        tensor([2.])
    """

    averages_buffers: bool | None = False

    def __init__(self, rule: Aggregator | None = None) -> None:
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


def rules_in(rule: Aggregator) -> list[Aggregator]:
    """The rule, then every aggregator among its attributes, however deep."""
    found = [rule]
    for outer in found:
        values = [
            item for each in vars(outer).values() for item in (each if isinstance(each, list | tuple) else [each])
        ]
        found += [each for each in values if isinstance(each, Aggregator) and not any(each is seen for seen in found)]
    return found


def share_turnout(rule: Aggregator, turnout: Turnout) -> None:
    """Run `set_turnout` of the rule and of those inside it, innermost first, so that a wrapper has the last word."""
    for each in reversed(rules_in(rule)):
        with blamed(each.set_turnout):
            each.set_turnout(turnout)


def prepare_broadcast(rule: Aggregator, server: Callable[[], Server], add: Callable[[Tensor], None]) -> None:
    """Run `before_round` of the rule and of those inside it. `add` puts each change into the global model."""
    for each in rules_in(rule):
        with blamed(each.before_round):
            change = each.before_round(means := server())
        if change is not None:
            width = sum(shape.numel() for shape in means.layers.values())
            add(returned_tensor(each.before_round, "the change", change, (width,)).float())
