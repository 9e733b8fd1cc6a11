"""Where a program keeps its values and their gradients."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedqv.local.engines.replay.tracing import Value

CHANNEL_MULTIPLE = 32
"""Channels are padded to this, so that a kernel only ever handles whole vectors. No result reads the padding."""

Lifetime = tuple[int, int]
"""The step that writes a value, and the last that reads it."""


def padded(channels: int, multiple: int = CHANNEL_MULTIPLE) -> int:
    """The number, rounded up to a multiple."""
    return -(-channels // multiple) * multiple


def zeros(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Aligned to a cache line, and from NumPy, which asks the system for huge pages for a large array."""
    size = math.prod(shape) * dtype.itemsize
    memory = torch.from_numpy(np.zeros(size + 64, np.uint8))
    return memory[-memory.data_ptr() % 64 :][:size].view(dtype).view(*shape)


def as_array(tensor: Tensor) -> NDArray[Any]:
    """The same memory, for a kernel."""
    return tensor.detach().numpy()


class Buffer:
    """A value's numbers. A *map*, which is what kernels take, has its channels last and padded.

    Attributes:
        tensor: The numbers in the value's own shape.
        rows: Of a map: (samples · pixels, padded channels).
    """

    def __init__(self, value: Value, is_map: bool, memory: Tensor) -> None:
        if is_map:
            samples, channels, *sides = value.shape
            self.tensor = memory.view(samples, *sides, -1)[..., :channels].movedim(-1, 1)
            self.rows = as_array(memory).reshape(-1, padded(channels))
        else:
            self.tensor = memory.view(value.shape)
        self.clear = memory.zero_


class Memory:
    """Buffers for the values that pass between steps.

    Values whose lifetimes do not overlap share memory, which then stays in the cache. In training that holds for the
    gradients alone, as the backward pass needs the values.
    """

    def __init__(self, lifetimes: Mapping[Value, Lifetime], maps: set[Value], training: bool) -> None:
        forever = dict.fromkeys(lifetimes, (0, 0))
        self.values = _allocate(forever if training else lifetimes, maps)
        with_gradient = {value: span for value, span in lifetimes.items() if training and value.needs_gradient}
        self.gradients = _allocate(with_gradient, maps)

    def rows(self, value: Value) -> NDArray[Any]:
        return self.values[value].rows

    def gradient_rows(self, value: Value) -> NDArray[Any]:
        """Empty, if the value has no gradient."""
        return self.gradients[value].rows if value in self.gradients else self.rows(value)[:0]


def _allocate(lifetimes: Mapping[Value, Lifetime], maps: set[Value]) -> dict[Value, Buffer]:
    taken_until: dict[tuple[int, torch.dtype], dict[Tensor, int]] = defaultdict(dict)
    buffers = {}
    for value, (first, last) in sorted(lifetimes.items(), key=lambda item: item[1]):
        size = math.prod(value.shape)
        size = size // value.shape[1] * padded(value.shape[1]) if value in maps else size
        pool = taken_until[size, value.dtype]
        free = [memory for memory, until in pool.items() if until < first]
        memory = free[0] if free else torch.zeros(size, dtype=value.dtype)
        pool[memory] = last
        buffers[value] = Buffer(value, value in maps, memory)
    return buffers
