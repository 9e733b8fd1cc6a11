"""The quadratic vote of FedQV (Algorithms 1 and 2 of the paper), as pure functions in float64."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import torch
from torch import Tensor

SizeUnit = Literal["median", "samples"]
Charge = Literal["votes", "credits"]


@dataclass(frozen=True)
class Ballot:
    """The result of one vote: a float64 entry for each party."""

    votes: Tensor
    weights: Tensor
    """Each party's share of the votes; all 0 when nobody may vote."""
    budgets: Tensor
    """What is left afterwards."""
    scaled_scores: Tensor
    credits: Tensor


def cast_votes(
    scores: Tensor,
    sizes: Tensor,
    budgets: Tensor,
    theta: float = 0.2,
    size_unit: SizeUnit = "median",
    *,
    charge: Charge = "votes",
    penalty: bool = True,
    credit_offset: float = 1.0,
    reputation: Tensor | None = None,
    min_reputation: float = 0.5,
) -> Ballot:
    """Hold one round's vote. The inputs are left as they are.

    Scores are scaled to s̄ in [0, 1]. A party with θ < s̄ < 1 − θ gets the credit c = 1 − ln s̄; any other gets none,
    and its budget B falls by 1 − ln s̄. A party of size n then pays min(n·c, B), and its vote is the root of that.

    Args:
        scores: Each party's similarity to the global model.
        sizes: Each party's number of samples.
        budgets: What each party may still spend.
        theta: The margin at either end of the scaled scores in which nobody votes.
        size_unit: Count sizes in multiples of their `median`, or in `samples`.
        charge: `votes` takes v² from the budget. `credits` takes c alone, so the budget does not limit n.
        penalty: Whether parties in the margins lose budget.
        credit_offset: The 1 in c = 1 − ln s̄.
        reputation: Each party's reputation R in [0, 1], for the adaptive budget.
        min_reputation: From this R on, budget and credit grow by R. Below it there is no credit.

    Raises:
        ValueError: An input is not finite, is out of range, or has another length than the rest.

    Examples:
        >>> scores, sizes = torch.tensor([0, 0.25, 0.5, 0.875, 1]), torch.tensor([100, 100, 200, 100, 50])
        >>> ballot = cast_votes(scores, sizes, budgets=torch.full((5,), 30.0))
        >>> ballot.votes
        tensor([0.0000, 1.5448, 1.8402, 0.0000, 0.0000], dtype=torch.float64)
        >>> ballot.budgets
        tensor([ 0.0000, 27.6137, 26.6137, 28.8665, 29.0000], dtype=torch.float64)
    """
    scores = _vector("scores", scores)
    sizes = _vector("sizes", sizes, like=scores)
    budgets = _vector("budgets", budgets, like=scores)
    _expect(bool((sizes > 0).all()), "sizes must be positive")
    _expect(bool((budgets >= 0).all()), "budgets must not be negative")
    _expect(0 <= theta <= 0.5, f"theta must be between 0 and 0.5, not {theta}")
    _expect(size_unit in get_args(SizeUnit), f"size_unit must be median or samples, not {size_unit!r}")
    _expect(charge in get_args(Charge), f"charge must be votes or credits, not {charge!r}")
    _expect(0 <= credit_offset < math.inf, f"credit_offset must be a number from 0 up, not {credit_offset}")
    _expect(0 <= min_reputation <= 1, f"min_reputation must be between 0 and 1, not {min_reputation}")

    scaled = min_max(scores, tied=0.5)
    in_band = (theta < scaled) & (scaled < 1 - theta)
    credits = torch.where(in_band, credit_offset - scaled.log(), 0.0)
    if penalty:
        budgets = torch.where(in_band, budgets, (budgets + scaled.log() - 1).clamp(min=0))

    if reputation is not None:
        reputation = _vector("reputation", reputation, like=scores)
        _expect(bool(((reputation >= 0) & (reputation <= 1)).all()), "reputation must be between 0 and 1")
        reputable = reputation >= min_reputation
        budgets = torch.where(reputable, budgets + reputation, budgets)
        credits = torch.where(reputable, credits + reputation, 0.0)

    if size_unit == "median" and len(sizes):
        # An infinite ratio times a credit of 0 would be NaN.
        sizes = (sizes / sizes.quantile(0.5)).clamp(max=torch.finfo(torch.float64).max)
    if charge == "votes":
        cost = torch.minimum(sizes * credits, budgets)
        votes = cost.sqrt()
    else:
        cost = torch.minimum(credits, budgets)
        votes = sizes.sqrt() * cost.sqrt()
    return Ballot(votes, shares(votes), budgets - cost, scaled, credits)


def min_max(values: Tensor, tied: float) -> Tensor:
    """The values scaled to [0, 1], or `tied` for all if they are equal."""
    if not len(values) or values.min() == values.max():
        return torch.full_like(values, tied)
    if (values.max() - values.min()).isinf():
        values = values / 2
    return (values - values.min()) / (values.max() - values.min())


def shares(amounts: Tensor) -> Tensor:
    """Each amount's part of the total, or all 0 if there is nothing to share."""
    amounts = amounts.double()
    if amounts.sum().isinf():
        amounts = amounts / amounts.max()
    return amounts / amounts.sum() if amounts.any() else torch.zeros_like(amounts)


def _vector(name: str, values: Tensor, like: Tensor | None = None) -> Tensor:
    vector = torch.as_tensor(values, dtype=torch.float64).detach()
    _expect(vector.ndim == 1, f"{name} must have one dimension, not the shape {tuple(vector.shape)}")
    if like is not None:
        _expect(len(vector) == len(like), f"there are {len(like)} scores but {len(vector)} {name}")
    _expect(bool(vector.isfinite().all()), f"{name} must be finite")
    return vector


def _expect(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)
