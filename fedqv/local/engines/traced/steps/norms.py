"""BatchNorm and GroupNorm."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedqv.local.engines.replay.tracing import Value
from fedqv.local.engines.traced.kernels.norms import measure, normalise, normalise_back, track
from fedqv.local.engines.traced.memory import Memory, as_array
from fedqv.local.engines.traced.steps.base import Actions
from fedqv.local.engines.traced.steps.pointwise import Rectified
from fedqv.local.engines.traced.weights import Weights


class Running(NamedTuple):
    """BatchNorm's running statistics."""

    mean: Tensor
    variance: Tensor
    momentum: float


class Norm(Rectified):
    """Takes statistics over the batch or over each sample, in groups of channels. A group of 0 uses `running`."""

    def __init__(
        self,
        x: Value,
        y: Value,
        weight: Tensor | None,
        bias: Tensor | None,
        eps: float,
        group: int,
        by_sample: bool = False,
        running: Running | None = None,
    ) -> None:
        super().__init__(x, y)
        self.weight = torch.ones(x.shape[1], dtype=x.dtype) if weight is None else weight
        self.bias = torch.zeros(x.shape[1], dtype=x.dtype) if bias is None else bias
        self.eps, self.group, self.running = float(eps), group, running
        self.sets = x.shape[0] if by_sample else 1

    def forward(self, memory: Memory, weights: Weights | None) -> Actions:
        x, y, weight = self._by_set(memory.rows(self.x)), self._by_set(memory.rows(self.y)), as_array(self.weight)
        added = x[:0] if self.added is None else self._by_set(memory.rows(self.added))
        running = () if self.running is None else (as_array(self.running.mean), as_array(self.running.variance))
        actions: Actions = []
        if self.group:
            mean, variance = np.zeros((2, self.sets, len(weight)), x.dtype)
            actions.append(partial(measure, x, self.group, mean, variance, np.zeros(len(weight))))
        else:
            mean, variance = (statistic[None] for statistic in running)
        if self.group and self.running is not None:
            actions.append(partial(track, mean, variance, x.shape[1], *running, float(self.running.momentum)))
        self.statistics = mean, variance
        affine = weight, as_array(self.bias), self.relu, np.zeros_like(weight)
        return [*actions, partial(normalise, x, added, y, mean, variance, self.eps, *affine)]

    def backward(self, memory: Memory, weights: Weights) -> Actions:
        maps = map(self._by_set, (memory.rows(self.x), memory.gradient_rows(self.y), memory.gradient_rows(self.x)))
        weight, gradients = as_array(self.weight), map(weights.gradient_array, (self.weight, self.bias))
        scratch = np.zeros((2, len(weight))), np.zeros((3, len(weight)), weight.dtype)
        back = partial(normalise_back, *maps, *self.statistics, self.eps, weight, *gradients, self.group, *scratch)
        return [*self._back_to(self.added, memory), back]

    def _by_set(self, rows: NDArray[Any]) -> NDArray[Any]:
        return rows.reshape(self.sets, len(rows) // self.sets, rows.shape[1])
