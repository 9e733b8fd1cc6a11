"""A model as flat vectors, which is how the federation holds it."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fedqv.models.modes import unmerged

# Beyond this a value would not survive encryption. Masks use such numbers in place of infinity.
_LARGEST_ORDINARY = 2.0**20
_MOVING = "_parameters_sent_as_buffers"


class FlatModel(NamedTuple):
    """A model's state as three vectors."""

    parameters: Tensor
    """(d,) float32: the trainable parameters."""
    buffers: Tensor
    """(b,) float32: the floating buffers, such as BatchNorm statistics, then the weights that change without a
    gradient. A complex number takes two places."""
    counters: Tensor
    """(c,) int64: the other buffers, such as BatchNorm's count of batches."""


class SentBuffers:
    """The parties' floating buffers in a round, with their constants set aside, so that no rule can alter those.

    Attributes:
        reported: (n, b) for the rule, with 0 for a constant such as a mask's −∞; None if the model has no buffers.
    """

    def __init__(self, start: Tensor, sent: Tensor) -> None:
        same, extreme = (sent == start) | (sent.isnan() & start.isnan()), ~(start.abs() <= _LARGEST_ORDINARY)
        # One party that alters a mask must not make everyone else's look infinite.
        self._start, self._constant = start, torch.where(start.isfinite(), same.all(dim=0), same.any(dim=0))
        self.reported = sent.masked_fill(self._constant & extreme, 0) if sent.numel() else None

    def adopted(self, combined: Tensor | None) -> Tensor:
        """The global model's new buffers, given the rule's."""
        return self._start if combined is None else torch.where(self._constant, self._start, combined)


def trainable(model: nn.Module) -> list[Tensor]:
    """The parameters that parties train, in the order of an update's columns."""
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def make_dense(parameters: Iterable[Tensor]) -> None:
    """Clipping, Adam and fused SGD take no sparse gradients."""
    for parameter in parameters:
        if parameter.grad is not None and parameter.grad.is_sparse:
            parameter.grad = parameter.grad.to_dense()


def flatten(model: nn.Module, device: torch.device | str = "cpu") -> FlatModel:
    """A copy of the model's state, as it is in training mode."""
    with unmerged(model):
        return FlatModel(*map(partial(join, device=device), parts(model), (torch.float32, torch.float32, torch.int64)))


def load_flat(model: nn.Module, flat: FlatModel) -> None:
    """Copy the state in. Unlike `vector_to_parameters`, the model does not alias the vectors afterwards."""
    with unmerged(model):
        for tensors, vector in zip(parts(model), flat, strict=True):
            write(tensors, vector)


def statistics(model: nn.Module) -> list[Tensor]:
    """The floating buffers that parties send, without the parameters that count among them."""
    return [buffer for buffer in model.buffers() if _is_sent(buffer) and is_floating(buffer)]


def frozen(model: nn.Module) -> dict[str, Tensor]:
    """By name, the parameters that have no gradient and are not sent."""
    sent = set(map(id, _moving(model)))
    dense = {name: each for name, each in model.named_parameters() if _is_sent(each)}
    return {name: each for name, each in dense.items() if not each.requires_grad and id(each) not in sent}


def send_with_buffers(model: nn.Module, names: Iterable[str]) -> None:
    """Count these frozen parameters among the buffers from now on, as they change without a gradient."""
    for name in names:
        path, _, own = name.rpartition(".")
        attributes = vars(model.get_submodule(path))
        attributes[_MOVING] = sorted({*attributes.get(_MOVING, ()), own})


def same_values(first: Tensor, second: Tensor) -> bool:
    """`torch.equal`, except that NaN equals NaN."""
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    return torch.equal(first, second) or bool(((first == second) | (first.isnan() & second.isnan())).all())


def is_floating(tensor: Tensor) -> bool:
    """Whether a buffer is one of those that rules combine."""
    return tensor.is_floating_point() or tensor.is_complex()


def join(tensors: Iterable[Tensor], dtype: torch.dtype, device: torch.device | str = "cpu") -> Tensor:
    """The tensors' numbers as one vector."""
    pieces = [_real(tensor.to_dense()).reshape(-1).to(dtype) for tensor in tensors]
    return torch.cat(pieces).to(device) if pieces else torch.zeros(0, dtype=dtype, device=device)


def write(tensors: Iterable[Tensor], vector: Tensor) -> None:
    """Undo `join`. A tensor that has not changed keeps the digits that float32 lacks."""
    targets = list(map(_real, tensors))
    for target, values in zip(targets, vector.split([target.numel() for target in targets]), strict=True):
        if not (target.dtype == torch.float64 and torch.equal(target.to(values).flatten(), values)):
            target.copy_(values.view(target.shape))


def _real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor.detach()


def _is_sent(buffer: Tensor) -> bool:
    """Not a sparse or quantised one, such as a graph's edges."""
    return buffer.layout == torch.strided and not buffer.is_quantized


def _moving(model: nn.Module) -> list[Tensor]:
    return [getattr(module, name) for module in model.modules() for name in vars(module).get(_MOVING, ())]


def parts(model: nn.Module) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
    """The tensors behind each vector of a FlatModel."""
    buffers = list(filter(_is_sent, (*model.buffers(), *_moving(model))))
    return trainable(model), list(filter(is_floating, buffers)), [each for each in buffers if not is_floating(each)]
