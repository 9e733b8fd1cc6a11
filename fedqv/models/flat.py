"""A model as flat vectors, which is how the federation holds it."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn


class FlatModel(NamedTuple):
    """A model's state as three vectors."""

    parameters: Tensor
    """(d,) float32: the trainable parameters."""
    buffers: Tensor
    """(b,) float32: the floating buffers, such as BatchNorm statistics."""
    counters: Tensor
    """(c,) int64: the other buffers, such as BatchNorm's count of batches."""


def trainable(model: nn.Module) -> list[Tensor]:
    """The parameters that parties train, in the order of an update's columns."""
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def flatten(model: nn.Module) -> FlatModel:
    """A copy of the model's state, on the CPU."""
    parameters, buffers, counters = _parts(model)
    return FlatModel(_join(parameters, torch.float32), _join(buffers, torch.float32), _join(counters, torch.int64))


@torch.no_grad()
def load_flat(model: nn.Module, flat: FlatModel) -> None:
    """Copy the state in. Unlike `vector_to_parameters`, the model does not alias the vectors afterwards."""
    for tensors, vector in zip(_parts(model), flat, strict=True):
        for tensor, values in zip(tensors, vector.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(values.view(tensor.shape))


def _parts(model: nn.Module) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
    buffers = list(model.buffers())
    floating = [buffer for buffer in buffers if buffer.is_floating_point()]
    return trainable(model), floating, [buffer for buffer in buffers if not buffer.is_floating_point()]


def _join(tensors: Iterable[Tensor], dtype: torch.dtype) -> Tensor:
    pieces = [tensor.detach().reshape(-1).to(dtype) for tensor in tensors]
    return torch.cat(pieces).cpu() if pieces else torch.zeros(0, dtype=dtype)
