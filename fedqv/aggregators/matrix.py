"""Arithmetic on a round's (parties, parameters) matrix.

It runs in blocks of columns, which bounds the memory and stays in the cache, and without BLAS, so that no result
depends on the number of threads. Squares are summed in float64, where no float32 value overflows.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

_BLOCK_VALUES = 1 << 17


def column_blocks(columns: int, values_per_column: int) -> Iterator[slice]:
    """Ranges that cover the columns, each small enough for the cache."""
    width = max(64, _BLOCK_VALUES // values_per_column)
    return (slice(start, start + width) for start in range(0, columns, width))


def by_columns(rows: Tensor, reduce: Callable[[np.ndarray], np.ndarray]) -> Tensor:
    """(d,): `reduce` applied to each block of columns."""
    values = rows.numpy()
    result = np.empty(values.shape[1], dtype=values.dtype)
    for block in column_blocks(values.shape[1], len(values)):
        result[block] = reduce(values[:, block])
    return torch.from_numpy(result)


def weighted_sum(rows: Tensor, weights: Tensor) -> Tensor:
    """(d,): Σ weightᵢ·rowᵢ."""
    values = rows.numpy()
    factors = weights.numpy().astype(values.dtype)
    result = np.empty(values.shape[1], dtype=values.dtype)
    for block in column_blocks(values.shape[1], 2):
        np.einsum("i,ij->j", factors, values[:, block], out=result[block])
    return torch.from_numpy(result)


def squared_distances(rows: Tensor) -> Tensor:
    """(n, n) float64, from differences: expanding the square would cancel the digits of close rows."""
    from scipy.spatial.distance import pdist, squareform

    values = rows.numpy()
    total = np.zeros(len(values) * (len(values) - 1) // 2)
    for block in column_blocks(values.shape[1], len(values)):
        total += pdist(values[:, block].astype(np.float64), "sqeuclidean")
    return torch.from_numpy(squareform(total))


def lowest(values: Tensor, count: int, parties: Tensor) -> Tensor:
    """(n,) bool: the `count` lowest values. Ties go to the lower party id, so the order of rows never matters."""
    by_id = parties.argsort(stable=True)
    chosen = torch.zeros(len(values), dtype=torch.bool)
    chosen[by_id[values[by_id].argsort(stable=True)[:count]]] = True
    return chosen


def spread(values: Tensor, rows: Tensor, rest: float) -> Tensor:
    """(n,) float64: `values` where the mask `rows` is set, and `rest` elsewhere."""
    full = torch.full((len(rows),), rest, dtype=torch.float64)
    full[rows] = values.double()
    return full
