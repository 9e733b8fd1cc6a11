"""The base of rules that are told how many attackers to withstand."""

from fedqv.aggregators.base import Aggregator
from fedqv.core.arguments import whole
from fedqv.core.turnout import Turnout


class AssumesAttackers(Aggregator):
    """The base of a rule with an `f`, the number of attackers that it assumes in a round.

    Args:
        f: Left out, the number that the run's settings lead one to expect, within `most_attackers` and at least 1.
            Outside a run it is 1.

    Examples:
        >>> from fedqv.aggregators import TrimmedMean, Turnout
        >>> rule = TrimmedMean()
        >>> rule.set_turnout(Turnout(parties=100, per_round=10, attackers=3))
        >>> rule.f
        3
    """

    _given_f: int | None = None
    _expected_f = 1

    def __init__(self, f: int | None = None) -> None:
        self._given_f = None if f is None else whole(f"{type(self).__name__}.f", f)

    @property
    def f(self) -> int:
        return self._expected_f if self._given_f is None else self._given_f

    @f.setter
    def f(self, f: int) -> None:
        self._given_f = f

    def most_attackers(self, per_round: int) -> int:
        """The largest f that the rule is made for: by default a minority.

        Args:
            per_round: The number of updates that it gets in a round.
        """
        return (per_round - 1) // 2

    def set_turnout(self, turnout: Turnout) -> None:
        self._expected_f = max(1, min(turnout.attackers, self.most_attackers(turnout.per_round)))

    def derived_arguments(self) -> dict[str, float]:
        return {"f": self.f} if self._given_f is None else {}
