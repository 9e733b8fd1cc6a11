"""The test images, arranged once for the inference kernel."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedqv.local.engines.fused.layout import POOLED1, TAPS, Floats, aligned_zeros
from fedqv.local.engines.fused.vectors import LANES


class Box(NamedTuple):
    """A part of the first convolution's pooled output. `top` and `bottom` are even: its tiles are two rows high."""

    top: int
    bottom: int
    left: int
    right: int


class Views:
    """Several views of the same images, each (samples, 28, 28).

    Attributes:
        images: (blocks, 28, 28, LANES): the first view.
        box: All that the differences between the views reach.
        patches: (blocks, further views, rows, columns, LANES): the pixels that the box sees.
        broken: (views, samples): whether an image holds NaN or infinity.
    """

    def __init__(self, views: Sequence[Floats]) -> None:
        first, *others = views
        changed = np.zeros(first.shape[1:], np.bool_)
        for other in others:
            changed |= (other != first).any(axis=0)
        (top, bottom), (left, right) = _reach(changed), _reach(changed.T)
        self.box = box = Box(top - top % 2, bottom + bottom % 2, left, right)
        rows, columns = slice(2 * box.top, 2 * box.bottom + TAPS - 1), slice(2 * left, 2 * right + TAPS - 1)

        blocks = math.ceil(len(first) / LANES)
        self.images = aligned_zeros(np.float32, blocks, *first.shape[1:], LANES)
        self.patches = aligned_zeros(np.float32, blocks, len(others), *changed[rows, columns].shape, LANES)
        _interleave(first, self.images)
        for number, other in enumerate(others):
            _interleave(other[:, rows, columns], self.patches[:, number])
        self.broken = np.stack([~np.isfinite(view).all(axis=(1, 2)) for view in views])


def _reach(changed: NDArray[np.bool_]) -> tuple[int, int]:
    """The range of pooled rows that see a changed pixel. Pooled row i sees the six rows from 2i onwards."""
    seeing = [place for place in range(POOLED1) if changed[2 * place : 2 * place + TAPS + 1].any()]
    return (seeing[0], seeing[-1] + 1) if seeing else (0, 0)


def _interleave(images: Floats, blocks: Floats) -> None:
    for number, block in enumerate(blocks):
        samples = images[number * LANES : (number + 1) * LANES]
        block[..., : len(samples)] = samples.transpose(1, 2, 0)
