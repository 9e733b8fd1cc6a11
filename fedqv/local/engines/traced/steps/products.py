"""Convolutions and dense layers."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedqv.local.engines.replay.tracing import Value
from fedqv.local.engines.traced.kernels.products import add_column_sums, gather, multiply, multiply_back
from fedqv.local.engines.traced.kernels.tiles import GRADIENT_ROWS, PANEL
from fedqv.local.engines.traced.memory import Memory, as_array, padded
from fedqv.local.engines.traced.steps.base import Actions, Step
from fedqv.local.engines.traced.weights import Panels, Taps, Weights
from fedqv.local.engines.traced.windows import PADDING, Window

Tables = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]
"""The `reads`, `writes` and `bounds` of the product kernels."""


class Product(Step):
    """Multiplies only the pairs of tap and pixel that lie inside the image."""

    def __init__(self, x: Value, y: Value, weight: Tensor, bias: Tensor | None, window: Window) -> None:
        self.reads, self.writes = [x], [y]
        self.x, self.y, self.weight, self.bias, self.window = x, y, weight, bias, window
        self.taps: Taps = tuple(sorted(window.live_taps()))
        self.descends = True
        """False for all but the first use of a shared weight, whose backward pass comes last."""

    def forward(self, memory: Memory, weights: Weights | None) -> Actions:
        self.panels = Panels(self.weight, self.taps, learns=False) if weights is None else weights.panels[self.weight]
        y = memory.rows(self.y)
        self.source, self.tables, actions = self._arrange(memory)
        start = np.zeros_like(y[0])
        if self.bias is not None:
            actions.append(partial(np.copyto, start[: len(self.bias)], as_array(self.bias)))
        return [
            *actions,
            partial(multiply, self.source, y, start, self.panels.values, *self.tables, self.panels.inputs),
        ]

    def backward(self, memory: Memory, weights: Weights) -> Actions:
        panels, above = self.panels, memory.gradient_rows(self.y)
        below = memory.gradient_rows(self.x) if self.x.needs_gradient else above[:0]
        lr = weights.lr if self.descends and self.weight.requires_grad else 0.0
        arrays = self.source, below, above, panels.values, panels.velocity
        scratch = as_array(self.weight.new_zeros(PANEL))
        rest = scratch, *self.tables, panels.inputs, panels.outputs, lr, weights.momentum
        actions: Actions = [lambda: multiply_back(*arrays, panels.mask, *rest)]
        if self.bias is not None and self.bias.requires_grad:
            actions.append(partial(add_column_sums, weights.gradient_array(self.bias), above))
        return actions

    def refresh(self) -> None:
        self.panels.load()

    def _arrange(self, memory: Memory) -> tuple[NDArray[Any], Tables, Actions]:
        """The array that the kernels read, where its rows start, and what fills it."""
        assert self.taps is not None
        source, pixels = memory.rows(self.x), self.window.pixels()[list(self.taps)]
        starts = np.where(pixels == PADDING, PADDING, pixels * source.shape[1])
        return source, self._tables(starts, source.size // self.x.shape[0]), []

    def _tables(self, starts: NDArray[np.int64], sample_size: int) -> Tables:
        """From the (taps, output pixels) starts of the first sample's rows."""
        samples, outputs = np.arange(self.x.shape[0])[:, None], padded(self.y.shape[1])
        live = [np.flatnonzero(tap != PADDING) for tap in starts]
        reads = [(samples * sample_size + tap[pixels]).ravel() for tap, pixels in zip(starts, live, strict=True)]
        writes = [((samples * starts.shape[1] + pixels) * outputs).ravel() for pixels in live]
        return np.concatenate(reads), np.concatenate(writes), np.cumsum([0, *map(len, reads)])


class NarrowProduct(Product):
    """A convolution over a few channels that need no gradient, such as an image's, as one product of whole patches.

    The image is copied into a strip for each output column, in which every patch is one run of numbers: Cho and
    Brand, "MEC: Memory-efficient Convolution for Deep Neural Network", 2017.
    """

    def __init__(self, product: Product) -> None:
        super().__init__(product.x, product.y, product.weight, product.bias, product.window)
        self.taps = None

    @staticmethod
    def suits(product: Product) -> bool:
        x, window = product.x, product.window
        return x.shape[1] <= 8 and math.prod(window.size) > 1 and window.dilation[0] == 1 and not x.needs_gradient

    @property
    def maps(self) -> list[Value]:
        return self.writes

    def _arrange(self, memory: Memory) -> tuple[NDArray[Any], Tables, Actions]:
        window, (samples, channels, height, width) = self.window, self.x.shape
        rows = np.arange((window.target[0] - 1) * window.stride[0] + window.size[0])[:, None, None] - window.padding[0]
        columns = window.along(1).T[:, None, :, None]
        inside = (rows >= 0) & (rows < height) & (columns != PADDING)
        places = np.where(inside, (np.arange(channels) * height + rows) * width + columns, PADDING)
        # The gradient's last tile reads a little past the last patch.
        strips = as_array(torch.zeros(samples, places.size + GRADIENT_ROWS, dtype=self.x.dtype))
        down, across = np.arange(window.target[0])[:, None] * window.stride[0], np.arange(window.target[1])
        starts = (down * places[0, 0].size + across * places[0].size).reshape(1, -1)
        # Each image is followed by a zero, which stands for the padding.
        images = torch.zeros(samples, channels * height * width + 1, dtype=self.x.dtype)
        copy = partial(images[:, :-1].view(self.x.shape).copy_, memory.values[self.x].tensor)
        fill = partial(gather, as_array(images), (places.ravel() % images.shape[1]).astype(np.uint32), strips)
        return strips, self._tables(starts, strips.shape[1]), [copy, fill]
