"""The LightningModule that a party trains."""

import torch
import torch.nn.functional as F
from lightning import LightningModule
from torch import Tensor, nn

from fedqv.local.settings import LocalSettings
from fedqv.models.flat import trainable


class Party(LightningModule):
    """Any classifier, trained by SGD on the cross-entropy."""

    def __init__(self, model: nn.Module, local: LocalSettings) -> None:
        super().__init__()
        self.model = model
        self.local = local

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)

    def training_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        x, y = batch
        return F.cross_entropy(self.model(x), y)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Mixed precision needs to unscale gradients between backward and step, which fused optimisers forbid.
        fused = self.local.precision == "32-true"
        return torch.optim.SGD(trainable(self.model), lr=self.local.lr, momentum=self.local.momentum, fused=fused)
