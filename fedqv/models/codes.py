"""Finding the columns of a table that a model casts to integers, as it does with category codes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from fedqv.core.randomness import seeded_globals
from fedqv.models.copying import duplicate


def casts_at_all(model: nn.Module, shape: tuple[int, ...]) -> bool:
    """Whether its forward pass turns any floats into integers."""
    return bool(_casts(model, torch.zeros(shape), []))


def cast_columns(model: nn.Module, row: Tensor) -> list[int]:
    """The columns in which a step of 1 from this valid sample is a step of 1 in something that the model casts.

    Each trial raises the columns whose number has a certain bit, so the steps of a cast value spell out its column.
    """
    base = _casts(model, row, [])
    numbers, bits = torch.arange(1, len(row) + 1).view(-1, *[1] * (row.ndim - 1)), range(len(row).bit_length())
    trials = [_casts(model, row + (numbers >> bit & 1), base) for bit in bits]
    found: set[int] = set()
    for before, *after in zip(base, *trials, strict=False):
        steps = [(each - before).double() for each in after]
        in_whole_steps = torch.stack([(step == 0) | (step == 1) for step in steps]).all(dim=0)
        found.update(torch.stack([step * 2**bit for bit, step in enumerate(steps)]).sum(0)[in_whole_steps].tolist())
    return [column for column in range(len(row)) if column + 1 in found]


def _casts(model: nn.Module, row: Tensor, safe: Sequence[Tensor]) -> list[Tensor]:
    twin, watch = duplicate(model).eval(), _Casts(safe)
    # What else is wrong with the model is for its trial to say.
    with suppress(Exception), seeded_globals(0), torch.no_grad(), watch:
        twin(torch.stack([row, row]))
    return watch.values


class _Casts(TorchDispatchMode):
    """Notes the floats that are cast to integers. The model goes on with the safe ones, which no table overflows."""

    def __init__(self, safe: Sequence[Tensor]) -> None:
        super().__init__()
        self.safe = safe
        self.values: list[Tensor] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_cast = func is torch.ops.aten._to_copy.default and kwargs.get("dtype") in (torch.int64, torch.int32)
        if is_cast and args[0].is_floating_point():
            given, number = args[0], len(self.values)
            instead = self.safe[number] if number < len(self.safe) else given
            if instead.shape == given.shape:
                self.values.append(given.clone())
                return func(instead, **kwargs)
        return func(*args, **kwargs)
