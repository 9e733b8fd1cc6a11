"""The LightningModules that run a round's jobs in one `fit`."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from lightning import LightningModule
from torch import Tensor, nn

from fedqv.local.descent import Descent
from fedqv.local.engine import Job
from fedqv.local.settings import LocalSettings
from fedqv.models.flat import make_dense, trainable
from fedqv.models.handling import main_logits


class OneStep(LightningModule):
    """Its one step does a whole round's work, as the Trainer's bookkeeping for each step rivals a small batch."""

    work: Callable[[], None]

    def __init__(self) -> None:
        super().__init__()
        self.automatic_optimization = False

    def training_step(self, batch: int, batch_idx: int) -> None:
        # Mixed precision is for the model's steps alone.
        mixed = self.trainer.precision != "32-true"
        with torch.autocast(self.device.type, enabled=False) if mixed else nullcontext():
            self.work()

    def configure_optimizers(self) -> torch.optim.Optimizer | None:
        return None


class Party(OneStep):
    """Any classifier, trained on the cross-entropy."""

    def __init__(self, model: nn.Module, local: LocalSettings) -> None:
        super().__init__()
        self.model, self.local = model, local

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # float16 needs to unscale gradients between backward and step, which fused optimisers forbid.
        self.descent = Descent(trainable(self.model), self.local, fused=self.local.precision != "16-mixed")
        return self.descent.optimizer

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        self.descent.adjust()

    def descend(self, job: Job) -> Tensor:
        """Train the model as it stands, within a `fit`. Returns the mean loss."""
        local = job.settings(self.local)
        self.descent.begin()
        self.descent.use_rate(local.lr)
        self.descent.use_mask(None if job.gradient_mask is None else job.gradient_mask.to(self.device))
        losses = torch.stack([self._step(x, y) for x, y in job.batches(local, self.device)]).double()
        return torch.stack([epoch.mean() for epoch in losses.chunk(1 if local.steps else local.epochs)]).mean()

    def _step(self, x: Tensor, y: Tensor) -> Tensor:
        optimizer: Any = self.optimizers()
        with self.trainer.precision_plugin.forward_context():
            optimizer.zero_grad()
            loss = F.cross_entropy(main_logits(self.model(x)), y)
            self.manual_backward(loss)
            make_dense(self.descent.parameters)
            optimizer.step()
            torch.clear_autocast_cache()  # Mixed precision would go on using its copies of the old weights.
        return loss.detach()
