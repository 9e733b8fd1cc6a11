"""Statistics of a matrix of float32 updates, in float64 and a block of columns at a time.

float64 holds the square of any float32, so nothing overflows after a collapse; blocks keep the copies small.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

BLOCK_COLUMNS = 1 << 15


def column_blocks(width: int) -> Iterator[slice]:
    """Consecutive slices that cover this many columns."""
    for start in range(0, width, BLOCK_COLUMNS):
        yield slice(start, start + BLOCK_COLUMNS)


def finite_rows(rows: Tensor) -> Tensor:
    """(n,) bool: the rows that hold neither NaN nor an infinity."""
    return rows.amax(dim=1).isfinite() & rows.amin(dim=1).isfinite()


def mean(rows: Tensor, weights: Tensor | None = None) -> Tensor:
    """(d,) float64: the mean row. The weights need not sum to 1."""
    result = torch.empty(rows.shape[1], dtype=torch.float64)
    for columns in column_blocks(len(result)):
        block = rows[:, columns].double()
        result[columns] = block.mean(dim=0) if weights is None else (weights[:, None] * block).sum(0) / weights.sum()
    return result


def deviation(rows: Tensor, centre: Tensor) -> Tensor:
    """(d,) float64: each column's sample standard deviation about its mean `centre`; 0 for a single row."""
    result = torch.empty_like(centre)
    for columns in column_blocks(len(result)):
        result[columns] = (rows[:, columns] - centre[columns]).square_().sum(dim=0)
    return result.div_(max(len(rows) - 1, 1)).sqrt_()


def squared_distances(rows: Tensor) -> Tensor:
    """(n, n) float64: between every two rows. Taken from differences, as a Gram matrix loses the small ones.

    >>> squared_distances(torch.tensor([[0.0, 0.0], [3.0, 4.0]])).tolist()
    [[0.0, 25.0], [25.0, 0.0]]
    """
    first, second = torch.triu_indices(len(rows), len(rows), offset=1)
    result = torch.zeros(len(rows), len(rows), dtype=torch.float64)
    for columns in column_blocks(rows.shape[1]):
        result[first, second] += torch.pdist(rows[:, columns].double()).square()
    return result + result.T


def offsets(rows: Tensor, origin: Tensor, direction: Tensor) -> tuple[Tensor, Tensor]:
    """c and b, both (n,) float64, such that ‖origin + t·direction − row‖² = c + 2bt + ‖direction‖²t²."""
    squared = torch.zeros(len(rows), dtype=torch.float64)
    along = torch.zeros_like(squared)
    for columns in column_blocks(rows.shape[1]):
        gaps = origin[columns] - rows[:, columns].double()
        along += (gaps * direction[columns]).sum(dim=1)
        squared += gaps.square_().sum(dim=1)
    return squared, along
