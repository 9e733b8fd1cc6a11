"""Small convolutions as matrix products, which take half the time of cuDNN's deterministic float32 kernels."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

Pair = tuple[int, int]
# Output pixels in a batch. Above this cuDNN fills the GPU, and copying out the windows would only cost memory.
_MOST_PIXELS = 4096


class SmallConvolutions(TorchFunctionMode):
    """Sends a forward pass's 2-D convolutions through `conv2d`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (conv2d if func is torch.conv2d else func)(*args, **(kwargs or {}))


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """`torch.conv2d`, but for the rounding."""
    ordinary = input.ndim == 4 and groups == 1 and _pair(dilation) == (1, 1) and not isinstance(padding, str)
    if ordinary and input.is_contiguous() and weight.is_contiguous():
        size, stride, padding = _pair(weight.shape[2:]), _pair(stride), _pair(padding)
        rows, columns = (
            (input.shape[2 + axis] + 2 * padding[axis] - size[axis]) // stride[axis] + 1 for axis in (0, 1)
        )
        if input.shape[2:] == (rows, columns) == (1, 1) and padding[0] < size[0] and padding[1] < size[1]:
            # The other taps see only padding.
            return F.linear(input.flatten(1), weight[:, :, *padding].contiguous(), bias)[:, :, None, None]
        if len(input) * rows * columns <= _MOST_PIXELS:
            pixels = F.linear(_Windows.apply(input, size, stride, padding), weight.flatten(1), bias)
            return pixels.view(len(input), rows, columns, -1).permute(0, 3, 1, 2).contiguous()
    return torch.conv2d(input, weight, bias, stride, padding, dilation, groups)


class _Windows(torch.autograd.Function):
    """A row for each output pixel. `F.unfold` would launch a kernel for each sample."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, size: Pair, stride: Pair, padding: Pair) -> Tensor:
        ctx.geometry = maps.shape, size, stride, padding
        padded = F.pad(maps, (padding[1], padding[1], padding[0], padding[0])) if any(padding) else maps
        windows = padded.unfold(2, size[0], stride[0]).unfold(3, size[1], stride[1])
        return windows.permute(0, 2, 3, 1, 4, 5).reshape(-1, maps.shape[1] * size[0] * size[1])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        shape, size, stride, padding = ctx.geometry
        by_sample = gradient.reshape(shape[0], -1, gradient.shape[1]).transpose(1, 2)
        return F.fold(by_sample, shape[2:], size, padding=padding, stride=stride), None, None, None


def _pair(value: Any) -> Pair:
    return (value, value) if isinstance(value, int) else (value[0], value[-1])
