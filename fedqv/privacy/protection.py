"""Clipping, noise and sparsification, which each party applies to its own update."""

import math

import numpy as np
import torch
from torch import Tensor

from fedqv.core.randomness import stream
from fedqv.privacy.settings import PrivacySettings


def protect(updates: Tensor, parties: Tensor, settings: PrivacySettings, seed: int, round: int) -> Tensor:
    """The (n, d) updates as they leave their parties: clipped, then noised, then sparsified.

    With nothing switched on, `updates` itself is returned; it is never written to.

    >>> protect(torch.tensor([[3.0, -4.0]]), torch.tensor([0]), PrivacySettings(clip=1, top_k=0.5), seed=0, round=1)
    tensor([[ 0.0000, -0.8000]])
    """
    if settings.clip is None and not settings.noise and settings.top_k is None:
        return updates
    protected = updates.detach().clone()
    for row, party in zip(protected, torch.as_tensor(parties).tolist(), strict=True):
        # A diverged update stays as it is, so that the server screens it.
        if not row.isfinite().all():
            continue
        values = row.numpy().astype(np.float64)
        if settings.clip is not None and (norm := math.sqrt(np.square(values).sum())) > settings.clip:
            values *= settings.clip / norm
        if settings.noise:
            values += settings.noise * stream(seed, "privacy-noise", round, party).standard_normal(len(values))
        if settings.top_k is not None:
            _keep_largest(values, settings.top_k)
        row.copy_(torch.from_numpy(values))
    return protected


def _keep_largest(values: np.ndarray, share: float) -> None:
    """Zero all but the largest magnitudes. At least one is kept; of equal ones, the first."""
    count = max(1, round(share * len(values)))
    magnitudes = np.abs(values)
    cutoff = np.partition(magnitudes, -count)[-count]
    kept = magnitudes > cutoff
    kept[np.flatnonzero(magnitudes == cutoff)[: count - kept.sum()]] = True
    values[~kept] = 0
