"""A model's parameters as the kernels hold them, with SGD's momentum."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedqv.local.engines.traced.kernels.products import descend
from fedqv.local.engines.traced.kernels.tiles import BLOCK
from fedqv.local.engines.traced.memory import as_array, padded, zeros
from fedqv.local.penalty import Penalty
from fedqv.local.settings import LocalSettings

Taps = tuple[int, ...] | None
"""The taps of a filter that are kept, or None for the whole filter as one tap, with its channels last."""


def to_panels(matrices: Tensor) -> Tensor:
    """(taps, inputs, outputs) as the product kernels walk it: (output blocks, taps, input blocks, BLOCK, BLOCK)."""
    taps, inputs, outputs = matrices.shape
    if inputs % BLOCK or outputs % BLOCK:
        matrices = torch.nn.functional.pad(matrices, (0, -outputs % BLOCK, 0, -inputs % BLOCK))
    blocks = matrices.reshape(taps, padded(inputs, BLOCK) // BLOCK, BLOCK, padded(outputs, BLOCK) // BLOCK, BLOCK)
    return blocks.permute(3, 0, 1, 2, 4)


class Panels:
    """The live taps of one convolution's or dense layer's weight."""

    def __init__(self, weight: Tensor, taps: Taps, learns: bool) -> None:
        self.weight, self.taps = weight, taps
        self.outputs, self.inputs = len(weight), weight[0].numel() if taps is None else weight.shape[1]
        self._panels, *velocity = zeros((1 + learns, *self._arranged(weight).shape), weight.dtype)
        self.values = as_array(self._panels).reshape(-1)
        self.mask = self.values[:0]
        self.velocity = as_array(velocity[0]).reshape(-1) if learns else self.values[:0]

    def load(self, mask: Tensor | None = None) -> None:
        """Take the model's weight, and start without momentum."""
        self._panels.copy_(self._arranged(self.weight))
        self.velocity.fill(0)
        self.mask = self.values[:0] if mask is None else as_array(self._arranged(mask).flatten().contiguous())

    def store(self) -> None:
        """Write the model's weight."""
        matrices = self._panels.permute(1, 2, 3, 0, 4).flatten(3).flatten(1, 2)[:, : self.inputs, : self.outputs]
        for target, matrix in zip(self._matrices(self.weight), matrices, strict=True):
            target.copy_(matrix.T.reshape(target.shape))

    def _matrices(self, weight: Tensor) -> list[Tensor]:
        """A view for each kept tap, outputs first."""
        weight = weight.detach() if weight.ndim == 4 else weight.detach()[:, :, None, None]
        if self.taps is None:
            return [weight.movedim(1, -1)]
        return [weight[:, :, tap // weight.shape[3], tap % weight.shape[3]] for tap in self.taps]

    def _arranged(self, weight: Tensor) -> Tensor:
        return to_panels(torch.stack([matrix.flatten(1) for matrix in self._matrices(weight)]).mT)


class Weights:
    """All that a model learns. Products' weights are copied into panels, and the rest move into one vector.

    Args:
        parameters: The trainable parameters, in the order of a job's gradient mask.
        packed: The weights that only the product kernels read, frozen ones included.
    """

    def __init__(self, parameters: Sequence[Tensor], packed: Mapping[Tensor, Taps], local: LocalSettings) -> None:
        self.lr, self.momentum = float(local.lr), float(local.momentum)
        self._penalty = Penalty.of(local)
        self.panels = {weight: Panels(weight, taps, weight.requires_grad) for weight, taps in packed.items()}
        self._parameters = parameters
        self._plain = [parameter for parameter in parameters if parameter not in packed]
        values, velocity = parameters[0].new_zeros(2, sum(parameter.numel() for parameter in self._plain))
        self._values, self._velocity, self._mask = as_array(values), as_array(velocity), as_array(values)[:0]
        self.velocities = self._views(velocity)
        for parameter, view in self._views(values).items():
            parameter.data = view.copy_(parameter.detach())

    def gradient_array(self, parameter: Tensor) -> NDArray[Any]:
        """Where a kernel adds a vector's gradient: its momentum, or a place that nothing reads if it is frozen."""
        return as_array(self.velocities[parameter]) if parameter.requires_grad else np.zeros_like(as_array(parameter))

    def load(self, mask: Tensor | None) -> None:
        """Take the model's weights, and start without momentum."""
        masks: dict[Tensor, Tensor] = {}
        self._velocity.fill(0)
        self._mask = self._values[:0]
        if mask is not None:
            parts = mask.to(self._parameters[0].dtype).split([parameter.numel() for parameter in self._parameters])
            masks = {each: part.view(each.shape) for each, part in zip(self._parameters, parts, strict=True)}
            self._mask = np.empty_like(self._values)
            for parameter, view in self._views(torch.from_numpy(self._mask)).items():
                view.copy_(masks[parameter])
        for weight, panels in self.panels.items():
            panels.load(masks.get(weight))
        learning = [(each.values, each.velocity) for weight, each in self.panels.items() if weight.requires_grad]
        penalised = [(self._values, self._velocity), *learning] if self._penalty else []
        self._penalised = [(values, velocity, values.copy()) for values, velocity in penalised]
        self._masks, self._steps = masks, 0

    def begin_step(self) -> None:
        """Add the penalty's gradient, before the backward pass moves any weight."""
        self._steps += 1
        for values, velocity, start in self._penalised:
            velocity += self._penalty.gradient(values, start)

    def descend(self) -> None:
        """End a step. The panels have taken theirs during the backward pass."""
        descend(self._values, self._velocity, self._mask, self.lr, self.momentum)

    def store(self) -> None:
        """Write the model's weights."""
        for weight, panels in self.panels.items():
            if weight.requires_grad:
                if self._penalty.decay:
                    weight.detach().mul_(self._decay_alone(self._masks.get(weight, torch.ones(()))))
                panels.store()

    def _decay_alone(self, mask: Tensor) -> Tensor:
        """The share that is left of a weight without a gradient, as at the taps that the panels leave out."""
        kinds, kind_of = mask.unique(return_inverse=True)
        left, start, velocity = (torch.full(kinds.shape, value, dtype=torch.float64) for value in (1, 1, 0))
        for _ in range(self._steps):
            velocity = self.momentum * velocity + kinds * self._penalty.gradient(left, start)
            left -= self.lr * velocity
        return left[kind_of]

    def _views(self, vector: Tensor) -> dict[Tensor, Tensor]:
        parts = vector.split([parameter.numel() for parameter in self._plain])
        return {
            parameter: part.as_strided(parameter.shape, torch.empty_like(parameter, device="meta").stride())
            for parameter, part in zip(self._plain, parts, strict=True)
        }
