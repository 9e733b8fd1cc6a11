"""Weighted means with no defence."""

import math

import torch

from fedqv.aggregators.weighted import Claims, Weighing, WeightedMean
from fedqv.core.errors import require


class FedAvg(WeightedMean):
    """The mean of the updates, weighted by the sizes that parties claim.

    Σ nᵢuᵢ / Σ nᵢ.

    McMahan et al., "Communication-Efficient Learning of Deep Networks from Decentralized Data", AISTATS 2017.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> FedAvg()(toy_reports([[0], [4]], sizes=[1, 3])).update
        tensor([3.])
    """

    def weigh(self, claims: Claims) -> Weighing:
        return Weighing(claims.sizes)


class SqrtAvg(WeightedMean):
    """The mean weighted by the square roots of the sizes: quadratic voting without scores or budgets.

    Σ √nᵢ·uᵢ / Σ √nᵢ, the plain QV baseline of the FedQV paper.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> SqrtAvg()(toy_reports([[0], [4]], sizes=[1, 9])).update
        tensor([3.])
    """

    def weigh(self, claims: Claims) -> Weighing:
        return Weighing(claims.sizes.sqrt())


class FixedWeights(WeightedMean):
    """The mean with a weight of your choice for each party, or the plain mean.

    Σ aᵢuᵢ / Σ aᵢ over the round's parties. A round that holds only parties of weight 0 is empty.

    Args:
        weights: The weight of party 0, party 1 and so on, on any scale. Left out, all count the same.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> FixedWeights([3, 1])(toy_reports([[0], [4]])).update
        tensor([1.])
    """

    def __init__(self, weights: list[float] | None = None) -> None:
        if weights is not None:
            valid = all(0 <= weight < math.inf for weight in weights) and any(weights)
            require(valid, f"FixedWeights.weights must be numbers from 0 up, not all of them 0; got {weights}")
        self.weights = None if weights is None else list(weights)

    def check(self, per_round: int) -> None:
        if self.weights is not None:
            require(
                len(self.weights) >= per_round,
                f"FixedWeights.weights has {len(self.weights)} entries but per_round is {per_round}; "
                "give one for every party",
            )

    def weigh(self, claims: Claims) -> Weighing:
        if self.weights is None:
            return Weighing(torch.ones(len(claims.parties)))
        for party in claims.parties.tolist():
            require(
                0 <= party < len(self.weights),
                f"FixedWeights.weights has no entry for party {party}; give one for every party",
            )
        return Weighing(torch.tensor(self.weights, dtype=torch.float64)[claims.parties])
