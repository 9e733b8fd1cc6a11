"""The numbers of a federation from which a rule works out the arguments that were left out."""

from dataclasses import dataclass

TURNS_OF_A_BUDGET = 10
"""The paper's budget is for 100 rounds in which a tenth of the parties take part."""


@dataclass(frozen=True)
class Turnout:
    """How many take part. It never says who attacks.

    Examples:
        >>> Turnout(parties=100, per_round=10).budget_period, Turnout(parties=12, per_round=12).budget_period
        (100, 10)
    """

    parties: int
    """In the federation."""
    per_round: int
    """The reports that the rule gets in a round."""
    attackers: int = 0
    """Those of them that are expected to be malicious."""

    @property
    def budget_period(self) -> int:
        """The rounds in which the average party takes part ten times, and at most one for each party.

        The second limit is for small rounds, since each round's lowest scorer loses its whole budget.
        """
        return min(self.parties, -(-TURNS_OF_A_BUDGET * self.parties // self.per_round))
