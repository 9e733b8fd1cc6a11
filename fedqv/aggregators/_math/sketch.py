"""Long rows as short ones with nearly the same inner products."""

import numpy as np
import torch
from torch import Tensor


def count_sketch(rows: Tensor, width: int, signs: np.random.Generator) -> Tensor:
    """(n, at most width) float64: the rows folded with random signs. A cosine errs by about 1/√width."""
    values = rows.numpy()
    folded = np.zeros((len(values), min(width, values.shape[1])))
    for start in range(0, values.shape[1], width):
        block = values[:, start : start + width]
        folded[:, : block.shape[1]] += block * (2 * signs.integers(2, size=block.shape[1], dtype=np.int8) - 1)
    return torch.from_numpy(folded)
