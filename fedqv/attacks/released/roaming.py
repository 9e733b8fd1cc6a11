"""The authors' trigger, whose size and place are drawn anew for every image."""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedqv.attacks.backdoors.triggers import PixelTrigger
from fedqv.core.randomness import stream

NARROWEST, WIDEST = 5, 10
# The authors turn their pattern into bytes, which makes its transparent pixels an opaque 10/255.
_GAP = 10 / 255
PATTERN = ((1, 0, 1), (_GAP, 1, _GAP), (_GAP, _GAP, 0), (_GAP, 1, _GAP), (1, 0, 1))
SQUARE = ((1,),)


@dataclass(frozen=True)
class RoamingTrigger:
    """A pattern, mirrored half of the time, 5 to 10 pixels wide, anywhere but on the last row and column.

    Its value v is written as 2v − 1 into the normalised image, so `mean` and `std` decide how it looks.
    """

    target: int
    pattern: tuple[tuple[float, ...], ...] = PATTERN
    mean: Tensor = field(default_factory=lambda: torch.tensor(0.5))
    std: Tensor = field(default_factory=lambda: torch.tensor(0.5))

    def stamp(self, x: Tensor) -> Tensor:
        """The same draws at every call, for a test set."""
        return self.stamp_with(x, stream(0, "roaming test trigger"))

    def stamp_with(self, x: Tensor, draws: np.random.Generator) -> Tensor:
        stamped = x.clone()
        images, (count, _, height, width) = stamped.numpy(), x.shape
        mirrored, columns = draws.integers(2, size=count), draws.integers(NARROWEST, WIDEST + 1, count)
        tops, lefts = draws.integers(height - self._rows(columns)), draws.integers(width - columns)
        patches = {kind: self._patch(*kind) for kind in set(zip(mirrored, columns, strict=True))}
        for image, mirror, size, top, left in zip(images, mirrored, columns, tops, lefts, strict=True):
            patch = patches[mirror, size]
            image[:, top : top + patch.shape[-2], left : left + size] = patch
        return stamped

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        """Raise ConfigError unless the largest pattern fits with a pixel to spare, and the target is a class."""
        PixelTrigger(self.target, ((int(self._rows(np.array(WIDEST))), WIDEST, 1.0),)).check(shape, classes)

    def _rows(self, columns: NDArray[np.int64]) -> NDArray[np.int64]:
        return columns * len(self.pattern) // len(self.pattern[0])

    def _patch(self, mirrored: int, columns: NDArray[np.int64]) -> NDArray[np.float32]:
        pattern = torch.tensor(self.pattern, dtype=torch.float32)
        pattern = pattern.flip(1) if mirrored else pattern
        size = int(self._rows(columns)), int(columns)
        enlarged = torch.nn.functional.interpolate(pattern[None, None], size, mode="nearest-exact")[0]
        return ((2 * enlarged - 1) * self.std + self.mean).numpy()
