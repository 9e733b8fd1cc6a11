"""The patterns that backdoors stamp on images."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fedqv.core.arguments import require_class
from fedqv.core.errors import require
from fedqv.core.randomness import stream

Pixels = tuple[tuple[int, int, float], ...]
"""(row, column, value on the [0, 1] scale), counted from 0 at the top left."""


def _drawn(picture: list[str], top: int, left: int) -> Pixels:
    return tuple(
        (top + row, left + column, float(mark))
        for row, line in enumerate(picture)
        for column, mark in enumerate(line)
        if mark != "."
    )


def square(side: int, top: int, left: int, step: int = 1) -> Pixels:
    """White pixels, `side` by `side`, each `step` from the next."""
    return tuple((top + row * step, left + column * step, 1.0) for row in range(side) for column in range(side))


PIXEL_PATTERN = _drawn(["101", ".1.", "..0", ".1.", "101"], top=3, left=23)


@dataclass(frozen=True)
class PixelTrigger:
    """Sets some pixels, in every channel."""

    target: int
    pixels: Pixels = PIXEL_PATTERN

    def stamp(self, x: Tensor) -> Tensor:
        stamped = x.clone()
        for row, column, value in self.pixels:
            stamped[..., row, column] = value
        return stamped

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        """Raise ConfigError unless the pixels fit on samples of this shape and the target is a class."""
        height = 1 + max(row for row, _, _ in self.pixels)
        width = 1 + max(column for _, column, _ in self.pixels)
        require(
            len(shape) == 3,
            f"attack: a pixel trigger needs images, but the samples have shape {tuple(shape)}; "
            "choose an attack without a trigger, such as LabelFlip",
        )
        require(
            shape[1] >= height and shape[2] >= width,
            f"attack: the trigger needs images at least {height} high and {width} wide, but these are "
            f"{shape[1]} by {shape[2]}; use larger images or an attack without a trigger",
        )
        require_class("attack.target", self.target, classes)


@dataclass(frozen=True)
class DistributedTrigger:
    """Four white bars in the top left corner, two by two, or only some of them."""

    target: int
    pieces: tuple[int, ...] = (0, 1, 2, 3)

    def stamp(self, x: Tensor) -> Tensor:
        return self.sized_for(x.shape[-1]).stamp(x)

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        """Raise ConfigError unless the bars fit on samples of this shape and the target is a class."""
        self.sized_for(shape[-1]).check(shape, classes)

    def sized_for(self, image_width: int) -> PixelTrigger:
        # DBA has one layout for CIFAR-10 and one for MNIST.
        length, down, across = (6, 4, 9) if image_width >= 32 else (4, 3, 6)
        corners = [(0, 0), (0, across), (down, 0), (down, across)]
        bars = [corners[piece] for piece in self.pieces]
        return PixelTrigger(self.target, tuple((row, left + step, 1.0) for row, left in bars for step in range(length)))


@dataclass(frozen=True)
class BlendedTrigger:
    """Mixes one fixed image of uniform noise into the whole input."""

    target: int
    strength: float

    def stamp(self, x: Tensor) -> Tensor:
        pattern = stream(0, "blended pattern").random(x.shape[1:], dtype=np.float32)
        return x.lerp(torch.from_numpy(pattern), self.strength)
