"""Rules that decide who counts how much from what parties claim, without reading any update."""

from dataclasses import dataclass, field
from typing import Self

from torch import Tensor

from fedqv.aggregators._guards import bad_answer, blamed, returned_weights
from fedqv.aggregators._math.matrix import weighted_sum
from fedqv.aggregators.base import Aggregator
from fedqv.core.errors import PluginError
from fedqv.core.reports import Outcome, Reports
from fedqv.voting import shares


@dataclass(frozen=True)
class Claims:
    """The part of a round's reports that stays in the clear under encryption."""

    parties: Tensor
    sizes: Tensor
    scores: Tensor
    round: int = 1

    @classmethod
    def of(cls, reports: Reports) -> Self:
        return cls(reports.parties.clone(), reports.sizes.clone(), reports.scores.clone(), reports.round)


@dataclass(frozen=True)
class Weighing:
    """Who counts how much."""

    weights: Tensor
    """(n,): none negative, on any scale. All 0 marks an empty round."""
    details: dict[str, Tensor] = field(default_factory=dict)
    """More (n,) columns for votes.csv."""


class WeightedMean(Aggregator):
    """A mean whose weights come from the claims alone. A subclass writes `weigh`, and then runs encrypted too.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> class SmallFirst(WeightedMean):
        ...     def weigh(self, claims):
        ...         return Weighing(1 / claims.sizes)
        >>> SmallFirst()(toy_reports([[0], [4]], sizes=[1, 3])).update
        tensor([1.])
    """

    @property
    def averages_buffers(self) -> bool | None:
        """A subclass with an `aggregate` of its own reads the updates as a defence does, and gets the median."""
        return vars(self).get("averages_buffers", self._averages_by_default())

    @averages_buffers.setter
    def averages_buffers(self, averages: bool | None) -> None:
        vars(self)["averages_buffers"] = averages

    def weigh(self, claims: Claims) -> Weighing:
        """The weight of each party. The claims are screened already.

        Args:
            claims: The parties' ids, sizes and scores, each (n,), and the round's number.
        """
        raise PluginError(f"{type(self).__name__}.weigh is missing: define weigh(self, claims)")

    def reads_updates(self) -> str | None:
        """Why the rule must see single updates after all, or None if `weigh` is all there is to it."""
        overridden = type(self).aggregate is not WeightedMean.aggregate
        return "it has an aggregate method of its own" if overridden else None

    def aggregate(self, reports: Reports) -> Outcome:
        weighing = checked_weighing(self, Claims.of(reports))
        return Outcome(weighted_sum(reports.updates, weighing.weights), weighing.weights, weighing.details)

    def _averages_by_default(self) -> bool | None:
        return True if type(self).aggregate is WeightedMean.aggregate else None


def checked_weighing(rule: WeightedMean, claims: Claims) -> Weighing:
    """The rule's weighing, with weights that sum to 1 or are all 0."""
    with blamed(rule.weigh):
        weighing = rule.weigh(claims)
    if not isinstance(weighing, Weighing):
        raise bad_answer(rule.weigh, f"must return a Weighing, not {type(weighing).__name__}")
    return Weighing(shares(returned_weights(rule.weigh, weighing.weights, len(claims.parties))), weighing.details)
