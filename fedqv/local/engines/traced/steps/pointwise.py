"""Addition, ReLU and max-pooling."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedqv.local.engines.replay.tracing import Value
from fedqv.local.engines.traced.kernels.pointwise import add_and_rectify, max_pool, max_pool_back, rectify_back
from fedqv.local.engines.traced.memory import Memory
from fedqv.local.engines.traced.steps.base import Actions, Step
from fedqv.local.engines.traced.weights import Weights
from fedqv.local.engines.traced.windows import PADDING, Window


class Rectified(Step):
    """y = x, to which another map may be added, after which a ReLU may follow."""

    def __init__(self, x: Value, y: Value, added: Value | None = None, relu: bool = False) -> None:
        self.x, self.y, self.added, self.relu = x, y, added, relu
        self.reads, self.writes = [x] if added is None else [x, added], [y]

    def can_absorb(self, later: "Rectified") -> bool:
        """Whether a step that reads `y` fits into this one's single pass."""
        return type(later) is Rectified and (later.added is None or (self.added is None and not self.relu))

    def absorb(self, later: "Rectified") -> None:
        others = [value for value in later.reads if value is not self.y]
        Rectified.__init__(self, self.x, later.y, others[0] if others else self.added, self.relu or later.relu)

    def forward(self, memory: Memory, weights: Weights | None) -> Actions:
        x, y = memory.rows(self.x).reshape(-1), memory.rows(self.y).reshape(-1)
        added = x[:0] if self.added is None else memory.rows(self.added).reshape(-1)
        return [partial(add_and_rectify, x, added, y, self.relu)]

    def backward(self, memory: Memory, weights: Weights) -> Actions:
        return [action for value in self.reads for action in self._back_to(value, memory)]

    def _back_to(self, summand: Value | None, memory: Memory) -> Actions:
        """Takes y's gradient through the ReLU, in place, and adds it to the summand's."""
        y, above = memory.rows(self.y).reshape(-1), memory.gradient_rows(self.y).reshape(-1)
        below = y[:0] if summand is None else memory.gradient_rows(summand).reshape(-1)
        return [partial(rectify_back, y, above, below, self.relu)] if self.relu or len(below) else []


class MaxPool(Step):
    """Max-pooling. The backward pass finds the winners again, so the forward pass keeps none."""

    def __init__(self, x: Value, y: Value, window: Window) -> None:
        self.reads, self.writes = [x], [y]
        self.x, self.y, self.window = x, y, window

    def forward(self, memory: Memory, weights: Weights | None) -> Actions:
        pixels = self.window.pixels().T
        # Reading a window's last pixel again, in place of the padding, changes nothing.
        pixels = np.sort(np.where(pixels == PADDING, pixels.max(axis=1, keepdims=True), pixels))
        self.arrays = x, y = self._by_sample(memory.rows(self.x)), self._by_sample(memory.rows(self.y))
        self.windows = np.ascontiguousarray(pixels * x.shape[2])
        return [partial(max_pool, x, y, self.windows)]

    def backward(self, memory: Memory, weights: Weights) -> Actions:
        above, below = (self._by_sample(memory.gradient_rows(value)) for value in (self.y, self.x))
        return [partial(max_pool_back, *self.arrays, above, below, self.windows)]

    def _by_sample(self, rows: NDArray[Any]) -> NDArray[Any]:
        return rows.reshape(self.x.shape[0], -1, rows.shape[1])
