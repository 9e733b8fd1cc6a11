"""3×3 convolutions with fewer multiplications, for evaluation, where the weights are transformed only once.

Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR 2016.
"""

from functools import partial
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import torch
from numpy.typing import NDArray

from fedqv.local.engines.traced.kernels.products import multiply, transform
from fedqv.local.engines.traced.kernels.tiles import TERMS
from fedqv.local.engines.traced.memory import Memory, as_array
from fedqv.local.engines.traced.steps.base import Actions, Step
from fedqv.local.engines.traced.steps.products import Product
from fedqv.local.engines.traced.weights import Weights, to_panels

# With fewer channels the transforms cost what the products save.
_FEWEST_CHANNELS = 64
# So many rows share a pass over the weights; more would push the transformed maps out of the cache.
_ROWS_AT_ONCE = 50


class _Axis(NamedTuple):
    """y = outputs · ((filters · w) ⊙ (inputs · x)) along one axis. Points are listed tile by tile."""

    filters: NDArray[Any]
    inputs: NDArray[Any]
    outputs: NDArray[Any]


# F(4, 3), at the points 0, ±1, ±2 and infinity.
_FOUR = _Axis(
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
    np.array(
        [
            [4, 0, -5, 0, 1, 0],
            [0, -4, -4, 1, 1, 0],
            [0, 4, -4, -1, 1, 0],
            [0, -2, -1, 2, 1, 0],
            [0, 2, -1, -2, 1, 0],
            [0, 4, 0, -5, 0, 1],
        ]
    ),
    np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]),
)
# Two pixels between their padding take three products in place of four.
_PADDED_PAIR = _Axis(
    np.array([[0, 1, 0], [0, -1, 1], [1, -1, 0]]), np.array([[1, 1], [0, 1], [1, 0]]), np.array([[1, 1, 0], [1, 0, 1]])
)


def _axis(length: int) -> _Axis:
    if length == 2:
        return _PADDED_PAIR
    tiles = -(-length // 4)
    inputs = np.concatenate([np.pad(_FOUR.inputs, ((0, 0), (4 * t, 4 * (tiles - 1 - t)))) for t in range(tiles)])
    return _Axis(_FOUR.filters, inputs[:, 1 : length + 1], np.kron(np.eye(tiles), _FOUR.outputs)[:length])


class Winograd(Step):
    """A product's forward pass: the map is transformed, multiplied point by point, and transformed back."""

    def __init__(self, product: Product) -> None:
        self.reads, self.writes = product.reads, product.writes
        self.x, self.y, self.weight, self.bias = product.x, product.y, product.weight, product.bias
        self.down, self.across = map(_axis, product.window.source)

    @staticmethod
    def suits(step: Step) -> TypeGuard[Product]:
        if type(step) is not Product:
            return False
        window = step.window
        plain = (window.size, window.stride, window.padding, window.dilation) == ((3, 3), (1, 1), (1, 1), (1, 1))
        return plain and min(window.source) >= 2 and min(step.weight.shape[:2]) >= _FEWEST_CHANNELS

    def forward(self, memory: Memory, weights: Weights | None) -> Actions:
        down, across, samples = self.down, self.across, self.x.shape[0]
        x, y = (memory.rows(value).reshape(samples, -1) for value in (self.x, self.y))
        inputs, outputs = memory.rows(self.x).shape[1], memory.rows(self.y).shape[1]
        kinds = (np.arange(len(axis.inputs)) % len(axis.filters) for axis in (down, across))
        tap_of_point = np.add.outer(next(kinds) * len(across.filters), next(kinds)).ravel()
        points, taps = len(tap_of_point), len(down.filters) * len(across.filters)
        at_once = -(-_ROWS_AT_ONCE * taps // points)
        self._panels = self._transformed().contiguous()

        before, after = (as_array(self.weight.new_zeros(at_once, points * width)) for width in (inputs, outputs))
        scratch = as_array(self.weight.new_zeros(points * max(inputs, outputs)))
        into_points = scratch, *_passes(down.inputs, across.inputs, inputs, x.dtype)
        into_pixels = scratch, *_passes(down.outputs, across.outputs, outputs, x.dtype)
        actions: Actions = []
        for first in range(0, samples, at_once):
            count, part = min(at_once, samples - first), slice(first, first + at_once)
            rows = np.argsort(np.tile(tap_of_point, count), kind="stable")
            tables = rows * inputs, rows * outputs, np.arange(taps + 1) * (len(rows) // taps)
            maps = before[:count].reshape(-1, inputs), after[:count].reshape(-1, outputs), np.zeros(outputs, x.dtype)
            actions += [
                partial(transform, x[part], before, *into_points),
                partial(multiply, *maps, as_array(self._panels).reshape(-1), *tables, self.x.shape[1]),
                partial(transform, after[:count], y[part], *into_pixels),
            ]
        if self.bias is not None:
            channels = memory.rows(self.y)[:, : len(self.bias)]
            actions.append(partial(np.add, channels, as_array(self.bias), out=channels))
        return actions

    def refresh(self) -> None:
        self._panels.copy_(self._transformed())

    def _transformed(self) -> torch.Tensor:
        filters = torch.from_numpy(np.kron(self.down.filters, self.across.filters)).to(self.weight.dtype)
        return to_panels(torch.tensordot(filters, self.weight.detach().flatten(2), ([1], [2])).mT)


def _passes(down: NDArray[Any], across: NDArray[Any], channels: int, dtype: Any) -> tuple[Any, ...]:
    """The `transform` kernel's tables for a matrix on each axis."""
    tables: list[Any] = []
    for matrix, run in (down, across.shape[1] * channels), (np.kron(np.eye(len(down)), across), channels):
        matrix = np.pad(matrix, ((0, 0), (0, TERMS)))
        used = np.argsort(matrix == 0, axis=1, kind="stable")[:, :TERMS]
        factors = np.take_along_axis(matrix, used, axis=1)
        # A term that is not needed repeats the first, with a factor of 0.
        tables += [np.where(factors == 0, used[:, :1], used).copy("C") * run, factors.astype(dtype, "C"), run]
    return tuple(tables)
