"""Spreading a grid's workers over the visible GPUs."""

import warnings
from collections.abc import Sequence

import torch

from fedqv.experiments.plan import Plan

WORKERS_PER_GPU = 2
# A CUDA process takes about a gigabyte for itself, and the data and the activations are allowed another.
_PROCESS_BYTES = 2 * 2**30
# Weights, gradients, momentum, a mask, and as much again for temporary copies.
_BYTES_PER_PARAMETER = 8 * 4


def gpu_seats(plans: Sequence[Plan], workers: int | None) -> list[int]:
    """The GPU of each worker. They take the GPUs in turn, the emptiest first, while its free memory lasts."""
    needed = max(map(_bytes_needed, plans))
    free = {gpu: torch.cuda.mem_get_info(gpu)[0] for gpu in range(torch.cuda.device_count())}
    gpus = sorted(free, key=lambda gpu: -free[gpu])
    seats = [gpu for turn in range(workers or WORKERS_PER_GPU) for gpu in gpus if (turn + 1) * needed <= free[gpu]]
    seats = seats[:workers] or gpus[:1]
    if workers and len(seats) < workers:
        warnings.warn(f"the GPUs' free memory holds {len(seats)} of the {workers} workers", stacklevel=2)
    return seats


def _bytes_needed(plan: Plan) -> int:
    models = plan.settings.per_round if plan.choice.engine == "stacked" else 1
    return _PROCESS_BYTES + _BYTES_PER_PARAMETER * plan.parameters * models
