"""The LightningModule that a party trains."""

from typing import Any

import torch
import torch.nn.functional as F
from lightning import LightningModule
from torch import Tensor, nn

from fedqv.local.settings import LocalSettings
from fedqv.models.flat import trainable
from fedqv.models.handling import main_logits


class Party(LightningModule):
    """Any classifier, trained by SGD on the cross-entropy.

    One Lightning step is a whole epoch: the Trainer's bookkeeping for a step costs a third as much as a batch of ten.
    """

    def __init__(self, model: nn.Module, local: LocalSettings) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.model = model
        self.local = local

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)

    def training_step(self, epoch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        optimizer: Any = self.optimizers()
        losses, parameters = [], trainable(self.model)
        for x, y in zip(*(tensor.split(self.local.batch_size) for tensor in epoch), strict=True):
            optimizer.zero_grad()
            loss = F.cross_entropy(main_logits(self.model(x.clone())), y)  # A forward pass may change its input.
            self.manual_backward(loss)
            for parameter in parameters:
                if parameter.grad is not None and parameter.grad.is_sparse:  # Fused SGD takes only dense ones.
                    parameter.grad = parameter.grad.to_dense()
            optimizer.step()
            torch.clear_autocast_cache()  # Mixed precision would go on using its copies of the old weights.
            losses.append(loss.detach())
        return torch.stack(losses).double().mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Mixed precision needs to unscale gradients between backward and step, which fused optimisers forbid.
        fused = self.local.precision == "32-true"
        optimizer = torch.optim.SGD(trainable(self.model), lr=self.local.lr, momentum=self.local.momentum, fused=fused)
        # Fused SGD fails if a layer gets its first gradient later than the others. Starting from 0 changes no step.
        for parameter in trainable(self.model) if self.local.momentum else ():
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return optimizer
