"""Spreading a grid's workers over the visible GPUs."""

import math
import warnings
from collections.abc import Sequence

import torch

from fedqv.experiments.plan.plan import Plan
from fedqv.local.engines.cards import is_ours, visible_cards

WORKERS_PER_GPU = 2
# A CUDA process takes about a gigabyte for itself, and the data and the activations are allowed another.
_PROCESS_BYTES = 2 * 2**30
# Weights, gradients, momentum, a mask, and as much again for temporary copies.
_BYTES_PER_PARAMETER = 8 * 4


def gpu_seats(plans: Sequence[Plan], workers: int | None) -> list[int]:
    """The GPU of each worker. They take the GPUs in turn, the emptiest first, while its free memory lasts.

    A card in exclusive mode seats one worker, or none if this process holds it.
    """
    needed = max(map(_bytes_needed, plans))
    cards = [card for card in visible_cards() if not card.fault and not (card.exclusive and is_ours(card.number))]
    room = {card.number: min(card.free_bytes // needed, 1 if card.exclusive else math.inf) for card in cards}
    seats = [gpu for turn in range(workers or WORKERS_PER_GPU) for gpu in room if turn < room[gpu]]
    seats = seats[:workers] or list(room)[:1]
    if workers and 0 < len(seats) < workers:
        warnings.warn(f"the GPUs have room for {len(seats)} of the {workers} workers", stacklevel=2)
    return seats


def take_a_gpu() -> None:
    """For a run in this process: the emptiest card that works, unless the process has one already."""
    if not torch.cuda.is_initialized():
        torch.cuda.set_device(next(card.number for card in visible_cards() if not card.fault))


def _bytes_needed(plan: Plan) -> int:
    """The graphed engine takes more only while memory is plentiful."""
    return _PROCESS_BYTES + _BYTES_PER_PARAMETER * plan.parameters
