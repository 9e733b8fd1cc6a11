"""Data augmentation: random changes to the training images, drawn afresh each time that they are used."""

from abc import ABC
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from fedqv._internal.plugins.blame import blame
from fedqv.core.errors import require, require_within
from fedqv.core.randomness import seeded_globals
from fedqv.data.settings import Plugin

Augment = Callable[[Tensor, np.random.Generator], Tensor]


class Transform(ABC):  # noqa: B024
    """What `data.augment` takes: `CropFlip`, a torchvision transform, or a module that changes one image."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return other in (cls, CropFlip) or issubclass(other, nn.Module) or is_torchvision_transform(other)


class CropFlip:
    """Pad each image with black, crop it to its size at a random place, and mirror it half of the time.

    It is torchvision's `RandomCrop` and `RandomHorizontalFlip`, computed for a whole batch at once.

    Args:
        padding: The pixels added on each side.
        flip: Whether to mirror. Turn it off for digits, letters and traffic signs.
    """

    def __init__(self, padding: int = 4, flip: bool = True) -> None:
        require_within("padding", padding, 0, 256)
        self.padding, self.flip = padding, flip

    def __call__(self, x: Tensor, rng: np.random.Generator) -> Tensor:
        return self.of_rows(x, np.arange(len(x)), x.new_zeros(x.shape[1]), rng)

    def of_rows(self, x: Tensor, rows: np.ndarray, black: Tensor, rng: np.random.Generator) -> Tensor:
        """Changed copies of these rows. `black` is what pads each channel."""
        from fedqv.data.cropping import shifted  # Numba is slow to import.

        down, right = rng.integers(2 * self.padding + 1, size=(2, len(rows))) - self.padding
        mirrored = rng.random(len(rows)) < 0.5 if self.flip else np.zeros(len(rows), bool)
        return torch.from_numpy(shifted(x.contiguous().numpy(), rows, black.numpy(), down, right, mirrored))


AUGMENTATIONS: dict[str, type] = {"crop-flip": CropFlip}


def is_torchvision_transform(cls: type) -> bool:
    """Of either version of its interface. Some of the first, such as Compose, are not modules."""
    return cls.__module__.startswith("torchvision.transforms.")


def build_augment(plugins: Sequence[Plugin]) -> Augment | None:
    """The transforms in their order, as one function of a batch and a random generator."""
    steps = [_step(plugin) for plugin in plugins]
    return partial(_in_turn, steps) if len(steps) > 1 else next(iter(steps), None)


def check_augment(plugins: Sequence[Plugin], samples: Tensor) -> None:
    """Try each transform on a few training samples, so that a run does not fail or mislead later."""
    for plugin in plugins:
        shape = tuple(samples.shape[1:])
        require(len(shape) == 3, f"data.augment changes images, but the samples have shape {shape}; leave it out")
        step = _step(plugin)
        first, second = (step(samples, np.random.default_rng(seed)) for seed in (0, 1))
        require(
            torch.equal(first, samples) or not torch.equal(first, second),
            f"data.augment: {plugin.class_path} changes an image in the same way every time, and test images would "
            "not get that change; leave it out, as data.normalise standardises all images",
        )


def _step(plugin: Plugin) -> Augment:
    transform = plugin.build()
    return transform if isinstance(transform, CropFlip) else partial(_one_by_one, transform, plugin.class_path)


def _in_turn(steps: Sequence[Augment], x: Tensor, rng: np.random.Generator) -> Tensor:
    for step in steps:
        x = step(x, rng)
    return x


def _one_by_one(transform: Callable[[Tensor], Tensor], name: str, x: Tensor, rng: np.random.Generator) -> Tensor:
    """Given a whole batch, a torchvision transform would make one draw for all of it."""
    changed = x.clone()
    with blame(f"data.augment: {name}"), seeded_globals(int(rng.integers(2**63))), torch.no_grad():
        for image in changed:
            result = transform(image)
            found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
            require(
                found == tuple(image.shape) and result.is_floating_point(),
                f"data.augment: {name} must return a float tensor of the image's shape, {tuple(image.shape)}, "
                f"not {found}; data.image_size resizes all images",
            )
            image.copy_(result)
    return changed
