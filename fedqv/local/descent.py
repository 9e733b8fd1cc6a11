"""What follows the backward pass in a party's step, for every engine that trains with torch's optimisers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from fedqv.local.penalty import Penalty
from fedqv.local.settings import LocalSettings
from fedqv.models.flat import make_dense


class Gradients:
    """Turns the loss's gradient into the optimiser's: it is clipped, gets the penalty's added, and is masked."""

    def __init__(self, parameters: Sequence[Tensor], local: LocalSettings) -> None:
        self.parameters, self.local, self.penalty = list(parameters), local, Penalty.of(local)
        self.starts: list[Tensor] = []
        self.masks: list[Tensor] = []

    @torch.no_grad()
    def begin(self) -> None:
        """Note the global model, which the parameters now hold. A CUDA graph goes on reading the same tensors."""
        if self.starts:
            torch._foreach_copy_(self.starts, self.parameters)
        elif self.penalty or self.local.optimizer == "adamw":
            self.starts = [each.detach().clone() for each in self.parameters]

    def use_mask(self, mask: Tensor | None) -> None:
        """(d,), on the parameters' device. It is not copied."""
        parts = () if mask is None else mask.split([each.numel() for each in self.parameters])
        self.masks = [part.view(each.shape) for each, part in zip(self.parameters, parts, strict=False)]

    def adjust(self) -> None:
        if self.local.clip_norm is not None:
            make_dense(self.parameters)
            clip_grad_norm_(self.parameters, self.local.clip_norm)
        if self.penalty:
            self.penalty.add_to_gradients(self.parameters, self.starts)
        for parameter, mask in zip(self.parameters, self.masks, strict=False):
            if parameter.grad is not None:
                parameter.grad.mul_(mask)


class Descent(Gradients):
    """The gradients' rules with `local.optimizer`, for one party after another. Its tensors never move in memory.

    Args:
        parameters: The trainable ones, on the device where they stay.
        local: How each party trains.
        fused: Whether to use torch's fused optimisers.
        capturable: Whether a CUDA graph may record the step.
    """

    def __init__(
        self, parameters: Sequence[Tensor], local: LocalSettings, fused: bool, capturable: bool = False
    ) -> None:
        super().__init__(parameters, local)
        self.fused = fused
        self.optimizer: torch.optim.Optimizer
        if local.optimizer == "sgd":
            self.optimizer = torch.optim.SGD(parameters, local.lr, local.momentum, fused=fused)
            # Fused SGD fails if a layer gets its first gradient later than the others. Starting from 0 changes no step.
            for parameter in parameters if local.momentum else ():
                self.optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
            return
        decay = local.weight_decay if local.optimizer == "adamw" else 0
        self.optimizer = torch.optim.AdamW(parameters, local.lr, weight_decay=decay, fused=fused, capturable=capturable)
        if decay:
            self.optimizer.register_step_post_hook(self._hold_masked)

    def begin(self) -> None:
        """Zeros are the state of a new optimiser."""
        super().begin()
        for state in self.optimizer.state.values():
            for tensor in state.values():
                tensor.zero_()

    def use_rate(self, lr: float | Tensor) -> None:
        """A CUDA graph keeps a number as it was recorded, and reads a tensor afresh."""
        # Unless it is fused, SGD would wait for the GPU to read the tensor.
        self.optimizer.param_groups[0].update(lr=lr, fused=self.fused or isinstance(lr, Tensor))

    def step(self) -> None:
        """For a loop that no Trainer runs."""
        make_dense(self.parameters)
        self.adjust()
        self.optimizer.step()

    @torch.no_grad()
    def _hold_masked(self, *hook_arguments: Any) -> None:
        """Decoupled decay does not go through the gradient, and would move the coordinates that a mask blocks."""
        for parameter, start, mask in zip(self.parameters, self.starts, self.masks, strict=False):
            parameter.copy_(start.where(mask == 0, parameter))
