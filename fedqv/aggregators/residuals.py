"""Outlying coordinates, found by their distance from a repeated-median line.

Fu et al., "Attack-Resistant Federated Learning with Residual-based Reweighting", 2019.
"""

import math

import numpy as np
import torch
from torch import Tensor

from fedqv.aggregators.matrix import column_blocks
from fedqv.aggregators.sorting import median, middle, midpoint, order_statistics, ranks


def rectify(updates: Tensor, parties: Tensor, tolerance: float, min_confidence: float) -> tuple[Tensor, Tensor]:
    """The updates with each outlying value moved onto its coordinate's line, and each party's count of them.

    In a coordinate, the n ≥ 3 values are regressed on their ranks. A value with residual r and leverage h has the
    confidence min(1, Λ·√(2/n)·τ·√(1 − h)/|r|), where Λ is the tolerance and τ a robust scale of the residuals.

    >>> rectify(torch.tensor([[0.0], [1], [3], [4], [100]]), torch.arange(5), 2.0, 0.1)[0].flatten()
    tensor([0.0000, 1.0000, 3.0000, 4.0000, 6.5000])
    """
    source = updates.numpy()
    count, columns = source.shape
    rectified, outliers = source.copy(), np.zeros(count, dtype=np.int64)
    largest = np.finfo(source.dtype).max
    # Equal values are ranked by party id, so that the order of the rows never matters.
    by_id = parties.argsort().numpy()
    offsets = np.arange(count) - (count - 1) / 2
    leverage = 1 / count + 12 * offsets**2 / (count * (count**2 - 1))
    allowance = (tolerance * math.sqrt(2 / count) * np.sqrt(1 - leverage))[:, None]

    for block in column_blocks(columns, count * count // 2):
        ordered = np.array(order_statistics(source[:, block], range(count)), dtype=np.float64)
        line = midpoint([ordered[place] for place in middle(count)]) + offsets[:, None] * _slope(ordered)
        residuals = np.abs(ordered - line)
        typical = midpoint(order_statistics(residuals, [place + 1 for place in middle(count - 1)]))
        scale = 1.4826 * (1 + 5 / (count - 1)) * typical + 1e-7
        outlying = allowance * scale < min_confidence * residuals

        # Only where a value is replaced does it matter whose it is.
        hit = np.flatnonzero(outlying.any(axis=0))
        place = ranks(source[:, block].take(hit, axis=1)[by_id])
        row, column = np.nonzero(outlying[place, hit])
        rectified[by_id[row], block.start + hit[column]] = line[place[row, column], hit[column]].clip(-largest, largest)
        outliers[by_id] += np.bincount(row, minlength=count)
    return torch.from_numpy(rectified), torch.from_numpy(outliers)


def _slope(ordered: np.ndarray) -> np.ndarray:
    """The median, over the points, of each point's median slope to the others."""
    count = len(ordered)
    slopes = np.empty((count - 1, *ordered.shape))
    # Row k holds the slope from point i to point i + k + 1, counted round the end.
    for gap in range(1, count):
        ahead = slopes[gap - 1, : count - gap]
        np.subtract(ordered[gap:], ordered[:-gap], out=ahead)
        ahead /= gap
        slopes[count - gap - 1, gap:] = ahead
    return median(median(slopes))
