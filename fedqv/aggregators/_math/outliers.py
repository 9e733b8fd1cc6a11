"""What the filtering defences share: how far out a party lies, and the mean of those that are kept."""

import numpy as np
import torch
from torch import Tensor

from fedqv.aggregators._math.matrix import clip_factors, weighted_sum
from fedqv.core.reports import Outcome, Reports
from fedqv.voting import shares


def z_scores(values: Tensor) -> Tensor:
    """(n,): the distance from the median, in population deviations. All are 0 without spread.

    >>> z_scores(torch.tensor([0.0, 0, 0, 0, 1])).tolist()
    [0.0, 0.0, 0.0, 0.0, 2.5]
    """
    values = values.double()
    gaps = (values - values.quantile(0.5)).abs()
    return (gaps / values.std(correction=0)).float() if gaps.any() else gaps.float()


def largest(magnitudes: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` largest values, in no order."""
    return np.argpartition(magnitudes, -count)[-count:] if count else np.arange(0)


def sign_sums(rows: Tensor) -> Tensor:
    """(d,): the sum of each column's signs."""
    return sum((row.sign() for row in rows), torch.zeros_like(rows[0]))


def clipped_mean(reports: Reports, weights: Tensor, lengths: Tensor, radius: float, **details: Tensor) -> Outcome:
    """The weighted mean of the updates, each cut down to the radius. The weights may be a mask."""
    weights = shares(weights)
    return Outcome(weighted_sum(reports.updates, weights * clip_factors(lengths, radius)), weights, details)
